package bundle

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/rollout"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
)

// declarer turns the decisions of one reconcile into objects.
type declarer struct {
	bundle *fleet.Bundle
	inputs *desired.BundleInputs
	// access is nil if the chart's login could not be read.
	access *desired.ChartAccess
	// braking says that removals wait at the brake.
	braking  bool
	rollback rollback
	// finished says that the fallbacks of wave rollback may go.
	finished bool
	// deployment reads the cache.
	deployment func(namespace, name string) *fleet.BundleDeployment
}

// declare returns the deployment and the Secrets of a targeted cluster.
func (d declarer) declare(p *placement) (*fleet.BundleDeployment, []*corev1.Secret) {
	record := d.rollback.record(p, d.finished)
	step := desired.RolloutStep{
		Cluster: p.cluster, Name: d.name(p), Stored: p.bd,
		Release: p.action == release || p.current(), EncodedFallback: record.fallback, Access: d.access,
	}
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
	} {
		if value != "" {
			bd.Annotations[key] = value
		}
	}
	if d.braking && (p.bd == nil || rollout.AddedWhileBraking(p.bd.Annotations)) {
		bd.Annotations[rollout.AnnotationAddedWhileBraking] = "true"
	}
	return bd, secrets
}

// name is the Bundle's, unless a Bundle of that name in another namespace has a deployment on this cluster.
func (d declarer) name(p *placement) string {
	if p.bd != nil {
		return p.bd.Name
	}
	key := cache.MetaObjectToName(d.bundle)
	if other := d.deployment(p.namespace, key.Name); other != nil && !belongsTo(other, key) {
		return naming.SecondDeployment(key.Namespace, key.Name)
	}
	return key.Name
}
