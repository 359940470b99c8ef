package detach

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/controllers/historyset"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
)

// addHistories deletes the Secrets of the histories, which no other controller would prune.
func (p *plan) addHistories(ctx context.Context, c client) error {
	selector := applyset.LabelSet + "=" + historyset.Purpose
	return each(ctx, c, live.KindFor[corev1.Secret](), selector, func(secret *metav1.PartialObjectMetadata) {
		if set, ours := applyset.SetOf(secret); ours && secret.DeletionTimestamp == nil {
			c.deleteSecret(secret, "delete the history of "+set.Owner.Kind+" "+set.Name).addTo(&p.rest)
		}
	})
}

// blockOnRollback keeps Fleet from deploying what a rollback has taken back.
func (p *plan) blockOnRollback(bundle *fleet.Bundle) {
	if bundle.RollbackRequest() != "" {
		p.blockers = append(p.blockers, fmt.Sprintf("%s is rolled back, and Fleet would deploy its latest change "+
			`(mend the spec or Git, or run "drover resume", first)`, live.RefOf(bundle)))
	}
}
