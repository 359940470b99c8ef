package deployer

import (
	"context"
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
	"github.com/drover-io/drover/pkg/internal/deployer/connection"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/release"
)

var systemNamespaces = []string{
	"default", "fleet-local", "fleet-default",
	"cattle-fleet-system", "cattle-fleet-local-system", "cattle-fleet-clusters-system",
}

// releaseNamespace checks, creates, labels and deletes the namespace of a deployment's release.
type releaseNamespace struct {
	name  string
	bd    *fleet.BundleDeployment
	state *deploymentState
	as    account
	// exists is set once create has found or made the namespace.
	exists bool
}

func namespaceOf(bd *fleet.BundleDeployment, state *deploymentState, as account) *releaseNamespace {
	return &releaseNamespace{name: bd.Spec.Options.ReleaseNamespace(), bd: bd, state: state, as: as}
}

// readNamespace returns nil if the namespace does not exist. Drover reads as itself, since accounts are seldom allowed to.
func readNamespace(ctx context.Context, c *connection.Shared, name string) (*corev1.Namespace, error) {
	namespace, err := c.Own.Core.Namespaces().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading namespace %s: %w", name, err)
	}
	return namespace, nil
}

func (n *releaseNamespace) watch() { n.state.watch(coreRef("Namespace", "", n.name)) }

// checkAllowed enforces allowedTargetNamespaceSelector.
func (n *releaseNamespace) checkAllowed(ctx context.Context) error {
	allowed := n.bd.Spec.Options.AllowedTargetNamespaceSelector
	if allowed == nil {
		return nil
	}
	selector, err := target.Selector(allowed)
	if err != nil {
		return fault.Permanent("allowedTargetNamespaceSelector is invalid: %w", err)
	}
	n.watch()
	live, err := readNamespace(ctx, n.as.connection, n.name)
	if err == nil && (live == nil || !selector.Matches(labels.Set(live.Labels))) {
		return fault.Waiting("namespace %s must exist on the downstream cluster and match allowedTargetNamespaceSelector %q",
			n.name, selector)
	}
	return err
}

// create creates the namespace if it is missing.
func (n *releaseNamespace) create(ctx context.Context) error {
	if n.exists {
		return nil
	}
	live, err := readNamespace(ctx, n.as.connection, n.name)
	switch {
	case err != nil:
		return err
	case live != nil && live.DeletionTimestamp != nil:
		n.watch()
		return fmt.Errorf("namespace %s is being deleted: the release follows once it is gone", n.name)
	case live == nil && !ptr.Deref(n.bd.Spec.Options.CreateNamespace, true):
		n.watch()
		return fmt.Errorf("namespace %s does not exist, and createNamespace is false or a Policy forbids it: "+
			"create it on the downstream cluster", n.name)
	case live == nil:
		caller, err := n.as.caller(ctx)
		if err != nil {
			return err
		}
		if err := release.CreateNamespace(ctx, caller, n.name); err != nil {
			return err
		}
	}
	n.exists = true
	return nil
}

// noteUse remembers whether the deployment has a release or a copy in the namespace.
func (n *releaseNamespace) noteUse(ctx context.Context, owner release.Owner, held []fleet.HeldCopy) error {
	// The status names neither a failed install nor one that was cut short.
	found, err := n.as.connection.Releases.Releases(ctx, release.Secrets)
	ours := owner.Marks()
	if deployed, _ := deployedRef(n.bd); deployed.Namespace == n.name ||
		slices.ContainsFunc(found, func(r release.Found) bool { return r.Namespace == n.name && r.Marks == ours }) ||
		slices.ContainsFunc(held, func(c fleet.HeldCopy) bool { return c.Namespace == n.name }) {
		n.state.usedNamespace = n.name
	}
	return err
}

// delete deletes the namespace, unless it holds more than this deployment put there.
func (n *releaseNamespace) delete(ctx context.Context, agentNamespace string, usedByOthers func() bool) error {
	live, err := readNamespace(ctx, n.as.connection, n.name)
	if err != nil || live == nil || live.DeletionTimestamp != nil {
		return err
	}
	records := 0
	for _, kind := range []string{"Secret", "ConfigMap"} {
		client := n.as.connection.Metadata.Resource(coreRef(kind, "", "").Resource).Namespace(n.name)
		list, err := client.List(ctx, metav1.ListOptions{LabelSelector: "owner=helm"})
		if err != nil {
			return fmt.Errorf("looking for other releases in namespace %s: %w", n.name, err)
		}
		records += len(list.Items)
	}
	options := n.bd.Spec.Options
	selector, invalid := metav1.LabelSelectorAsSelector(options.AllowedTargetNamespaceSelector)
	var reason string
	switch {
	case slices.Contains(systemNamespaces, n.name) || strings.HasPrefix(n.name, "kube-") || n.name == agentNamespace:
		reason = "it is a system namespace"
	case n.state.usedNamespace != n.name:
		reason = "nothing was deployed to it"
	case options.AllowedTargetNamespaceSelector != nil && (invalid != nil || !selector.Matches(labels.Set(live.Labels))):
		reason = "it does not match allowedTargetNamespaceSelector"
	case live.Annotations[release.AnnotationCreatedNamespace] == "" && (options.Helm == nil || !options.Helm.TakeOwnership):
		reason = "Drover did not create it"
	case records > 0 || usedByOthers():
		reason = "another release uses it"
	}
	if reason != "" {
		message := fmt.Sprintf("Left namespace %s in place despite deleteNamespace: %s", n.name, reason)
		n.state.addNotices(release.Notice{Reason: "NamespaceKept", Message: message})
		return nil
	}
	caller, err := n.as.caller(ctx)
	if err != nil {
		return err
	}
	err = caller.Core.Namespaces().Delete(ctx, n.name, *metav1.NewPreconditionDeleteOptions(string(live.UID)))
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("deleting namespace %s: %w", n.name, err)
	}
	return nil
}

