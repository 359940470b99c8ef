package detach

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/rotation"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
)

// addRotations deletes the Secrets that Rotations keep, which no other controller would prune. Those of
// an unfinished Rotation stay: they are the only way back to the content that some clusters still need.
func (p *plan) addRotations(ctx context.Context, c client) error {
	var rotations []*drover.Rotation
	err := each(ctx, c, live.KindFor[drover.Rotation](), "", func(r *drover.Rotation) {
		rotations = append(rotations, r)
	})
	if apierrors.IsForbidden(err) {
		p.warnings = append(p.warnings,
			fmt.Sprintf("any Rotations, which Fleet does not serve, are left as they are: %v", err))
		return nil
	}
	if err != nil {
		return err
	}
	unfinished := map[types.NamespacedName]bool{}
	for _, r := range rotations {
		complete, err := isComplete(ctx, c, r)
		if err != nil {
			return err
		}
		unfinished[types.NamespacedName{Namespace: r.Namespace, Name: r.Name}] = !complete
		warning := fmt.Sprintf("%s: Fleet does not serve it, and gives every cluster the content of %s at once",
			live.RefOf(r), live.SourceOf(r))
		if !complete {
			warning += ". That content is not Complete, so check it first. " +
				"The Secrets with the earlier content stay, until you delete the Rotation and detach again"
		}
		p.warnings = append(p.warnings, warning)
	}
	kind := live.KindFor[corev1.Secret]()
	return each(ctx, c, kind, applyset.LabelSet+"="+rotation.SetPurpose, func(secret *metav1.PartialObjectMetadata) {
		set, ours := applyset.SetOf(secret)
		owner := types.NamespacedName{Namespace: set.Namespace, Name: set.Name}
		if ours && secret.DeletionTimestamp == nil && !unfinished[owner] {
			c.deleteSecret(secret, "delete what Rotation "+set.Name+" kept").addTo(&p.rest)
		}
	})
}

func isComplete(ctx context.Context, c client, r *drover.Rotation) (bool, error) {
	kind, known := live.KindNamed(r.Spec.Source.Kind)
	if !known || r.Status.Phase != drover.Complete {
		return false, nil
	}
	source, err := c.resource(kind, r.Namespace).Get(ctx, r.Spec.Source.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("reading %s: %w", live.SourceOf(r), err)
	}
	return rotation.Describes(r, source), nil
}
