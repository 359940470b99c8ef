package deployer

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/utils/ptr"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/release"
)

// managerPrefix starts the field manager under which one deployment sets a namespace's labels and annotations.
const managerPrefix = "drover-v1-"

// readNamespace returns nil if the namespace does not exist. Drover looks as itself, since accounts are seldom allowed to.
func (p *pass) readNamespace(name string) (*corev1.Namespace, error) {
	namespace, err := p.Connection.Own.Core.Namespaces().Get(p.ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading namespace %s: %w", name, err)
	}
	return namespace, nil
}

// checkNamespace enforces a restriction on the labels of the release's namespace.
func (p *pass) checkNamespace() error {
	allowed, name := p.bd.Spec.Options.AllowedTargetNamespaceSelector, p.desired.Namespace
	if allowed == nil {
		return nil
	}
	selector, err := metav1.LabelSelectorAsSelector(allowed)
	if err != nil {
		return fault.Permanent("allowedTargetNamespaceSelector is invalid: %w", err)
	}
	p.watch(coreRef("Namespace", "", name))
	namespace, err := p.readNamespace(name)
	if err == nil && (namespace == nil || !selector.Matches(labels.Set(namespace.Labels))) {
		return fault.Waiting("namespace %s must exist on the downstream cluster and match allowedTargetNamespaceSelector %q", name, selector)
	}
	return err
}

// provideNamespace creates the release's namespace if it is missing.
func (p *pass) provideNamespace() error {
	if p.namespaceReady {
		return nil
	}
	name := p.desired.Namespace
	namespace, err := p.readNamespace(name)
	switch {
	case err != nil:
		return err
	case namespace != nil && namespace.DeletionTimestamp != nil:
		p.watch(coreRef("Namespace", "", name))
		return fmt.Errorf("namespace %s is being deleted: the release follows once it is gone", name)
	case namespace == nil && !ptr.Deref(p.bd.Spec.Options.CreateNamespace, true):
		p.watch(coreRef("Namespace", "", name))
		return fmt.Errorf("namespace %s does not exist, and createNamespace is false or a Policy forbids it: create it on the downstream cluster", name)
	case namespace == nil:
		caller, err := p.caller()
		if err != nil {
			return err
		}
		namespace = &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
			Name: name,
			// Helm gives a namespace that it creates this label, and network policies select on it.
			Labels:      map[string]string{"name": name},
			Annotations: map[string]string{release.AnnotationCreatedNamespace: "true"},
		}}
		if _, err := caller.Core.Namespaces().Create(p.ctx, namespace, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("creating namespace %s: %w", name, err)
		}
	}
	p.namespaceReady = true
	return nil
}

// markNamespace keeps the declared labels and annotations on the release's namespace.
func (p *pass) markNamespace() error {
	options, name := p.bd.Spec.Options, p.desired.Namespace
	declared := maps.Clone(options.NamespaceLabels)
	// Earlier versions left these labels out. Setting them could keep a running release's pods
	// from starting, so they come with its next revision, and not with an upgrade of Drover.
	withPodSecurity := p.status.MarkedPodSecurity || p.bd.Status.AppliedDeploymentID != p.bd.Spec.DeploymentID
	maps.DeleteFunc(declared, func(key, _ string) bool {
		return key == corev1.LabelMetadataName || isPodSecurity(key) && !withPodSecurity
	})
	p.status.MarkedPodSecurity = slices.ContainsFunc(slices.Collect(maps.Keys(declared)), isPodSecurity)
	if len(declared)+len(options.NamespaceAnnotations) == 0 {
		return p.unmarkNamespace()
	}
	if err := p.unmarkAllBut(name); err != nil {
		return err
	}
	if err := p.provideNamespace(); err != nil {
		return err
	}
	p.watch(coreRef("Namespace", "", name))
	p.status.MarkedNamespace, p.state.marked = name, name
	return p.applyMarks(name, declared, options.NamespaceAnnotations)
}

func isPodSecurity(label string) bool { return strings.HasPrefix(label, "pod-security.kubernetes.io/") }

func (p *pass) unmarkNamespace() error { return p.unmarkAllBut("") }

func (p *pass) unmarkAllBut(kept string) error {
	names := []string{p.status.MarkedNamespace, p.state.marked}
	if p.bd.Generation > p.bd.Status.ObservedGeneration+1 && validation.IsDNS1123Label(p.desired.Namespace) == nil {
		// A generation went unreported. A process that has ended since may have set its marks.
		names = append(names, p.desired.Namespace)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if name == "" || name == kept {
			continue
		}
		if err := p.applyMarks(name, nil, nil); err != nil {
			return err
		}
	}
	if p.status.MarkedNamespace != kept {
		p.status.MarkedNamespace = ""
	}
	if p.state.marked != kept {
		p.state.marked = ""
	}
	return nil
}

