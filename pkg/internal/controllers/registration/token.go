package registration

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
)

// tokenAccount depends on the UID, so that a token made again under its name does not revive the old one.
func tokenAccount(token *fleet.ClusterRegistrationToken) account {
	return account{Namespace: token.Namespace, Name: "drover-token-" + naming.Hash(string(token.UID))[:16]}
}

// expiryOf returns when a token ends, or nil for never. While its ttl cannot be read, the last known end stands.
func expiryOf(token *fleet.ClusterRegistrationToken) (*metav1.Time, error) {
	ttl, err := token.Spec.TTL.Parse()
	switch {
	case err != nil:
		return token.Status.Expires, fault.Permanent("spec.ttl: %w", err)
	case ttl < 0:
		return token.Status.Expires, fault.Permanent("spec.ttl is negative: give a duration such as 24h, or leave it out for a token that lasts")
	case ttl == 0:
		return nil, nil
	}
	return new(metav1.NewTime(token.CreationTimestamp.Add(ttl)).Rfc3339Copy()), nil
}

func isLive(token *fleet.ClusterRegistrationToken) bool {
	if token == nil || token.DeletionTimestamp != nil {
		return false
	}
	expires, _ := expiryOf(token)
	return expires == nil || time.Now().Before(expires.Time)
}

// isFleetsImportToken reports whether Fleet made a token for the agent that it installs through a Cluster's kubeconfig.
// Drover needs no agent there, and after going back Fleet's agent registers with the values that Fleet wrote.
func (h *handler) isFleetsImportToken(token *fleet.ClusterRegistrationToken) bool {
	name, isImport := strings.CutPrefix(token.Name, "import-token-")
	if !isImport {
		return false
	}
	if secret := h.Secrets.Cached(token.Namespace, token.Name); secret != nil {
		return secret.Type == fleet.SecretTypeRegistrationValues && secret.Labels[applyset.LabelSet] == ""
	}
	return slices.ContainsFunc(token.OwnerReferences, func(owner metav1.OwnerReference) bool {
		return owner.Kind == "Cluster" && owner.Name == name
	})
}

func (h *handler) reconcileToken(ctx context.Context, name types.NamespacedName) error {
	token := h.tokens.Cached(name.Namespace, name.Name)
	if !isLive(token) {
		if err := h.apply(ctx, setOf(purposeToken, name), nil); err != nil || token == nil || token.DeletionTimestamp != nil {
			return err
		}
		h.Log.Infof("Deleting the expired ClusterRegistrationToken %s", name)
		return ignoreStale(h.tokens.Delete(name.Namespace, name.Name, exactly(token)))
	}

	if h.isFleetsImportToken(token) {
		if expires, _ := expiryOf(token); expires != nil {
			h.queues[purposeToken].AddAfter(name, time.Until(expires.Time))
		}
		return nil
	}

	next := token.DeepCopy()
	var err error
	if next.Status.Expires, err = expiryOf(token); next.Status.Expires != nil {
		h.queues[purposeToken].AddAfter(name, time.Until(next.Status.Expires.Time))
	}
	if err = errors.Join(err, h.issue(ctx, token, err == nil)); errors.Is(err, errNoBearerYet) {
		return errNoBearerYet
	}
	if err == nil {
		next.Status.SecretName = token.Name
	}
	status.SetError(&next.Status.Conditions, fleet.ConditionReady, token.Generation, err)
	if !equality.Semantic.DeepEqual(next.Status, token.Status) {
		if _, err := h.tokens.UpdateStatus(next); err != nil {
			return ignoreStale(err)
		}
		h.Warn(token, token.Status.Conditions, next.Status.Conditions)
	}
	return err
}

// issue applies a token's account, its one right, and its values. A token that is not valid keeps what it has, and gets nothing new.
func (h *handler) issue(ctx context.Context, token *fleet.ClusterRegistrationToken, valid bool) error {
	set, holder := setOf(purposeToken, nameOf(token)), tokenAccount(token)
	live, err := h.sets.Members(ctx, set)
	if err != nil {
		return err
	}
	if !valid && live[holder.key("ServiceAccount")] == nil {
		return h.apply(ctx, set, nil)
	}
	members := append(holder.members(live),
		grant(holder.Namespace, holder.Name, []rbacv1.Subject{holder.subject()}, rule([]string{"create"}, fleet.GroupVersion.Group, "clusterregistrations"))...)

	if bearer := holder.bearer(live); bearer != "" {
		values, err := yaml.Marshal(Values{
			Address: h.address, Token: bearer, TokenName: token.Name, Workspace: token.Namespace, AnswerNamespace: AnswerNamespace,
		})
		if err != nil {
			return err
		}
		members = append(members, applyset.Member{
			Object: &corev1.Secret{
				ObjectMeta: metav1.ObjectMeta{Namespace: token.Namespace, Name: token.Name},
				Type:       fleet.SecretTypeRegistrationValues,
				Data:       map[string][]byte{fleet.KeyValues: values},
			},
			Adopt: func(live applyset.Object) bool {
				return live.(*corev1.Secret).Type == fleet.SecretTypeRegistrationValues
			},
			After: []applyset.Key{holder.key("RoleBinding")},
		})
	}
	err = h.apply(ctx, set, members)
	if foreign := new(applyset.ForeignError); errors.As(err, &foreign) {
		return fmt.Errorf("%w: delete it, or give the token another name", err)
	}
	if err != nil {
		return err
	}
	return h.awaitBearer(ctx, holder, live)
}
