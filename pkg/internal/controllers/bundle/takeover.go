package bundle

import (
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
)

const labelFleetInternalSecret = "fleet.cattle.io/bundle-internal-secret"

// awaitHelmOp holds a Bundle that Fleet wrote until its HelmOp has written it anew, so that clusters get one change, not two.
func (p *pass) awaitHelmOp() error {
	if resource, _ := p.writtenAs(); resource == "helmop" && p.bundle.Spec.HelmOpOptions != nil && p.bundle.Annotations[fleet.AnnotationOwnerGeneration] == "" {
		return fault.Waiting("waiting for HelmOp %s to adopt its Bundle", p.key)
	}
	return nil
}

// ignoreFleetAgent neither deploys nor uninstalls the Bundle of Fleet's own agent.
func (p *pass) ignoreFleetAgent() error {
	if p.bundle.DeletionTimestamp == nil {
		next := p.bundle.Status
		status.SetCondition(&next.Conditions, fleet.Condition{
			Type: fleet.ConditionUnsupported, Status: corev1.ConditionTrue, Reason: fleet.ReasonIgnored, ObservedGeneration: p.bundle.Generation,
			Message: "this is the Bundle of Fleet's own agent, which Drover neither deploys nor uninstalls; it can be deleted",
		})
		return p.store(next)
	}
	for _, bd := range p.DeploymentsOf(p.key.Namespace, p.key.Name) {
		if _, err := p.Deployments.SetFinalizers(bd, "", fleet.Finalizer, fleet.FleetFinalizerBundleDeployment); err != nil {
			return err
		}
		if err := ignoreGone(p.Deployments.Delete(bd.Namespace, bd.Name, exactly(bd))); err != nil {
			return err
		}
	}
	_, err := p.Bundles.SetFinalizers(p.bundle, "", fleet.Finalizer, fleet.FleetFinalizerBundle)
	return err
}

// fleetRevision is what a deployment that Fleet wrote runs, in Drover's terms. It is nil if the values are lost.
func (p *pass) fleetRevision(s *site) *fallback {
	options := *s.bd.Spec.Options.DeepCopy()
	var salt []byte
	if s.bd.Spec.ValuesHash != "" {
		secret := p.Secrets.Cached(s.namespace, s.bd.Name)
		if secret == nil {
			return nil
		}
		if options.Helm == nil {
			options.Helm = &fleet.HelmOptions{}
		}
		options.Helm.Values, salt = &apiextensionsv1.JSON{Raw: secret.Data[fleet.KeyValues]}, []byte(secret.UID)
	}
	r, err := desired.NewRevision(desired.ContentOf(s.bd.Spec.DeploymentID), options, salt)
	if err != nil {
		return nil
	}
	running := &fallback{Revision: r, Download: s.bd.Spec.HelmChartOptions}
	if running.Download != nil {
		if secret := p.Secrets.Cached(s.namespace, running.Download.SecretName); secret != nil {
			running.Access = secret.Data
		}
	}
	return running
}

// dropFleetLeftovers deletes what Fleet kept in a cluster namespace for a deployment that Drover has since applied.
func (p *pass) dropFleetLeftovers() error {
	var errs []error
	for _, s := range p.targeted {
		if !s.current() || s.fromFleet() || s.bd.Status.AppliedDeploymentID != s.bd.Spec.DeploymentID {
			continue
		}
		for _, name := range namesInFleet(s.bd, p.bundle.Spec.HelmOpOptions) {
			if secret := p.Secrets.Cached(s.namespace, name); secret != nil && p.superseded(secret, secret.Type) {
				errs = append(errs, ignoreGone(p.Secrets.Delete(s.namespace, name, exactly(secret))))
			}
			if configMap := p.ConfigMaps.Cached(s.namespace, name); configMap != nil && p.superseded(configMap, "") {
				errs = append(errs, ignoreGone(p.ConfigMaps.Delete(s.namespace, name, exactly(configMap))))
			}
		}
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
func (p *pass) superseded(obj metav1.Object, secretType corev1.SecretType) bool {
	byFleet := secretType == fleet.SecretTypeDeployment || secretType == fleet.SecretTypeAccess || obj.GetLabels()[labelFleetInternalSecret] == "true" ||
		slices.ContainsFunc(obj.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.Kind == "BundleDeployment" })
	return byFleet && obj.GetLabels()[applyset.LabelSet] == "" && !slices.ContainsFunc(p.Deployments.In(obj.GetNamespace()), func(bd *fleet.BundleDeployment) bool {
		return bd.Annotations[fleet.AnnotationClusterIdentity] == "" && slices.Contains(namesInFleet(bd, bd.Spec.HelmChartOptions), obj.GetName())
	})
}
