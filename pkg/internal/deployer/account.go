package deployer

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/deployer/connection"
	"github.com/drover-io/drover/pkg/internal/deployer/copies"
	"github.com/drover-io/drover/pkg/internal/kube/downstream"
)

// accounts remembers which ServiceAccounts of the agent namespace exist, until a watch says that one has changed.
type accounts struct {
	*Options
	// ctx is the deployer's, and ends the watches.
	ctx     context.Context
	enqueue func(deployment string)
	// watched holds a *watchedAccount for each name that has been asked about.
	watched sync.Map
}

type watchedAccount struct {
	start sync.Once
	// changes counts the watch's events.
	changes  atomic.Int64
	lastRead atomic.Pointer[accountRead]
}

// accountRead is good for as long as the count of changes stays the same.
type accountRead struct {
	changes int64
	exists  bool
}

func (a *accounts) exists(ctx context.Context, name string) (bool, error) {
	value, _ := a.watched.LoadOrStore(name, &watchedAccount{})
	w := value.(*watchedAccount)
	w.start.Do(func() {
		stop := a.Connection.WatchObject(coreRef("ServiceAccount", a.AgentNamespace(), name), func() {
			w.changes.Add(1)
			for _, bd := range a.Inbox.Deployments() {
				if cmp.Or(bd.Spec.Options.ServiceAccount, defaultAccount) == name {
					a.enqueue(bd.Name)
				}
			}
		})
		context.AfterFunc(a.ctx, stop)
	})
	changes := w.changes.Load()
	if last := w.lastRead.Load(); last != nil && last.changes == changes {
		return last.exists, nil
	}
	_, err := a.Connection.Own.Core.ServiceAccounts(a.AgentNamespace()).Get(ctx, name, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return false, fmt.Errorf("reading ServiceAccount %s/%s: %w", a.AgentNamespace(), name, err)
	}
	w.lastRead.Store(&accountRead{changes: changes, exists: err == nil})
	return err == nil, nil
}

func (a *accounts) choose(ctx context.Context, bd *fleet.BundleDeployment) (account, error) {
	name, err := accountName(bd.Spec.Options)
	if err != nil {
		if !bd.Spec.Remove {
			return account{}, err
		}
		// An account that cannot exist has no rights. Removing nothing needs none, and this one can be given some.
		name = "invalid-name-" + naming.KeyHash(name)
	}
	exists, err := a.exists(ctx, name)
	switch named := bd.Spec.Options.ServiceAccount != ""; {
	case err != nil:
		return account{}, err
	case exists || named && bd.Spec.Remove:
		// A deleted account's bindings may still allow the uninstall.
		return account{connection: a.Connection, user: "system:serviceaccount:" + a.AgentNamespace() + ":" + name}, nil
	case named:
		return account{}, fault.Waiting("ServiceAccount %s/%s not found on the downstream cluster: create it there",
			a.AgentNamespace(), name)
	}
	return account{connection: a.Connection}, nil
}

// account is whom a deployment acts as downstream.
type account struct {
	connection *connection.Shared
	// user is impersonated. Empty means Drover itself.
	user string
}

func (a account) caller(ctx context.Context) (*downstream.Caller, error) {
	if a.user == "" {
		return a.connection.Own, nil
	}
	return a.connection.As(ctx, a.user)
}

// mayWrite fails unless the account could write the copies by itself.
func (a account) mayWrite(ctx context.Context, namespace string, ids []copies.ID) error {
	if a.user == "" || len(ids) == 0 {
		return nil
	}
	caller, err := a.caller(ctx)
	if err != nil {
		return err
	}
	for _, id := range ids {
		for _, action := range []authorizationv1.ResourceAttributes{{Verb: "create"}, {Verb: "update", Name: id.Name}} {
			action.Resource, action.Namespace = id.Resource().Resource, namespace
			allowed, err := caller.Allowed(ctx, action)
			if err != nil {
				return fmt.Errorf("checking the rights of %s: %w", a.user, err)
			}
			if !allowed {
				return fmt.Errorf("copying %s %s/%s is forbidden: %s cannot %s %s there; "+
					"grant it that, or take the entry out of downstreamResources",
					id.Kind, namespace, id.Name, a.user, action.Verb, action.Resource)
			}
		}
	}
	return nil
}
