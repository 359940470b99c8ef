package release

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// Disown takes an owner's marks off its releases, which stay, and which others may then adopt.
// It reads no record's content, so that a damaged one is not in the way.
func (e *Engine) Disown(ctx context.Context, owner Owner, driver Driver) error {
	marks, client := owner.Marks(), e.connection.Metadata.Resource(driver.resource())
	selector := labels.Set{"owner": "helm", labelScope: marks.Scope, labelOwner: marks.Owner}
	records, err := client.List(ctx, metav1.ListOptions{LabelSelector: selector.String()})
	if err != nil {
		return fmt.Errorf("looking for the releases of %s: %w", owner, err)
	}
	// The signature stays valid, so that the next owner need not verify the release.
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:null,%q:null},"annotations":{%q:null}}}`, labelScope, labelOwner, annotationOwner)
	for _, r := range records.Items {
		_, err := client.Namespace(r.Namespace).Patch(ctx, r.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("giving up the record %s/%s: %w", r.Namespace, r.Name, err)
		}
	}
	return nil
}