// applyMarks applies on the server, which knows whose each key is: a key goes when the last who declared it stops.
func (p *pass) applyMarks(name string, declaredLabels, declaredAnnotations map[string]string) error {
	namespace, err := p.readNamespace(name)
	if err != nil || namespace == nil || namespace.DeletionTimestamp != nil {
		return err
	}
	manager := managerPrefix + naming.Hash(bundleOf(p.bd).String())
	held, err := corev1apply.ExtractNamespace(namespace, manager)
	if err != nil || maps.Equal(held.Labels, declaredLabels) && maps.Equal(held.Annotations, declaredAnnotations) {
		return err
	}
	caller, err := p.caller()
	if err != nil {
		return err
	}
	// With the UID, the apply cannot create a namespace that has just gone.
	marks := corev1apply.Namespace(name).WithUID(namespace.UID).WithLabels(declaredLabels).WithAnnotations(declaredAnnotations)
	_, err = caller.Core.Namespaces().Apply(p.ctx, marks, metav1.ApplyOptions{FieldManager: manager})
	if conflict := new(apierrors.StatusError); apierrors.IsConflict(err) && errors.As(err, &conflict) && conflict.ErrStatus.Details != nil {
		for _, cause := range conflict.ErrStatus.Details.Causes {
			if strings.Contains(cause.Message, managerPrefix) {
				return fault.Waiting("another deployment gives %s of namespace %s another value: make the two agree", cause.Field, name)
			}
		}
		_, err = caller.Core.Namespaces().Apply(p.ctx, marks, metav1.ApplyOptions{FieldManager: manager, Force: true})
	}
	if err != nil {
		return fmt.Errorf("setting the labels and annotations of namespace %s: %w", name, err)
	}
	return nil
}

var exemptNamespaces = []string{"default", "fleet-local", "fleet-default", "cattle-fleet-system", "cattle-fleet-local-system", "cattle-fleet-clusters-system"}

// noteOccupancy finds out, before a removal ends it, whether the deployment has anything in the namespace that it asks to delete.
func (p *pass) noteOccupancy() error {
	if !p.bd.Spec.Options.DeleteNamespace {
		return nil
	}
	// The status names neither a failed install nor one that is cut short.
	found, err := p.Connection.Releases.Releases(p.ctx, release.Secrets)
	name, ours := p.desired.Namespace, p.ownerOf(p.bd).Marks()
	if ref, _ := deployedRef(p.bd); ref.Namespace == name ||
		slices.ContainsFunc(found, func(r release.Found) bool { return r.Namespace == name && r.Marks == ours }) ||
		slices.ContainsFunc(p.copies.heldBy(p.bd.Name), func(held fleet.HeldCopy) bool { return held.Namespace == name }) {
		p.state.occupied = name
	}
	return err
}

func (p *pass) isAllowed(namespace *corev1.Namespace) bool {
	allowed := p.bd.Spec.Options.AllowedTargetNamespaceSelector
	selector, err := metav1.LabelSelectorAsSelector(allowed)
	return allowed == nil || err == nil && selector.Matches(labels.Set(namespace.Labels))
}

// deleteNamespace deletes the release's namespace, unless it holds more than this deployment put there.
func (p *pass) deleteNamespace() error {
	name := p.desired.Namespace
	namespace, err := p.readNamespace(name)
	if err != nil || namespace == nil || namespace.DeletionTimestamp != nil {
		return err
	}
	records := 0
	for _, kind := range []string{"Secret", "ConfigMap"} {
		list, err := p.Connection.Metadata.Resource(coreRef(kind, "", "").Resource).Namespace(name).List(p.ctx, metav1.ListOptions{LabelSelector: "owner=helm"})
		if err != nil {
			return fmt.Errorf("looking for other releases in namespace %s: %w", name, err)
		}
		records += len(list.Items)
	}
	var reason string
	switch {
	case slices.Contains(exemptNamespaces, name) || strings.HasPrefix(name, "kube-") || name == p.AgentNamespace():
		reason = "it is a system namespace"
	case p.state.occupied != name:
		reason = "nothing was deployed to it"
	case !p.isAllowed(namespace):
		reason = "it does not match allowedTargetNamespaceSelector"
	case namespace.Annotations[release.AnnotationCreatedNamespace] == "" && !p.desired.TakeOwnership:
		reason = "Drover did not create it"
	case records > 0 || p.copies.anyKept(p.ctx, name) || slices.ContainsFunc(p.Inbox.Deployments(), func(other *fleet.BundleDeployment) bool {
		return other.Name != p.bd.Name && (!other.Spec.Remove || other.Spec.Options.KeepResources) && other.Spec.Options.ReleaseNamespace() == name
	}):
		reason = "another release uses it"
	}
	if reason != "" {
		p.notice(release.Notice{Reason: "NamespaceKept", Message: fmt.Sprintf("Left namespace %s in place despite deleteNamespace: %s", name, reason)})
		return nil
	}
	caller, err := p.caller()
	if err != nil {
		return err
	}
	if err := caller.Core.Namespaces().Delete(p.ctx, name, *metav1.NewPreconditionDeleteOptions(string(namespace.UID))); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("deleting namespace %s: %w", name, err)
	}
	return nil
}
