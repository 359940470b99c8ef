package bundle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/metrics"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

const purpose = "deployments"

// setOf returns the apply set of a Bundle's deployments and their Secrets.
func setOf(key cache.ObjectName) applyset.Set {
	owner := fleet.GroupVersion.WithKind("Bundle")
	return applyset.Set{Purpose: purpose, Owner: owner, Namespace: key.Namespace, Name: key.Name}
}

func belongsTo(obj metav1.Object, bundle cache.ObjectName) bool {
	key, ok := bundleOf(obj)
	return ok && key == bundle
}

// apply carries out the placements' actions, and updates them with what was written and what failed.
// declare gives the objects of a targeted cluster, and may be nil if there is none.
//
// The placements are all that the Bundle has in namespaces, or anywhere if that is nil. Each declares or holds the
// whole of its namespace, so nothing is pruned for having been left out.
func apply(ctx context.Context, m *clients.Management, key cache.ObjectName, namespaces sets.Set[string],
	placements []*placement, declare func(*placement) (*fleet.BundleDeployment, []*corev1.Secret),
) error {
	adopt := func(live applyset.Object) bool { return belongsTo(live, key) }
	var members []applyset.Member
	deployments := make([]applyset.Key, len(placements))
	for i, p := range placements {
		var bd *fleet.BundleDeployment
		var secrets []*corev1.Secret
		switch p.action {
		case keep, release, restore:
			bd, secrets = declare(p)
		case claim:
			bd = &fleet.BundleDeployment{Spec: p.bd.Spec, ObjectMeta: metav1.ObjectMeta{
				Namespace: p.namespace, Name: p.bd.Name, Labels: p.bd.Labels, Finalizers: []string{fleet.Finalizer},
			}}
		}
		var after []applyset.Key
		for _, secret := range secrets {
			members = append(members, applyset.Member{Object: secret, Adopt: isFleetStorageSecret})
			after = append(after, applyset.KeyOf(secret))
		}
		if bd != nil {
			deployments[i] = applyset.KeyOf(bd)
			members = append(members, applyset.Member{
				Object: bd, After: after, Adopt: adopt, DropFinalizers: []string{fleet.FleetFinalizerBundleDeployment},
			})
		}
		for _, obj := range p.members {
			member := applyset.KeyOf(obj)
			if member != deployments[i] && !slices.Contains(after, member) && stays(p, obj) {
				members = append(members, applyset.Member{Object: obj, Hold: true})
			}
		}
	}

	m.Metrics.DeploymentSteps(metrics.StepCompare, len(placements))
	result, err := m.Sets.ApplyIn(ctx, setOf(key), namespaces, members)
	if err != nil {
		for _, p := range placements {
			p.retry = true
		}
		return err
	}
	failures := map[string]error{}
	for member, err := range result.Failed {
		// Of several errors the same one has to win each time, or the status would keep changing.
		if other := failures[member.Namespace]; other == nil || err.Error() < other.Error() {
			failures[member.Namespace] = err
		}
	}
	for i, p := range placements {
		p.failure, p.retry = cmp.Or(failures[p.namespace], p.failure), p.retry || failures[p.namespace] != nil
		if bd, ok := result.Live[deployments[i]].(*fleet.BundleDeployment); ok {
			p.bd = bd
		}
	}
	if len(result.Failed) > 0 {
		// They are not wrapped, since a permanent one would stop the retry, and nothing else brings one.
		return errors.New(result.Err().Error())
	}
	return nil
}

// stays reports whether an object of the set that is not declared is kept from being pruned.
func stays(p *placement, obj applyset.Object) bool {
	secret, isSecret := obj.(*corev1.Secret)
	switch {
	case p.action == leave || p.action == claim:
		return true
	case p.action == remove:
		// The deployer needs the Secrets until it has uninstalled.
		return isSecret && p.bd != nil
	case !isSecret || p.bd == nil:
		return !isSecret
	}
	// The write that ends the stored deployment's use of a Secret may fail, so the Secret goes one reconcile later.
	for _, id := range []string{p.bd.Spec.DeploymentID, p.bd.Annotations[fleet.AnnotationLastReady]} {
		digest := desired.FilesOf(id).SecretFiles
		if digest != "" && secret.Name == naming.FilesSecret(p.bd.Name, digest) || pullsWith(p.bd.Name, id, secret) {
			return true
		}
	}
	if download := p.bd.Spec.HelmChartOptions; download != nil && download.SecretName == secret.Name {
		return true
	}
	return secret.Name == naming.ValuesSecret(p.bd.Name) && (p.bd.Spec.ValuesHash != "" || p.updating())
}

// pullsWith reports whether the revision with that ID needs the Secret.
func pullsWith(deployment, id string, secret *corev1.Secret) bool {
	files := desired.FilesOf(id)
	return files.InRegistry &&
		(secret.Name == files.Content || secret.Name == naming.StorageSecret(deployment, files.Content))
}

// annotate returns a merge patch that sets an annotation, unless another object has taken the name.
func annotate(obj metav1.Object, key, value string) []byte {
	return fmt.Appendf(nil, `{"metadata":{"uid":%q,"annotations":{%q:%q}}}`, obj.GetUID(), key, value)
}
