package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/deployer"
	"github.com/drover-io/drover/pkg/internal/desired/hold"
	"github.com/drover-io/drover/pkg/internal/desired/status"
)

const (
	// lastSeenEvery is how often a pushed cluster's last sign of life is noted.
	lastSeenEvery = 15 * time.Minute
	// conditionStatusReported is False while the management cluster refuses an agent's reports, and absent otherwise.
	conditionStatusReported = "StatusReported"
	// maxAgentMessage bounds each text that an agent reports.
	maxAgentMessage = 2048
)

// observed is what a reconcile found out about a Cluster.
type observed struct {
	namespace, identity string
	namespaceErr        error
	hold                hold.Cluster
	contact             deployer.Contact
	// push is the report of another replica that pushes to the cluster.
	push                     *fleet.PushStatus
	heartbeatSeconds         int32
	otherClusters            map[string]string
	deployments, uninstalled []*fleet.BundleDeployment
	// unconfirmed are the deployments that may exist in the cache alone.
	unconfirmed sets.Set[types.UID]
}

func statusFor(cluster *fleet.Cluster, seen observed, now time.Time) *fleet.ClusterStatus {
	next := cluster.DeepCopy()
	s, contact := &next.Status, seen.contact
	s.Namespace, s.Identity, s.OtherClusters = seen.namespace, seen.identity, seen.otherClusters
	s.Push = seen.push
	s.Hold, s.Scheduled, s.ActiveSchedule = seen.hold.Hold, seen.hold.Scheduled, seen.hold.IsOpen()
	s.Waits.NextWindow, s.WindowCloses = hold.Time(seen.hold.Opens), hold.Time(seen.hold.Closes)
	s.HeartbeatSeconds = seen.heartbeatSeconds
	status.SetError(&s.Conditions, fleet.ConditionProcessed, cluster.Generation, seen.namespaceErr)
	if IsPushed(cluster) {
		// What an earlier agent reported must not count when the next one comes.
		s.Agent.ClusterUID, s.Agent.Refused = "", ""
		s.AgentDeployedGeneration = new(cluster.Spec.RedeployAgentGeneration)
		if answers(contact) {
			setLastSeen(next, now)
		}
	}
	contact.Held = cmp.Or(oldAgentIsHeld(cluster, seen.hold.Scheduled), contact.Held)
	setContact(next, contact)
	s.ClusterUID = cmp.Or(contact.ClusterUID, s.ClusterUID)
	s.KnownBundles = knownBundles(cluster, seen)
	setDrained(next, seen.deployments)
	status.Cluster(next, seen.deployments)
	return s
}

func answers(contact deployer.Contact) bool { return contact.Probed && contact.Unreachable == "" }

// setLastSeen fills in for a pushed Cluster what an agent would report.
func setLastSeen(cluster *fleet.Cluster, now time.Time) {
	agent, returned := &cluster.Status.Agent, status.IsFalse(cluster.Status.Conditions, fleet.ConditionReachable)
	if agent.LastSeen == nil || now.Sub(agent.LastSeen.Time) >= lastSeenEvery || returned {
		agent.LastSeen = new(metav1.NewTime(now).Rfc3339Copy())
	}
	agent.Namespace = deployer.SettingsOf(cluster).AgentNamespace()
}

// setContact leaves the conditions as they are until the cluster has been probed, so that a restart changes nothing.
func setContact(cluster *fleet.Cluster, contact deployer.Contact) {
	conditions := &cluster.Status.Conditions
	setWhile := func(conditionType, reason, message string) {
		status.SetWhile(conditions, status.Abnormal(conditionType, cluster.Generation, reason, message))
	}
	if contact.Probed {
		var err error
		if contact.Unreachable != "" {
			err = errors.New(contact.Unreachable)
		}
		status.SetError(conditions, fleet.ConditionReachable, cluster.Generation, err)
	}
	if contact.Probed || contact.Held != "" || !status.IsTrue(*conditions, fleet.ConditionReachable) {
		setWhile(fleet.ConditionHeld, "Held", contact.Held)
	}
	if contact.Swept {
		setWhile(fleet.ConditionLeftovers, "Untouched", contact.Leftovers)
	}
	status.SetWhile(conditions, fleet.Condition{
		Type: conditionStatusReported, Status: corev1.ConditionFalse, Reason: fleet.ReasonError,
		Message: status.Clip(cluster.Status.Agent.Refused, maxAgentMessage), ObservedGeneration: cluster.Generation,
	})
	setWhile(fleet.ConditionUnsupported, "NoEffect", unsupported(cluster))
}

// labelClusterManagement says that something other than Fleet looks after a Cluster's agent.
const labelClusterManagement = "fleet.cattle.io/cluster-management"

// unsupported names the fields with which Fleet would have changed the pod of a Cluster's agent.
// A pushed Cluster has no agent.
func unsupported(cluster *fleet.Cluster) string {
	if cluster.Annotations[fleet.AnnotationCredentialProvider] != "" && (!IsPushed(cluster) || IsLocal(cluster)) {
		return fleet.AnnotationCredentialProvider +
			" has no effect, since the server uses no kubeconfig for this Cluster"
	}
	if IsPushed(cluster) || cluster.Labels[labelClusterManagement] != "" {
		return ""
	}
	spec := cluster.Spec
	// A generation that was handled, by Fleet or while the Cluster was pushed to, asks for nothing any more.
	redeploy := spec.RedeployAgentGeneration != 0 &&
		spec.RedeployAgentGeneration != ptr.Deref(cluster.Status.AgentDeployedGeneration, 0)
	var fields []string
	for _, field := range []struct {
		name string
		set  bool
	}{
		{"agentAffinity", isSet(spec.AgentAffinity)},
		{"agentEnvVars", len(spec.AgentEnvVars) > 0},
		{"agentPullSecrets", len(spec.AgentPullSecrets) > 0},
		{"agentResources", isSet(spec.AgentResources)},
		{"agentSchedulingCustomization", isSet(spec.AgentSchedulingCustomization)},
		{"agentTolerations", len(spec.AgentTolerations) > 0},
		{"hostNetwork", isSet(spec.HostNetwork)},
		{"privateRepoURL", spec.PrivateRepoURL != ""},
		{"redeployAgentGeneration", redeploy},
	} {
		if field.set {
			fields = append(fields, field.name)
		}
	}
	if len(fields) == 0 {
		return ""
	}
	return fmt.Sprintf("%s: no effect, since the server installs no agent; an agent's pod is configured in its chart",
		strings.Join(fields, ", "))
}

func isSet[T any](value *T) bool { return value != nil && !equality.Semantic.DeepEqual(value, new(T)) }
