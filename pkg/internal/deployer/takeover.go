package deployer

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/deployer/copies"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/release"
)

// adoptionOf decides about a release of the deployment's name that Fleet or the Helm CLI installed.
func adoptionOf(existing release.Unmanaged, deployment string) release.Adoption {
	switch existing.Chart.Annotations[annotationBundleID] {
	case deployment:
		return release.AdoptAlways
	case "":
		return release.AdoptIfSame
	}
	return release.AdoptNever
}

// mayHaveFleetCopies reports whether the upgrade that has just succeeded may be the first since Fleet's last.
// An upgrade that failed for good has replaced Fleet's deployment ID all the same.
func mayHaveFleetCopies(bd *fleet.BundleDeployment) bool {
	_, deployed := deployedRef(bd)
	return desired.IsFleetID(bd.Status.AppliedDeploymentID) ||
		deployed && status.IsFalse(bd.Status.Conditions, fleet.ConditionInstalled)
}

// tookOver reports whether a deployment's first success has found a release there. That may have been Fleet's, although
// the status does not say so: a backup drops it.
func tookOver(bd *fleet.BundleDeployment, result release.Result) bool {
	adopted := slices.ContainsFunc(result.Notices, func(n release.Notice) bool { return n.Reason == release.ReasonAdopted })
	return adopted || bd.Status.AppliedDeploymentID == "" && result.Revision > 1
}

// mayLeaveFleetCopies reports whether a removal has to look for Fleet's copies. After Drover's first success, none is left.
func mayLeaveFleetCopies(bd *fleet.BundleDeployment) bool {
	return bd.Status.AppliedDeploymentID == "" || mayHaveFleetCopies(bd)
}

// pruneFleetCopies deletes the copies that Fleet made for a deployment and that no apply set has adopted,
// both where its release ref is to be and where that last was.
func pruneFleetCopies(ctx context.Context, o *Options, bd *fleet.BundleDeployment, ref release.Ref) error {
	if validation.IsValidLabelValue(bd.Name) != nil {
		return nil
	}
	if deployed, isDeployed := deployedRef(bd); isDeployed && deployed.Namespace != ref.Namespace {
		if err := pruneFleetCopiesIn(ctx, o, bd, ref, deployed.Namespace); err != nil {
			return err
		}
	}
	return pruneFleetCopiesIn(ctx, o, bd, ref, ref.Namespace)
}

func pruneFleetCopiesIn(ctx context.Context, o *Options, bd *fleet.BundleDeployment, ref release.Ref, namespace string) error {
	if validation.IsDNS1123Label(namespace) != nil {
		return nil
	}
	selector := labels.Set{fleet.LabelFleetCopy: bd.Name}.String() + ",!" + applyset.LabelSet
	for _, kind := range []string{"Secret", "ConfigMap"} {
		client := o.Connection.Metadata.Resource(coreRef(kind, "", "").Resource).Namespace(namespace)
		list, err := client.List(ctx, metav1.ListOptions{LabelSelector: selector})
		if err != nil {
			return fmt.Errorf("looking for Fleet's copies: %w", err)
		}
		for _, item := range list.Items {
			holder, _ := release.HolderOf(item.Annotations)
			if holder == ref || copies.IsListed(o.Inbox, namespace, copies.ID{Kind: kind, Name: item.Name}) {
				continue
			}
			if namespace == bundleOf(bd).Namespace {
				// Only the management cluster has the cluster namespace. There Fleet has labelled the sources themselves.
				clusterNamespace, err := readNamespace(ctx, o.Connection, bd.Namespace)
				if clusterNamespace != nil || err != nil {
					return err
				}
			}
			err := client.Delete(ctx, item.Name, *metav1.NewPreconditionDeleteOptions(string(item.UID)))
			if err != nil && !apierrors.IsNotFound(err) {
				return fmt.Errorf("deleting %s %s/%s: %w", kind, namespace, item.Name, err)
			}
			o.Metrics.Pruned(kind)
		}
	}
	return nil
}
