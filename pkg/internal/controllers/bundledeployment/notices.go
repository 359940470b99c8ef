package bundledeployment

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/release"
	"github.com/drover-io/drover/pkg/internal/source"
)

const (
	maxReason  = 64
	maxMessage = 2048
)

// recordNotices turns a deployer's new notices into Events on the object that the user wrote.
func recordNotices(m *clients.Management, started time.Time, old, now *fleet.BundleDeployment) {
	if now == nil {
		return
	}
	for _, notice := range now.Status.Notices {
		same := func(seen fleet.Notice) bool { return seen.ID == notice.ID }
		if old == nil && notice.Time.Time.Before(started) ||
			old != nil && slices.ContainsFunc(old.Status.Notices, same) {
			continue
		}
		// An agent can write its status, but not its labels, so it reaches no other tenant's objects.
		if owner := m.DeclaredBy(now); owner != runtime.Object(now) {
			m.Recorder.Eventf(owner, eventType(notice), status.Clip(notice.Reason, maxReason),
				"Cluster %s: %s", status.ClusterID(now), status.Clip(notice.Message, maxMessage))
		}
	}
}

func eventType(notice fleet.Notice) string {
	switch notice.Reason {
	case release.ReasonUnverified, source.ReasonDigestMismatch:
		return corev1.EventTypeWarning
	}
	return corev1.EventTypeNormal
}
