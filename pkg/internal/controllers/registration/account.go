package registration

import (
	"context"
	"errors"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/controller"
)

const (
	// tokenControllerLag is how long Kubernetes' token controller gets to fill a Secret.
	tokenControllerLag = 5 * time.Second
	year               = 365 * 24 * time.Hour
)

// errNoBearerYet ends a run without a status or an Event: the token is on its way.
var errNoBearerYet = fault.After(errors.New("waiting for Kubernetes to issue the ServiceAccount's token"), time.Second)

// An account is a ServiceAccount, and a Secret of the same name with a token that does not expire.
// An agent could not renew one during an outage, and access is ended by deleting the account.
type account cache.ObjectName

func (a account) meta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: a.Namespace, Name: a.Name}
}

func (a account) key(kind string) applyset.Key {
	return applyset.Key{Kind: kind, Namespace: a.Namespace, Name: a.Name}
}

func (a account) subject() rbacv1.Subject {
	return rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: a.Namespace, Name: a.Name}
}

// in returns the account's objects among a set's, and whether the Secret is that very ServiceAccount's.
func (a account) in(live map[applyset.Key]applyset.Object) (secret *corev1.Secret, current bool) {
	secret, _ = live[a.key("Secret")].(*corev1.Secret)
	owner := live[a.key("ServiceAccount")]
	if secret == nil || owner == nil {
		return secret, false
	}
	uid := secret.Annotations[corev1.ServiceAccountUIDKey]
	return secret, uid == "" || uid == string(owner.GetUID())
}

func (a account) members(live map[applyset.Key]applyset.Object) []applyset.Member {
	members := []applyset.Member{{Object: &corev1.ServiceAccount{ObjectMeta: a.meta(), AutomountServiceAccountToken: new(false)}}}
	existing, current := a.in(live)
	if existing != nil && !current {
		// Its token died with an earlier ServiceAccount. Pruning it starts the run that makes another.
		return members
	}
	secret := &corev1.Secret{ObjectMeta: a.meta(), Type: corev1.SecretTypeServiceAccountToken}
	secret.Annotations = map[string]string{corev1.ServiceAccountNameKey: a.Name}
	// The content is Kubernetes' to write.
	return append(members, applyset.Member{Object: secret, Hold: existing != nil, After: []applyset.Key{a.key("ServiceAccount")}})
}

// bearer returns the account's token, or "" while it has none.
func (a account) bearer(live map[applyset.Key]applyset.Object) string {
	if secret, current := a.in(live); current {
		return string(secret.Data[corev1.ServiceAccountTokenKey])
	}
	return ""
}

// awaitBearer returns nil if the account has its token.
// On a cluster that runs no token controller, it asks the API server for one.
func (m management) awaitBearer(ctx context.Context, a account, live map[applyset.Key]applyset.Object) error {
	if a.bearer(live) != "" {
		return nil
	}
	secret, current := a.in(live)
	if !current || time.Since(secret.CreationTimestamp.Time) < tokenControllerLag {
		return errNoBearerYet
	}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		ExpirationSeconds: new(int64(50 * year / time.Second)),
		BoundObjectRef: &authenticationv1.BoundObjectReference{
			APIVersion: "v1", Kind: "Secret", Name: secret.Name, UID: secret.UID,
		},
	}}
	issued, err := m.K8s.CoreV1().ServiceAccounts(a.Namespace).CreateToken(ctx, a.Name, request, metav1.CreateOptions{})
	if err == nil && time.Until(issued.Status.ExpirationTimestamp.Time) < 10*year {
		err = errors.New("the API server issues only short-lived ones")
	}
	if err != nil {
		return fmt.Errorf("nothing fills Secret %s/%s with a token, and %w: "+
			"run kube-controller-manager's serviceaccount-token controller", a.Namespace, a.Name, err)
	}
	secret = secret.DeepCopy()
	secret.Data = map[string][]byte{corev1.ServiceAccountTokenKey: []byte(issued.Status.Token)}
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, corev1.ServiceAccountUIDKey,
		string(live[a.key("ServiceAccount")].GetUID()))
	if _, err := m.Secrets.Update(secret); controller.IgnoreStale(err) != nil {
		return err
	}
	return errNoBearerYet
}

// grant returns a role and its binding, which are cluster-wide for an empty namespace.
func grant(namespace, name string, subjects []rbacv1.Subject, rules ...rbacv1.PolicyRule) []applyset.Member {
	meta := metav1.ObjectMeta{Namespace: namespace, Name: name}
	role := rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: name}
	if namespace == "" {
		role.Kind = "ClusterRole"
	}
	// A role of that name that is someone else's must not be bound.
	afterRole := []applyset.Key{{Kind: role.Kind, Namespace: namespace, Name: name}}
	if namespace == "" {
		return []applyset.Member{
			{Object: &rbacv1.ClusterRole{ObjectMeta: meta, Rules: rules}},
			{Object: &rbacv1.ClusterRoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: role}, After: afterRole},
		}
	}
	return []applyset.Member{
		{Object: &rbacv1.Role{ObjectMeta: meta, Rules: rules}},
		{Object: &rbacv1.RoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: role}, After: afterRole},
	}
}

// rule allows verbs on one resource. Without names, that is on every object.
func rule(verbs []string, group, resource string, names ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{Verbs: verbs, APIGroups: []string{group}, Resources: []string{resource}, ResourceNames: names}
}
