package detach

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/controllers/registration"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
)

// addTokens deletes the values that Drover wrote for registration tokens. Their account may not read Fleet's
// answers, so Fleet's agent could not register with them. The next controller writes its own.
func (p *plan) addTokens(ctx context.Context, c client) error {
	secretKind, tokenKind := live.KindFor[corev1.Secret](), live.KindFor[fleet.ClusterRegistrationToken]()
	ours := map[string]bool{}
	err := each(ctx, c, secretKind, applyset.LabelSet+"="+registration.PurposeToken, func(secret *corev1.Secret) {
		if secret.Type != fleet.SecretTypeRegistrationValues || secret.DeletionTimestamp != nil {
			return
		}
		ours[secret.Namespace+"/"+secret.Name] = true
		e := c.edit(secretKind, secret)
		e.does = []string{"delete the token's values, for the next controller to write"}
		e.before = func(ctx context.Context) error {
			sameUID := metav1.NewPreconditionDeleteOptions(string(secret.UID))
			return c.k8s.CoreV1().Secrets(secret.Namespace).Delete(ctx, secret.Name, *sameUID)
		}
		e.addTo(&p.rest)
	})
	if err != nil {
		return err
	}
	return each(ctx, c, tokenKind, "", func(token *fleet.ClusterRegistrationToken) {
		if token.Status.SecretName != "" && ours[token.Namespace+"/"+token.Name] {
			e := c.edit(tokenKind, token)
			// Fleet reads the Secret as soon as the status names it.
			e.clearStatus("forget its values", "secretName", "conditions")
			e.addTo(&p.first)
		}
	})
}
