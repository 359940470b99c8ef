// Package heartbeat holds the Leases that show who runs: a server's, and each agent's.
//
// Anyone who may log in to the management cluster can see whether a server runs.
// The Leases of the election cannot tell: a host or --leader-elect=false has none, and a tenant may not read them.
// So whatever runs the controllers renews one Lease for each API in kube-public.
package heartbeat

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	coordinationv1 "k8s.io/api/coordination/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
	applyv1 "k8s.io/client-go/applyconfigurations/coordination/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"github.com/drover-io/drover/pkg/internal/base/naming"
)

const (
	// Namespace holds the Leases.
	Namespace = metav1.NamespacePublic
	// Label is on each Lease, with the API group that is served as its value.
	Label = "drover.io/heartbeat-v1"

	annotationNamespace  = "drover.io/served-namespace"
	annotationController = "drover.io/controller-name"
	// name is that of the Role and its binding, and starts those of the Leases.
	name = "drover-heartbeat"

	defaultLifetime = 30 * time.Second
	releaseTimeout  = time.Second
)

// Scope is what one server serves of one API. An empty Namespace or Controller stands for all.
type Scope struct{ Group, Namespace, Controller string }

func ScopeOf(lease *coordinationv1.Lease) Scope {
	return Scope{lease.Labels[Label], lease.Annotations[annotationNamespace], lease.Annotations[annotationController]}
}

func (s Scope) leaseName() string {
	return name + "-" + naming.Hash(s.Group, s.Namespace, s.Controller)[:8]
}

// HeldUntil returns when any Lease runs out unless it is renewed, and is zero for one that nobody holds.
func HeldUntil(lease *coordinationv1.Lease) time.Time {
	spec := lease.Spec
	if ptr.Deref(spec.HolderIdentity, "") == "" || spec.RenewTime == nil {
		return time.Time{}
	}
	seconds := ptr.Deref(spec.LeaseDurationSeconds, int32(defaultLifetime.Seconds()))
	return spec.RenewTime.Add(time.Duration(seconds) * time.Second)
}

// Sender renews the Leases of one server.
type Sender struct {
	client   kubernetes.Interface
	log      *logrus.Entry
	scopes   []Scope
	lifetime time.Duration
	// holder is random, since everyone can read it.
	holder string

	ctx     context.Context
	cancel  context.CancelFunc
	start   sync.Once
	running sync.WaitGroup
}

// NewSender returns a Sender that writes nothing until Start, and nothing after ctx has ended.
// A Lease counts for lifetime, which is 30 seconds if it is zero, and is renewed three times as often.
func NewSender(
	ctx context.Context, client kubernetes.Interface, log *logrus.Entry, lifetime time.Duration, scopes ...Scope,
) *Sender {
	s := &Sender{client: client, log: log, scopes: scopes, holder: rand.String(8)}
	s.lifetime = max(cmp.Or(lifetime, defaultLifetime), time.Second)
	s.ctx, s.cancel = context.WithCancel(ctx)
	return s
}

// Start begins the renewals. Only its first call counts.
func (s *Sender) Start() { s.start.Do(func() { s.running.Go(s.run) }) }

func (s *Sender) run() {
	var readable, failing bool
	wait.NonSlidingUntilWithContext(s.ctx, func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, s.lifetime)
		defer cancel()
		err := s.renew(ctx)
		if err == nil && !readable {
			err = s.letEveryoneRead(ctx)
			readable = err == nil
		}
		if err != nil && !failing && s.ctx.Err() == nil {
			s.log.Warnf("Commands may not see that this server runs: %v", err)
		}
		failing = err != nil
	}, s.lifetime/3)
}

func (s *Sender) renew(ctx context.Context) error {
	for _, scope := range s.scopes {
		lease := applyv1.Lease(scope.leaseName(), Namespace).
			WithLabels(map[string]string{Label: scope.Group}).
			WithAnnotations(map[string]string{
				annotationNamespace: scope.Namespace, annotationController: scope.Controller,
			}).
			WithSpec(applyv1.LeaseSpec().WithHolderIdentity(s.holder).WithRenewTime(metav1.NowMicro()).
				WithLeaseDurationSeconds(int32(s.lifetime.Seconds())))
		options := metav1.ApplyOptions{FieldManager: name, Force: true}
		if _, err := s.client.CoordinationV1().Leases(Namespace).Apply(ctx, lease, options); err != nil {
			return fmt.Errorf("renewing the Lease %s/%s: %w", Namespace, scope.leaseName(), err)
		}
	}
	return nil
}

// letEveryoneRead leaves a binding that exists as it is, so that an administrator can narrow its subjects.
func (s *Sender) letEveryoneRead(ctx context.Context) error {
	rbac, meta := s.client.RbacV1(), metav1.ObjectMeta{Name: name}
	_, err := rbac.RoleBindings(Namespace).Get(ctx, name, metav1.GetOptions{})
	if !apierrors.IsNotFound(err) {
		return err
	}
	_, err = rbac.Roles(Namespace).Create(ctx, &rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{coordinationv1.GroupName}, Resources: []string{"leases"}, Verbs: []string{"list"}},
	}}, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	_, err = rbac.RoleBindings(Namespace).Create(ctx, &rbacv1.RoleBinding{
		ObjectMeta: meta,
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: name},
		Subjects: []rbacv1.Subject{
			{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: "system:authenticated"},
		},
	}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// Stop ends the renewals, and frees the Leases that no other server has taken, so that the stop shows at once.
// One that cannot be freed runs out.
func (s *Sender) Stop(ctx context.Context) {
	started := true
	s.start.Do(func() { started = false })
	s.cancel()
	s.running.Wait()
	if !started {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	patch := fmt.Appendf(nil, `[{"op": "test", "path": "/spec/holderIdentity", "value": %q},
		{"op": "remove", "path": "/spec/holderIdentity"}]`, s.holder)
	for _, scope := range s.scopes {
		_, _ = s.client.CoordinationV1().Leases(Namespace).
			Patch(ctx, scope.leaseName(), types.JSONPatchType, patch, metav1.PatchOptions{})
	}
}
