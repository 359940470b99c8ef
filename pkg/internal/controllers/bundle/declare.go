package bundle

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/rollout"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

// declarer turns the decisions of one reconcile into objects.
type declarer struct {
	m      *clients.Management
	bundle *fleet.Bundle
	inputs *desired.BundleInputs
	// access is nil if the chart's login could not be read.
	access *desired.ChartAccess
	// removalsHeld says that removals wait at the removal limit.
	removalsHeld bool
	rollback     rollback
	// firstWithFiles is the result of isFirstWithItsFiles.
	firstWithFiles bool
}

// declare returns the deployment and the Secrets of a targeted cluster.
func (d declarer) declare(p *placement) (*fleet.BundleDeployment, []*corev1.Secret) {
	record := d.rollback.record(p)
	step := desired.RolloutStep{
		Cluster: p.cluster, Name: d.name(p), Stored: p.bd,
		Release: p.action == release || p.current(), EncodedFallback: record.fallback, Access: d.access,
	}
	step.StorageSecret = d.storageSecret(p, step.Name)
	if p.action == restore {
		step.Restore = decodeFallback(p)
	}
	bd, secrets := p.want.Objects(d.bundle, d.inputs, step)

	// The Bundle is in an apply set itself, whose labels it must not pass on.
	maps.DeleteFunc(bd.Labels, applyset.IsMark)
	for key, value := range map[string]string{
		fleet.AnnotationLastReady:       record.lastReady,
		fleet.AnnotationReleasedAt:      record.releasedAt,
		rollout.AnnotationStandingError: record.standingError,
		status.AnnotationEarlierCommits: status.EarlierCommits(p.bd, p.wantedID(), bd.Labels[fleet.LabelCommit]),
	} {
		if value != "" {
			bd.Annotations[key] = value
		}
	}
	declareHold(bd, p, d.bundle.RollbackRequest())
	if d.removalsHeld && (p.bd == nil || rollout.AddedWhileHeld(p.bd.Annotations)) {
		bd.Annotations[rollout.AnnotationAddedWhileHeld] = "true"
	}
	return bd, secrets
}

// name is the Bundle's, unless a Bundle of that name in another namespace has a deployment on this cluster.
func (d declarer) name(p *placement) string {
	if p.bd != nil {
		return p.bd.Name
	}
	key := cache.MetaObjectToName(d.bundle)
	if other := d.m.Deployments.Cached(p.namespace, key.Name); other != nil && !belongsTo(other, key) {
		return naming.SecondDeployment(key.Namespace, key.Name)
	}
	return key.Name
}

// isFirstWithItsFiles reports whether a Bundle's files are in a registry, and no Bundle before it has the same.
func isFirstWithItsFiles(m *clients.Management, b *fleet.Bundle) bool {
	return desired.InRegistry(&b.Spec) && !slices.ContainsFunc(m.Bundles.In(b.Namespace), func(o *fleet.Bundle) bool {
		return o.Spec.ContentsID == b.Spec.ContentsID && o.Name < b.Name
	})
}

// storageSecret names the Secret with which a cluster pulls the Bundle's files, if those are in a registry.
// The name is the files' ID, as in Fleet. Several Bundles can have the same files, and only one of them gets that name.
func (d declarer) storageSecret(p *placement, deployment string) string {
	id := d.bundle.Spec.ContentsID
	if !desired.InRegistry(&d.bundle.Spec) {
		return ""
	}
	own, existing := naming.StorageSecret(deployment, id), d.m.Secrets.Cached(p.namespace, id)
	isFree := existing == nil || isFleetStorageSecret(existing)
	if p.secretData(id) != nil || d.firstWithFiles && isFree && p.secretData(own) == nil {
		return id
	}
	return own
}
