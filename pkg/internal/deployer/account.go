package deployer

import (
	"context"
	"fmt"
	"strings"
	"sync"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/kube/downstream"
)

// defaultAccount limits deployments that name no account, on clusters where it exists.
const defaultAccount = "fleet-default"

// accounts remembers which ServiceAccounts of the agent namespace exist, until a watch says otherwise.
type accounts struct {
	mu    sync.Mutex
	known map[string]*account
}

type account struct {
	stop func()
	// changes counts what the watch has announced, and readAt is that count when exists was read.
	changes, readAt int
	exists          bool
}

func (a *accounts) close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, known := range a.known {
		known.stop()
	}
}

func (d *Deployer) accountExists(ctx context.Context, name string) (bool, error) {
	a := &d.accounts
	a.mu.Lock()
	known := a.known[name]
	if known == nil {
		if a.known == nil {
			a.known = map[string]*account{}
		}
		known = &account{changes: 1}
		a.known[name] = known
		known.stop = d.Connection.WatchObject(coreRef("ServiceAccount", d.AgentNamespace(), name), func() {
			a.mu.Lock()
			known.changes++
			a.mu.Unlock()
			for _, bd := range d.Inbox.Deployments() {
				if named := bd.Spec.Options.ServiceAccount; named == name || named == "" && name == defaultAccount {
					d.releases.Add(bd.Name)
				}
			}
		})
	}
	snapshot := *known
	a.mu.Unlock()
	if snapshot.readAt == snapshot.changes {
		return snapshot.exists, nil
	}

	_, err := d.Connection.Own.Core.ServiceAccounts(d.AgentNamespace()).Get(ctx, name, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return false, fmt.Errorf("reading ServiceAccount %s/%s: %w", d.AgentNamespace(), name, err)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	known.exists, known.readAt = err == nil, snapshot.changes
	return err == nil, nil
}

// chooseAccount settles whom the deployment acts as.
func (p *pass) chooseAccount() error {
	named := p.bd.Spec.Options.ServiceAccount
	name := named
	if name == "" {
		name = defaultAccount
	}
	if problems := validation.IsDNS1123Subdomain(name); len(problems) > 0 {
		if !p.bd.Spec.Remove {
			return fault.Permanent("serviceAccount %q is not a name: %s", name, strings.Join(problems, "; "))
		}
		// An account that cannot exist has no rights. Removing nothing needs none, and this one can be given some.
		name = "invalid-name-" + naming.KeyHash(name)
	}
	exists, err := p.accountExists(p.ctx, name)
	switch {
	case err != nil:
		return err
	case exists || named != "" && p.bd.Spec.Remove:
		// A deleted account's bindings may still allow the uninstall.
		p.desired.User = "system:serviceaccount:" + p.AgentNamespace() + ":" + name
	case named != "":
		return fault.Waiting("ServiceAccount %s/%s not found on the downstream cluster: create it there", p.AgentNamespace(), name)
	}
	return nil
}

func (p *pass) caller() (*downstream.Caller, error) {
	if p.desired.User == "" {
		return p.Connection.Own, nil
	}
	return p.Connection.As(p.ctx, p.desired.User)
}

// mayWrite fails unless the deployment's account could write a copy by itself.
func (p *pass) mayWrite(id copyID) error {
	if p.desired.User == "" {
		return nil
	}
	caller, err := p.caller()
	if err != nil {
		return err
	}
	client, err := authorizationclient.NewForConfigAndClient(caller.Config, caller.HTTP)
	if err != nil {
		return err
	}
	for _, attributes := range []authorizationv1.ResourceAttributes{{Verb: "create"}, {Verb: "update", Name: id.name}} {
		attributes.Resource, attributes.Namespace = resourceOf(id.kind), p.desired.Namespace
		review, err := client.SelfSubjectAccessReviews().Create(p.ctx,
			&authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &attributes}}, metav1.CreateOptions{})
		if err != nil {
			return fmt.Errorf("checking the rights of %s: %w", p.desired.User, err)
		}
		if !review.Status.Allowed {
			return fmt.Errorf("copying %s %s/%s is forbidden: %s cannot %s %s there; grant it that, or take the entry out of downstreamResources",
				id.kind, p.desired.Namespace, id.name, p.desired.User, attributes.Verb, attributes.Resource)
		}
	}
	return nil
}