// managerPrefix starts the field manager under which one deployment sets a namespace's labels and annotations.
const managerPrefix = "drover-v1-"

// mark keeps the declared labels and annotations on the namespace, and records that in the next status.
func (n *releaseNamespace) mark(ctx context.Context, next *fleet.BundleDeploymentStatus) error {
	options := n.bd.Spec.Options
	declared := maps.Clone(options.NamespaceLabels)
	// Drover's first release left the labels for Pod Security out. Setting them could keep a running release's pods
	// from starting, so they come with its next revision, and not with an upgrade of Drover.
	withPodSecurity := next.MarkedPodSecurity || !isApplied(n.bd)
	maps.DeleteFunc(declared, func(key, _ string) bool {
		return key == corev1.LabelMetadataName || isPodSecurity(key) && !withPodSecurity
	})
	next.MarkedPodSecurity = slices.ContainsFunc(slices.Collect(maps.Keys(declared)), isPodSecurity)
	if len(declared)+len(options.NamespaceAnnotations) == 0 {
		return n.unmarkAllBut(ctx, "", next)
	}
	if err := n.unmarkAllBut(ctx, n.name, next); err != nil {
		return err
	}
	if err := n.create(ctx); err != nil {
		return err
	}
	n.watch()
	next.MarkedNamespace, n.state.markedNamespace = n.name, n.name
	return n.applyMetadata(ctx, n.name, declared, options.NamespaceAnnotations)
}

func isPodSecurity(label string) bool { return strings.HasPrefix(label, "pod-security.kubernetes.io/") }

// unmarkAllBut takes the deployment's labels and annotations off every namespace that may have them, except for kept.
func (n *releaseNamespace) unmarkAllBut(ctx context.Context, kept string, next *fleet.BundleDeploymentStatus) error {
	names := []string{next.MarkedNamespace, n.state.markedNamespace}
	unreported := n.bd.Generation - n.bd.Status.ObservedGeneration - 1
	if n.bd.Spec.Remove && n.bd.DeletionTimestamp != nil {
		// The deletion made a generation of its own, which declares nothing new.
		unreported--
	}
	if unreported > 0 && validation.IsDNS1123Label(n.name) == nil {
		// A generation went unreported, and a process that has ended since may have labelled the namespace for it.
		names = append(names, n.name)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if name == "" || name == kept {
			continue
		}
		if err := n.applyMetadata(ctx, name, nil, nil); err != nil {
			return err
		}
	}
	if next.MarkedNamespace != kept {
		next.MarkedNamespace = ""
	}
	if n.state.markedNamespace != kept {
		n.state.markedNamespace = ""
	}
	return nil
}

// applyMetadata uses server-side apply, which knows whose each key is: a key goes when the last who declared it stops.
func (n *releaseNamespace) applyMetadata(ctx context.Context, name string, labels, annotations map[string]string) error {
	live, err := readNamespace(ctx, n.as.connection, name)
	if err != nil || live == nil || live.DeletionTimestamp != nil {
		return err
	}
	manager := managerPrefix + naming.Hash(bundleOf(n.bd).String())
	owned, err := corev1apply.ExtractNamespace(live, manager)
	if err != nil || maps.Equal(owned.Labels, labels) && maps.Equal(owned.Annotations, annotations) {
		return err
	}
	caller, err := n.as.caller(ctx)
	if err != nil {
		return err
	}
	// With the UID, the apply cannot create a namespace that has just gone.
	declared := corev1apply.Namespace(name).WithUID(live.UID).WithLabels(labels).WithAnnotations(annotations)
	_, err = caller.Core.Namespaces().Apply(ctx, declared, metav1.ApplyOptions{FieldManager: manager})
	conflict, ok := errors.AsType[*apierrors.StatusError](err)
	if ok && apierrors.IsConflict(err) && conflict.ErrStatus.Details != nil {
		for _, cause := range conflict.ErrStatus.Details.Causes {
			// The API server names the other field manager nowhere but in this text.
			if strings.Contains(cause.Message, managerPrefix) {
				return fault.Waiting("another deployment gives %s of namespace %s another value: make the two agree",
					cause.Field, name)
			}
		}
		_, err = caller.Core.Namespaces().Apply(ctx, declared, metav1.ApplyOptions{FieldManager: manager, Force: true})
	}
	if err != nil {
		return fmt.Errorf("setting the labels and annotations of namespace %s: %w", name, err)
	}
	return nil
}
