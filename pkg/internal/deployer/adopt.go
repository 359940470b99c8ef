package deployer

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/deployer/connection"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/staging"
)

// mayAdopt decides about an object that has a copy's name, is not in the set, and is not the source.
func (c *copies) mayAdopt(id copyID, found, wanted applyset.Object, holders []claimant, last outcome) bool {
	takeOwnership := slices.ContainsFunc(holders, func(h claimant) bool { return slices.Contains(h.takes, id) })
	if applyset.IsClone(found) {
		// Its marks say nothing about itself.
		return takeOwnership
	}
	madeForUs := slices.ContainsFunc(append(keepersOf(found), found.GetLabels()[fleet.LabelFleetCopy]), c.deployer.hasDeployment)
	if other, inSet := applyset.SetOf(found); inSet && found.GetLabels()[applyset.LabelSet] != "" && connection.IdentityOf(other) != c.deployer.Identity {
		// Taking a copy from a deployer at work, or taking it back, would make two of them take turns.
		if other.Purpose != connection.PurposeDelivered || c.delivered.Serves(connection.IdentityOf(other)) || last.everHeld {
			return false
		}
		return c.deployer.mayTakeCopy(connection.IdentityOf(other), madeForUs, sameSource(found, wanted), takeOwnership)
	}
	if secret, ok := found.(*corev1.Secret); ok && secret.Type == "helm.sh/release.v1" {
		return false
	}
	return takeOwnership || madeForUs || slices.ContainsFunc(holders, func(h claimant) bool { return h.uid == found.GetUID() })
}

func sameSource(a, b metav1.Object) bool {
	return a.GetAnnotations()[staging.AnnotationSource] == b.GetAnnotations()[staging.AnnotationSource]
}

// mayHaveFleetCopies reports whether the upgrade that has just succeeded may be the first since
// Fleet's last. One that was given up on has replaced Fleet's deployment ID all the same.
func (p *pass) mayHaveFleetCopies() bool {
	_, deployed := deployedRef(p.bd)
	return desired.IsFleetID(p.bd.Status.AppliedDeploymentID) || deployed && p.failing(fleet.ConditionInstalled)
}

// pruneFleetCopies deletes the copies that Fleet made for this deployment and that no
// set has adopted, where the release is to be and where it last was.
func (p *pass) pruneFleetCopies() error {
	if validation.IsValidLabelValue(p.bd.Name) != nil {
		return nil
	}
	if ref, deployed := deployedRef(p.bd); deployed && ref.Namespace != p.desired.Namespace {
		if err := p.pruneFleetCopiesIn(ref.Namespace); err != nil {
			return err
		}
	}
	return p.pruneFleetCopiesIn(p.desired.Namespace)
}

func (p *pass) pruneFleetCopiesIn(namespace string) error {
	if validation.IsDNS1123Label(namespace) != nil {
		return nil
	}
	selector := labels.Set{fleet.LabelFleetCopy: p.bd.Name}.String() + ",!" + applyset.LabelSet
	for _, kind := range []string{"Secret", "ConfigMap"} {
		client := p.Connection.Metadata.Resource(coreRef(kind, "", "").Resource).Namespace(namespace)
		list, err := client.List(p.ctx, metav1.ListOptions{LabelSelector: selector})
		if err != nil {
			return fmt.Errorf("looking for Fleet's copies: %w", err)
		}
		for _, item := range list.Items {
			inChart := item.Annotations["meta.helm.sh/release-name"] == p.desired.Name && item.Annotations["meta.helm.sh/release-namespace"] == p.desired.Namespace
			if inChart || slices.Contains(p.copies.declaredIn(namespace), copyID{kind, item.Name}) {
				continue
			}
			// There Fleet has put its label on the sources themselves.
			if isWorkspace, err := p.isWorkspace(namespace); isWorkspace || err != nil {
				return err
			}
			if err := client.Delete(p.ctx, item.Name, *metav1.NewPreconditionDeleteOptions(string(item.UID))); err != nil && !apierrors.IsNotFound(err) {
				return fmt.Errorf("deleting %s %s/%s: %w", kind, namespace, item.Name, err)
			}
			p.Metrics.Pruned(kind)
		}
	}
	return nil
}

// isWorkspace reports whether a downstream namespace is the one that holds the
// deployment's sources. Only the management cluster has the cluster namespace.
func (p *pass) isWorkspace(namespace string) (bool, error) {
	if namespace != bundleOf(p.bd).Namespace {
		return false, nil
	}
	clusterNamespace, err := p.readNamespace(p.bd.Namespace)
	return clusterNamespace != nil, err
}
