package deployer

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/deployer/connection"
	"github.com/drover-io/drover/pkg/internal/deployer/restart"
	"github.com/drover-io/drover/pkg/internal/kube/downstream"
	"github.com/drover-io/drover/pkg/internal/kube/work"
	"github.com/drover-io/drover/pkg/internal/release"
	"github.com/drover-io/drover/pkg/internal/release/monitor"
)

// deploymentState is what the deployer remembers of one BundleDeployment. Losing it loses nothing but time.
// Only that deployment's reconcile touches it, except for writtenVersion.
type deploymentState struct {
	key        cache.ObjectName
	queue      *work.Queue[cache.ObjectName]
	connection *connection.Shared
	log        *logrus.Entry

	// release and monitor are nil until the first reconcile.
	release *release.Handle
	monitor *monitor.Watcher
	// watches holds how to stop the watch on each downstream object, and watched those that this reconcile has asked for.
	watches map[downstream.ObjectRef]func()
	watched []downstream.ObjectRef

	// writtenVersion is the resource version that the last status write returned.
	writtenVersion atomic.Pointer[string]
	// notices wait for the next status write.
	notices []fleet.Notice
	// deployErrors are those of the last status write, for a CRD that does not have the field yet.
	deployErrors fleet.DeployErrors
	// attemptedID is the deployment ID that the condition Deployed is about.
	attemptedID string
	// markedNamespace is that of the status, also after a reconcile that wrote no status.
	markedNamespace string
	// usedNamespace is one in which a removal has found a release or a copy of this deployment.
	usedNamespace string
	// uninstalled is set once a removal has dealt with the release and the copies, so that no sweep has to.
	uninstalled bool
	// decrypted says that a revision up to decryptedID had files that SOPS had encrypted.
	// hideNameHashes is also set while that is not known.
	decryptedID               string
	decrypted, hideNameHashes bool

	// These say since when a Secret has not matched the deployment, and since when a listed copy has not been staged.
	secretStaleSince, unstagedSince time.Time
	restarter                       restart.Restarter
	corrections                     correctionLimiter
}

func (s *deploymentState) enqueue() { s.queue.Add(s.key) }

func (s *deploymentState) enqueueAfter(delay time.Duration) { s.queue.AddAfter(s.key, delay) }

// withinGrace reports whether less than grace has passed since a wait began, and then queues the deployment for its end.
// It starts the wait if since is zero.
func (s *deploymentState) withinGrace(since *time.Time, grace time.Duration) bool {
	if since.IsZero() {
		*since = time.Now()
	}
	return !s.queue.Due(s.key, since.Add(grace))
}

// watch queues the deployment whenever a downstream object changes, until a reconcile ends without asking for that.
func (s *deploymentState) watch(ref downstream.ObjectRef) {
	s.watched = append(s.watched, ref)
	if s.watches[ref] == nil {
		s.watches[ref] = s.connection.WatchObject(ref, s.enqueue)
	}
}

func (s *deploymentState) stopUnusedWatches() {
	for ref, stop := range s.watches {
		if !slices.Contains(s.watched, ref) {
			stop()
			delete(s.watches, ref)
		}
	}
	s.watched = nil
}

// addNotices logs what was done, and keeps it for the status, from which the server records Events.
func (s *deploymentState) addNotices(notices ...release.Notice) {
	for _, n := range notices {
		message := s.masked(n.Message)
		s.logger().Info(message)
		s.notices = append(s.notices, newNotice(n.Reason, message))
	}
}

func (s *deploymentState) logger() *logrus.Entry { return s.log.WithField("deployment", s.key.Name) }

func (s *deploymentState) close() {
	if s.release != nil {
		s.release.Close()
		s.monitor.Close()
	}
	s.stopUnusedWatches()
}
