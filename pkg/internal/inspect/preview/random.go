package preview

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

// resolve fills in a decision's outcome, with the random values that the server gives. They are in a secret layer.
func (b *Bundle) resolve(resolver *target.Resolver, d *Decision) {
	c := d.Cluster
	if d.Outcome, d.Err = resolver.Resolve(c, d.Groups); !d.Seeded {
		return
	}
	name := naming.RandomKeySecret(c.Name)
	// The first deployment makes the key, so any seed shows what a cluster without one will get.
	seed := target.TrialSeed(c, name)
	switch secret, err := live.Get[corev1.Secret](b.p.View, c.Namespace, name); {
	case err != nil:
		d.unknown = append(d.unknown, fmt.Sprintf("its random values may seem to change, since their key cannot be read: %v", err))
	case secret != nil:
		if seed, d.Err = target.SeedOf(secret, b.Bundle, &d.Options); d.Err != nil {
			d.Layers = nil
			return
		}
	case c.Annotations[fleet.AnnotationRandomKey] == name && !b.p.offline():
		d.Layers, d.Err = nil, target.MissingKey(c)
		return
	}
	d.Outcome, d.Err = resolver.ResolveWith(c, d.Groups, seed)
}
