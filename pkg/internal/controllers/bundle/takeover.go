package bundle

import (
	"cmp"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

// waitForHelmOp holds a Bundle that Fleet wrote until its HelmOp has written it again,
// so that the clusters get one change instead of two.
func waitForHelmOp(b *fleet.Bundle, owner desired.Object) error {
	_, ofHelmOp := owner.(*fleet.HelmOp)
	if ofHelmOp && b.Spec.HelmOpOptions != nil && b.Annotations[fleet.AnnotationOwnerGeneration] == "" {
		return fault.Waiting("waiting for HelmOp %s/%s to adopt its Bundle", b.Namespace, b.Name)
	}
	return nil
}

// isFleetAgent reports the Bundle of Fleet's own agent, which is neither deployed nor uninstalled.
func isFleetAgent(b *fleet.Bundle) bool { return status.IsFleetAgent(b.Name, b.Labels) }

func fleetAgentStatus(b *fleet.Bundle) *fleet.BundleStatus {
	next := b.Status
	status.SetCondition(&next.Conditions, status.Abnormal(fleet.ConditionUnsupported, b.Generation, fleet.ReasonIgnored,
		"this is the Bundle of Fleet's own agent, which Drover neither deploys nor uninstalls; it can be deleted"))
	return &next
}

// deleteFleetAgentDeployments removes the finalizers first, so that no deployer uninstalls anything.
func deleteFleetAgentDeployments(m *clients.Management, b *fleet.Bundle) error {
	for _, bd := range m.DeploymentsOf(b.Namespace, b.Name) {
		_, err := m.Deployments.SetFinalizers(bd, "", fleet.Finalizer, fleet.FleetFinalizerBundleDeployment)
		if err != nil {
			return err
		}
		if err := m.Deployments.DeleteExactly(bd); err != nil {
			return err
		}
	}
	return nil
}

// isFleetStorageSecret reports the copy that Fleet leaves beside a deployment, which holds the login for pushing too.
func isFleetStorageSecret(live applyset.Object) bool {
	secret, ok := live.(*corev1.Secret)
	return ok && secret.Type == fleet.SecretTypeOCIStorage && secret.Labels[applyset.LabelSet] == ""
}

// fleetRevision is what a deployment that Fleet wrote runs, in Drover's terms. It is nil if the values are lost.
func fleetRevision(bd *fleet.BundleDeployment, cached func(namespace, name string) *corev1.Secret) *desired.Fallback {
	options := *bd.Spec.Options.DeepCopy()
	var salt []byte
	if bd.Spec.ValuesHash != "" {
		secret := cached(bd.Namespace, bd.Name)
		if secret == nil {
			return nil
		}
		options.Helm = cmp.Or(options.Helm, &fleet.HelmOptions{})
		options.Helm.Values, salt = &apiextensionsv1.JSON{Raw: secret.Data[fleet.KeyValues]}, []byte(secret.UID)
	}
	revision, err := desired.NewRevision(desired.ContentOf(bd.Spec.DeploymentID), options, salt)
	if err != nil {
		return nil
	}
	if id := desired.ContentOf(bd.Spec.DeploymentID); bd.Spec.OCIContents && id != "" {
		revision = revision.With(desired.RevisionFiles{Content: id, Selected: true, InRegistry: true})
	}
	access := desired.ChartAccess{Download: bd.Spec.HelmChartOptions}
	if access.Download != nil {
		if secret := cached(bd.Namespace, access.Download.SecretName); secret != nil {
			access.Login = secret.Data
		}
	}
	return &desired.Fallback{Revision: revision, ChartAccess: access}
}

// deleteFleetLeftovers deletes what Fleet kept in a cluster namespace for a deployment that Drover has since applied.
func deleteFleetLeftovers(m *clients.Management, b *fleet.Bundle, targeted []*placement) error {
	var errs []error
	for _, p := range targeted {
		if !p.current() || p.bd.Status.AppliedDeploymentID != p.bd.Spec.DeploymentID {
			continue
		}
		before := len(errs)
		for _, name := range namesInFleet(p.bd, b.Spec.HelmOpOptions) {
			if secret := m.Secrets.Cached(p.namespace, name); secret != nil && superseded(m, secret, secret.Type) {
				errs = append(errs, m.Secrets.DeleteExactly(secret))
			}
			if configMap := m.ConfigMaps.Cached(p.namespace, name); configMap != nil && superseded(m, configMap, "") {
				errs = append(errs, m.ConfigMaps.DeleteExactly(configMap))
			}
		}
		p.retry = p.retry || errors.Join(errs[before:]...) != nil
	}
	return errors.Join(errs...)
}

// namesInFleet are the names that Fleet gives a deployment's values, chart login and copies.
func namesInFleet(bd *fleet.BundleDeployment, download *fleet.BundleHelmOptions) []string {
	names := []string{bd.Name}
	if download != nil && download.SecretName != "" {
		names = append(names, download.SecretName)
	}
	for _, entry := range bd.Spec.Options.DownstreamResources {
		names = append(names, entry.Name)
	}
	return names
}

// superseded reports whether Fleet wrote obj, and none of Fleet's deployments beside it still refers to it.
func superseded(m *clients.Management, obj metav1.Object, secretType corev1.SecretType) bool {
	isDeployment := func(owner metav1.OwnerReference) bool { return owner.Kind == "BundleDeployment" }
	byFleet := secretType == fleet.SecretTypeDeployment || secretType == fleet.SecretTypeAccess ||
		obj.GetLabels()[desired.LabelFleetInternalSecret] == "true" ||
		slices.ContainsFunc(obj.GetOwnerReferences(), isDeployment)
	refers := func(bd *fleet.BundleDeployment) bool {
		return bd.Annotations[fleet.AnnotationClusterIdentity] == "" &&
			slices.Contains(namesInFleet(bd, bd.Spec.HelmChartOptions), obj.GetName())
	}
	return byFleet && obj.GetLabels()[applyset.LabelSet] == "" &&
		!slices.ContainsFunc(m.Deployments.In(obj.GetNamespace()), refers)
}
