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
	"k8s.io/apimachinery/pkg/util/validation"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
)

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
	if n.bd.Generation > n.bd.Status.ObservedGeneration+1 && validation.IsDNS1123Label(n.name) == nil {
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
