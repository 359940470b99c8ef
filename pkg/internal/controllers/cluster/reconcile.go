package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/deployer"
	"github.com/drover-io/drover/pkg/internal/desired/status"
)

// lastSeenEvery is how often a pushed cluster's last sign of life is noted.
const lastSeenEvery = 15 * time.Minute

// conditionStatusReported is False while the management cluster refuses an agent's reports, and absent otherwise.
const conditionStatusReported = "StatusReported"

func (h *handler) reconcile(ctx context.Context, name types.NamespacedName) error {
	clusterNamespace := naming.ClusterNamespace(name.Namespace, name.Name)
	cluster := h.Clusters.Cached(name.Namespace, name.Name)
	if cluster == nil || cluster.DeletionTimestamp != nil {
		return h.release(ctx, name, cluster)
	}
	cluster, err := h.Clusters.SetFinalizers(cluster, fleet.Finalizer, fleet.FleetFinalizerCluster)
	if err != nil {
		return err
	}

	next := cluster.DeepCopy()
	identity, namespaceErr := h.provideNamespace(ctx, cluster)
	next.Status.Namespace, next.Status.Identity = clusterNamespace, identity
	status.SetError(&next.Status.Conditions, fleet.ConditionProcessed, cluster.Generation, namespaceErr)
	schedule := h.scheduleFor(cluster)
	next.Status.Scheduled = schedule != ""

	// The deployer follows the stored identity, which is the one that deployments are stamped with.
	stored := next
	if cluster.Identity() != identity {
		stored = nil
	}
	var contact deployer.Contact
	if IsPushed(cluster) {
		installation, err := h.installation(ctx)
		if err != nil {
			return err
		}
		contact = h.push(clusterNamespace, installation, stored)
		// What an earlier agent reported must not count when the next one comes.
		next.Status.Agent.ClusterUID, next.Status.Agent.Refused, next.Status.OtherClusters = "", "", nil
		next.Status.AgentDeployedGeneration = ptr.To(cluster.Spec.RedeployAgentGeneration)
		h.noteSeen(next, contact)
	} else {
		h.stopPushing(clusterNamespace)
		contact = h.listen(cluster)
		next.Status.OtherClusters = h.answerAgent(cluster)
	}
	contact.Held = cmp.Or(schedule, contact.Held)
	setContact(next, contact)
	next.Status.ClusterUID = cmp.Or(contact.ClusterUID, cluster.Status.ClusterUID)
	uninstalled, forgetUninstalled := h.uninstalledIn(clusterNamespace)
	deployments := h.Deployments.In(clusterNamespace)
	next.Status.KnownBundles = knownBundles(cluster, identity, deployments, uninstalled)
	status.Cluster(next, deployments)
	if stored != nil {
		h.staging.Add(clusterNamespace)
	}

	if !equality.Semantic.DeepEqual(next.Status, cluster.Status) {
		if _, err := h.Clusters.UpdateStatus(next); err != nil {
			return ignoreStale(err)
		}
		h.Warn(cluster, cluster.Status.Conditions, next.Status.Conditions)
		h.recordChanges(cluster, next)
	}
	forgetUninstalled()
	return namespaceErr
}

// recordChanges records the Events that no failing condition stands for.
func (h *handler) recordChanges(old, now *fleet.Cluster) {
	if was, is := old.Status.ClusterUID, now.Status.ClusterUID; was != "" && was != is {
		h.Recorder.Eventf(now, corev1.EventTypeWarning, deployer.ReasonClusterReplaced,
			"The cluster has been rebuilt or replaced (the UID of kube-system is %s, and was %s): its releases and copies are deployed again", is, was)
	}
	if held := now.Held(); held != "" && held != old.Held() && !now.Status.Scheduled {
		h.Recorder.Event(now, corev1.EventTypeWarning, fleet.ConditionHeld, held)
	}
}

