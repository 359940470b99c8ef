// Package registration lets agents join: it issues tokens, answers registrations, and gives each agent its account and rights.
package registration

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/work"
)

const workers = 8

// The purposes of this package's sets. Each has a queue of that name, whose keys are the sets' owners.
const (
	purposeToken  = PurposeToken
	purposeAnswer = "registration-answer"
	purposeAccess = "agent-access"
)

var owners = map[string]string{purposeToken: "ClusterRegistrationToken", purposeAnswer: "ClusterRegistration", purposeAccess: "Cluster"}

// Options say where agents call. Each defaults to the server's own connection.
type Options struct {
	APIServerURL string
	// APIServerCA is nil for the default, and empty for the system's roots.
	APIServerCA []byte
}

type handler struct {
	*clients.Management
	address  Address
	tokens   *clients.Kind[*fleet.ClusterRegistrationToken, *fleet.ClusterRegistrationTokenList]
	requests *clients.Kind[*fleet.ClusterRegistration, *fleet.ClusterRegistrationList]
	sets     *applyset.Client
	queues   map[string]*work.Queue[types.NamespacedName]
	// live is set by the first handler that runs. Until then no cache may be relied on.
	live atomic.Bool
}

// Register adds the controllers of tokens, registrations and agents' access.
func Register(ctx context.Context, m *clients.Management, options Options) error {
	address, err := addressOf(m.Config, options)
	if err != nil {
		return fmt.Errorf("the address for agents: %w", err)
	}
	factory, rbac := m.Factory, rbacv1.SchemeGroupVersion
	h := &handler{
		Management: m,
		address:    address,
		tokens:     clients.NewKind[*fleet.ClusterRegistrationToken, *fleet.ClusterRegistrationTokenList](factory, fleet.GroupVersion, "clusterregistrationtokens", true),
		requests:   clients.NewKind[*fleet.ClusterRegistration, *fleet.ClusterRegistrationList](factory, fleet.GroupVersion, "clusterregistrations", true),
	}
	kinds := []applyset.Kind{
		m.Secrets.Settable(),
		m.ConfigMaps.Settable(),
		clients.NewKind[*corev1.ServiceAccount, *corev1.ServiceAccountList](factory, corev1.SchemeGroupVersion, "serviceaccounts", true).Settable(),
		clients.NewKind[*rbacv1.Role, *rbacv1.RoleList](factory, rbac, "roles", true).Settable(),
		clients.NewKind[*rbacv1.RoleBinding, *rbacv1.RoleBindingList](factory, rbac, "rolebindings", true).Settable(),
		clients.NewKind[*rbacv1.ClusterRole, *rbacv1.ClusterRoleList](factory, rbac, "clusterroles", false).Settable(),
		clients.NewKind[*rbacv1.ClusterRoleBinding, *rbacv1.ClusterRoleBindingList](factory, rbac, "clusterrolebindings", false).Settable(),
	}
	if h.sets, err = applyset.New(m.Metrics, kinds...); err != nil {
		return err
	}
	h.queues = map[string]*work.Queue[types.NamespacedName]{
		purposeToken:  work.New(ctx, m.QueueOptions(purposeToken, workers), h.reconcileToken),
		purposeAnswer: work.New(ctx, m.QueueOptions(purposeAnswer, workers), h.reconcileAnswer),
		purposeAccess: work.New(ctx, m.QueueOptions(purposeAccess, workers), h.reconcileAccess),
	}
	return h.watch(ctx, kinds)
}

func addressOf(config *rest.Config, options Options) (Address, error) {
	address := Address{URL: options.APIServerURL, CA: string(options.APIServerCA)}
	if address.URL == "" {
		own, _, err := rest.DefaultServerUrlFor(config)
		if err != nil {
			return address, err
		}
		own.User = nil
		address.URL, address.InsecureSkipTLSVerify = own.String(), config.Insecure && options.APIServerCA == nil
	}
	if options.APIServerCA != nil {
		return address, nil
	}
	trust := &rest.Config{TLSClientConfig: rest.TLSClientConfig{CAFile: config.CAFile, CAData: config.CAData}}
	err := rest.LoadTLSFiles(trust)
	address.CA = string(trust.CAData)
	return address, err
}

func setOf(purpose string, owner types.NamespacedName) applyset.Set {
	return applyset.Set{Purpose: purpose, Owner: fleet.GroupVersion.WithKind(owners[purpose]), Namespace: owner.Namespace, Name: owner.Name}
}

func nameOf(obj metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: obj.GetNamespace(), Name: obj.GetName()}
}

func (h *handler) apply(ctx context.Context, set applyset.Set, members []applyset.Member) error {
	result, err := h.sets.Apply(ctx, set, members)
	return errors.Join(err, result.Err())
}

func (h *handler) provideNamespace(ctx context.Context, name string) error {
	if h.Namespaces.Cached("", name) != nil {
		return nil
	}
	_, err := h.K8s.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("creating the namespace %s: %w", name, err)
	}
	return nil
}

// ignoreStale drops an error that the change behind it will mend, by starting another pass.
func ignoreStale(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func exactly(obj metav1.Object) *metav1.DeleteOptions {
	uid, version := obj.GetUID(), obj.GetResourceVersion()
	return &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &uid, ResourceVersion: &version}}
}
