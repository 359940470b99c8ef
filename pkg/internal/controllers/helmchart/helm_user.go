package helmchart

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/rancher/wrangler/v3/pkg/name"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/drover-io/drover/pkg/internal/deployer/connection"
	"github.com/drover-io/drover/pkg/internal/kube/downstream"
	"github.com/drover-io/drover/pkg/internal/release/monitor"
)

// helmUser limits Helm to a ClusterRole, as helm-controller's Jobs were by their binding.
type helmUser struct {
	k8s  kubernetes.Interface
	role string
	// bound saves asking the API server more than once per process.
	bound atomic.Bool
	// monitor watches as that user. It is nil until a HelmChart needs it.
	monitor atomic.Pointer[monitor.Monitor]
}

// monitorOn returns the monitor that watches as user. A server whose Helm is limited may not read what charts make.
func (u *helmUser) monitorOn(local *connection.Shared, user string) (*monitor.Monitor, error) {
	if user == "" {
		return local.Monitor, nil
	}
	if u.monitor.Load() == nil {
		caller, err := local.As(local.Context(), user)
		if err != nil {
			return nil, err
		}
		limited, err := downstream.Connect(local.Context(), caller.Config, local.Log)
		if err != nil {
			return nil, err
		}
		u.monitor.CompareAndSwap(nil, monitor.New(limited))
	}
	return u.monitor.Load(), nil
}

// name returns whom Helm impersonates, or "" if it is not limited. It first binds that user to the role.
func (u *helmUser) name(ctx context.Context) (string, error) {
	if u.role == "" || u.role == "cluster-admin" {
		return "", nil
	}
	// No identity provider issues names that start with "system:".
	// The role is part of the name, so that a binding to an earlier role grants nothing.
	user := "system:drover:helmchart:" + u.role
	if u.bound.Load() {
		return user, nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	want := &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: name.SafeConcatName("drover-helmchart", u.role)},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: u.role},
		Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: user}},
	}
	bindings := u.k8s.RbacV1().ClusterRoleBindings()
	live, err := bindings.Get(ctx, want.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		if live, err = bindings.Create(ctx, want, metav1.CreateOptions{}); apierrors.IsAlreadyExists(err) {
			live, err = bindings.Get(ctx, want.Name, metav1.GetOptions{})
		}
	}
	switch {
	case err != nil:
		return "", fmt.Errorf("binding the ClusterRole %q of --job-cluster-role: %w", u.role, err)
	case live.RoleRef != want.RoleRef || !slices.Contains(live.Subjects, want.Subjects[0]):
		return "", fmt.Errorf("the ClusterRoleBinding %s does not bind the role of --job-cluster-role to %s; "+
			"delete it, and it is made anew",
			want.Name, user)
	}
	u.bound.Store(true)
	return user, nil
}