// ignoreStale drops an error that the change behind it will mend, by starting another pass.
func ignoreStale(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// release lets go of a Cluster that is deleted. Its workloads stay as they are.
func (h *handler) release(ctx context.Context, name types.NamespacedName, cluster *fleet.Cluster) error {
	clusterNamespace := naming.ClusterNamespace(name.Namespace, name.Name)
	h.stopPushing(clusterNamespace)
	h.Unstaged.Set(clusterNamespace, nil)
	h.mu.Lock()
	delete(h.heard, name)
	delete(h.uninstalled, clusterNamespace)
	h.mu.Unlock()
	if cluster == nil {
		return nil
	}
	if err := h.deleteNamespace(ctx, h.Namespaces.Cached("", clusterNamespace), name); err != nil {
		return err
	}
	_, err := h.Clusters.SetFinalizers(cluster, "", fleet.Finalizer, fleet.FleetFinalizerCluster)
	return err
}

func (h *handler) noteSeen(cluster *fleet.Cluster, contact deployer.Contact) {
	if !contact.Probed || contact.Unreachable != "" {
		return
	}
	agent := &cluster.Status.Agent
	if agent.LastSeen == nil || time.Since(agent.LastSeen.Time) >= lastSeenEvery || cluster.Unreachable() != "" {
		agent.LastSeen = ptr.To(metav1.Now().Rfc3339Copy())
	}
	agent.Namespace = deployer.SettingsOf(cluster).AgentNamespace()
	h.clusters.AddAfter(nameOf(cluster.Namespace+"/"+cluster.Name), time.Until(agent.LastSeen.Add(lastSeenEvery)))
}

// setContact leaves the conditions as they are until there is news, so that a restart changes nothing.
func setContact(cluster *fleet.Cluster, contact deployer.Contact) {
	conditions := &cluster.Status.Conditions
	note := func(conditionType, reason, message string) {
		status.SetWhile(conditions, fleet.Condition{Type: conditionType, Status: corev1.ConditionTrue, Reason: reason, Message: message, ObservedGeneration: cluster.Generation})
	}
	if contact.Probed {
		var unreachable error
		if contact.Unreachable != "" {
			unreachable = errors.New(contact.Unreachable)
		}
		status.SetError(conditions, fleet.ConditionReachable, cluster.Generation, unreachable)
	}
	if contact.Probed || contact.Held != "" || !status.IsTrue(*conditions, fleet.ConditionReachable) {
		note(fleet.ConditionHeld, "Held", contact.Held)
	}
	if contact.Swept {
		note(fleet.ConditionLeftovers, "Untouched", contact.Leftovers)
	}
	status.SetWhile(conditions, fleet.Condition{
		Type: conditionStatusReported, Status: corev1.ConditionFalse, Reason: fleet.ReasonError,
		Message: status.Clip(cluster.Status.Agent.Refused, 2048), ObservedGeneration: cluster.Generation,
	})
	note(fleet.ConditionUnsupported, "NoEffect", unsupported(cluster))
}

// labelClusterManagement says that something other than Fleet looks after a Cluster's agent.
const labelClusterManagement = "fleet.cattle.io/cluster-management"

// unsupported names the fields with which Fleet would have changed the pod of a Cluster's agent. A pushed Cluster has none.
func unsupported(cluster *fleet.Cluster) string {
	if IsPushed(cluster) || cluster.Labels[labelClusterManagement] != "" {
		return ""
	}
	spec := cluster.Spec
	// A generation that was handled, by Fleet or while the Cluster was pushed to, asks for nothing any more.
	redeploy := spec.RedeployAgentGeneration != 0 && spec.RedeployAgentGeneration != ptr.Deref(cluster.Status.AgentDeployedGeneration, 0)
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
	return fmt.Sprintf("%s: no effect, since the server installs no agent; an agent's pod is configured in its chart", strings.Join(fields, ", "))
}

func isSet[T any](value *T) bool { return value != nil && !equality.Semantic.DeepEqual(value, new(T)) }
