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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/yaml"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/controller"
	"github.com/drover-io/drover/pkg/internal/kube/work"
)

// tokenReconciler gives each ClusterRegistrationToken an account and a Secret with its values, until it expires.
type tokenReconciler struct {
	management
	address Address
	queue   *work.Queue[cache.ObjectName]
}

type tokenStatus = fleet.ClusterRegistrationTokenStatus

func newTokenQueue(ctx context.Context, m management, address Address) *work.Queue[cache.ObjectName] {
	r := &tokenReconciler{management: m, address: address}
	r.queue = controller.New(ctx, controller.Config[fleet.ClusterRegistrationToken, tokenStatus, struct{}]{
		Client: m.tokens,
		Queue:  m.QueueOptions(PurposeToken, workers),
		Status: controller.StatusConfig[fleet.ClusterRegistrationToken, tokenStatus]{
			Of:         func(t *fleet.ClusterRegistrationToken) *tokenStatus { return &t.Status },
			Conditions: func(s *tokenStatus) []fleet.Condition { return s.Conditions },
			Delay:      controller.NoDelay[fleet.ClusterRegistrationToken],
			Recorder:   m.Recorder,
		},
		Reconcile: r.reconcile,
		Finalize: func(ctx context.Context, t *fleet.ClusterRegistrationToken, _ *struct{}) (*tokenStatus, bool, error) {
			return nil, true, r.revoke(ctx, cache.MetaObjectToName(t), nil)
		},
		Gone: r.revoke,
	}).Queue
	return r.queue
}

func (r *tokenReconciler) reconcile(
	ctx context.Context, token *fleet.ClusterRegistrationToken, _ *struct{},
) (*tokenStatus, error) {
	name := cache.MetaObjectToName(token)
	if !isLive(token) {
		if err := r.revoke(ctx, name, nil); err != nil {
			return nil, err
		}
		r.Log.Infof("Deleting the expired ClusterRegistrationToken %s", name)
		return nil, controller.IgnoreStale(r.tokens.Delete(name.Namespace, name.Name, applyset.IfUnchanged(token)))
	}
	expires, err := expiryOf(token)
	if expires != nil {
		r.queue.AddAfter(name, time.Until(expires.Time))
	}
	if r.isFleetsImportToken(token) {
		return nil, nil
	}
	if err = errors.Join(err, r.issue(ctx, token, err == nil)); errors.Is(err, errNoBearerYet) {
		return nil, errNoBearerYet
	}

	next := token.Status.DeepCopy()
	next.Expires = expires
	if err == nil {
		next.SecretName = token.Name
	}
	status.SetError(&next.Conditions, fleet.ConditionReady, token.Generation, err)
	return next, err
}

// revoke deletes a token's account and values.
func (r *tokenReconciler) revoke(ctx context.Context, name cache.ObjectName, _ *struct{}) error {
	return r.apply(ctx, setOf(PurposeToken, name), nil)
}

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
		return token.Status.Expires, fault.Permanent(
			"spec.ttl is negative: give a duration such as 24h, or leave it out for a token that lasts")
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
func (r *tokenReconciler) isFleetsImportToken(token *fleet.ClusterRegistrationToken) bool {
	name, isImport := strings.CutPrefix(token.Name, "import-token-")
	if !isImport {
		return false
	}
	if secret := r.Secrets.Cached(token.Namespace, token.Name); secret != nil {
		return secret.Type == fleet.SecretTypeRegistrationValues && secret.Labels[applyset.LabelSet] == ""
	}
	return slices.ContainsFunc(token.OwnerReferences, func(owner metav1.OwnerReference) bool {
		return owner.Kind == "Cluster" && owner.Name == name
	})
}

// issue applies a token's account, its one right, and its values.
// A token that is not valid keeps what it has, and gets nothing new.
func (r *tokenReconciler) issue(ctx context.Context, token *fleet.ClusterRegistrationToken, valid bool) error {
	set, holder := setOf(PurposeToken, cache.MetaObjectToName(token)), tokenAccount(token)
	live, err := r.sets.Members(ctx, set)
	if err != nil {
		return err
	}
	if !valid && live[holder.key("ServiceAccount")] == nil {
		return r.apply(ctx, set, nil)
	}
	register := rule([]string{"create"}, fleet.GroupVersion.Group, "clusterregistrations")
	members := append(holder.members(live), grant(holder.Namespace, holder.Name, []rbacv1.Subject{holder.subject()}, register)...)

	if bearer := holder.bearer(live); bearer != "" {
		values, err := yaml.Marshal(Values{
			Address: r.address, Token: bearer, TokenName: token.Name,
			Workspace: token.Namespace, AnswerNamespace: AnswerNamespace,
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
	err = r.apply(ctx, set, members)
	if errors.As(err, new(*applyset.ForeignError)) {
		return fmt.Errorf("%w: delete it, or give the token another name", err)
	}
	if err != nil {
		return err
	}
	return r.awaitBearer(ctx, holder, live)
}
