// Package registration lets agents join. Its three controllers issue tokens, answer
// ClusterRegistrations, and give each agent its account and rights.
package registration

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/work"
)

const workers = 8

// The purposes of this package's sets. Each has a queue of that name, whose keys are the sets' owners.
const (
	// PurposeToken is for the set that holds a token's account and values.
	PurposeToken  = "registration-token"
	purposeAnswer = "registration-answer"
	purposeAccess = "agent-access"
)

var owners = map[string]string{
	PurposeToken:  "ClusterRegistrationToken",
	purposeAnswer: "ClusterRegistration",
	purposeAccess: "Cluster",
}

// Options say where agents call. Each defaults to the server's own connection.
type Options struct {
	APIServerURL string
	// APIServerCA is nil for the default, and empty for the system's roots.
	APIServerCA []byte
}

// management is the management cluster, with the kinds that only these controllers use.
type management struct {
	*clients.Management
	tokens   *clients.Kind[*fleet.ClusterRegistrationToken, *fleet.ClusterRegistrationTokenList]
	requests *clients.Kind[*fleet.ClusterRegistration, *fleet.ClusterRegistrationList]
	sets     *applyset.Client
}

func Register(ctx context.Context, m *clients.Management, options Options) error {
	address, err := addressOf(m.Config, options)
	if err != nil {
		return fmt.Errorf("the address for agents: %w", err)
	}
	factory, core, rbac := m.Factory, corev1.SchemeGroupVersion, rbacv1.SchemeGroupVersion
	own := management{
		Management: m,
		tokens: clients.NewKind[*fleet.ClusterRegistrationToken, *fleet.ClusterRegistrationTokenList](
			factory, fleet.GroupVersion, "clusterregistrationtokens", true),
		requests: clients.NewKind[*fleet.ClusterRegistration, *fleet.ClusterRegistrationList](
			factory, fleet.GroupVersion, "clusterregistrations", true),
	}
	kinds := []applyset.Kind{
		m.Secrets.Settable(),
		m.ConfigMaps.Settable(),
		clients.NewKind[*corev1.ServiceAccount, *corev1.ServiceAccountList](factory, core, "serviceaccounts", true).Settable(),
		clients.NewKind[*rbacv1.Role, *rbacv1.RoleList](factory, rbac, "roles", true).Settable(),
		clients.NewKind[*rbacv1.RoleBinding, *rbacv1.RoleBindingList](factory, rbac, "rolebindings", true).Settable(),
		clients.NewKind[*rbacv1.ClusterRole, *rbacv1.ClusterRoleList](factory, rbac, "clusterroles", false).Settable(),
		clients.NewKind[*rbacv1.ClusterRoleBinding, *rbacv1.ClusterRoleBindingList](factory, rbac, "clusterrolebindings", false).Settable(),
	}
	if own.sets, err = applyset.New(m.Metrics, kinds...); err != nil {
		return err
	}
	w := &watcher{management: own, queues: map[string]*work.Queue[cache.ObjectName]{
		PurposeToken:  newTokenQueue(ctx, own, address),
		purposeAnswer: newAnswerQueue(ctx, own),
		purposeAccess: work.New(ctx, m.QueueOptions(purposeAccess, workers), own.reconcileAccess),
	}}
	return w.watch(ctx, kinds)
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

func setOf(purpose string, owner cache.ObjectName) applyset.Set {
	kind := fleet.GroupVersion.WithKind(owners[purpose])
	return applyset.Set{Purpose: purpose, Owner: kind, Namespace: owner.Namespace, Name: owner.Name}
}

func (m management) apply(ctx context.Context, set applyset.Set, members []applyset.Member) error {
	return applyset.Err(m.sets.Apply(ctx, set, members))
}
