package helmchart

import (
	"context"
	"fmt"
	"slices"

	"github.com/rancher/wrangler/v3/pkg/name"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// narrowed reports whether charts are limited to a role, as helm-controller's Jobs were by their binding.
func (o Options) narrowed() bool {
	return o.JobClusterRole != "" && o.JobClusterRole != "cluster-admin"
}

// user is whom Helm acts as under a narrowed role. No identity provider issues names that start with "system:".
// The role is part of the name, so that a binding to an earlier role grants nothing.
func (o Options) user() string {
	return "system:drover:helmchart:" + o.JobClusterRole
}

// helmUser returns whom Helm impersonates, or "" for nobody.
func (c *controller) helmUser(ctx context.Context) (string, error) {
	if !c.options.narrowed() {
		return "", nil
	}
	return c.options.user(), c.bindRole(ctx)
}

// bindRole gives user the role. It asks the API server once per process.
func (c *controller) bindRole(ctx context.Context) error {
	if c.roleBound.Load() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	want := &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: name.SafeConcatName("drover-helmchart", c.options.JobClusterRole)},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: c.options.JobClusterRole},
		Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: c.options.user()}},
	}
	bindings := c.K8s.RbacV1().ClusterRoleBindings()
	live, err := bindings.Get(ctx, want.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		if live, err = bindings.Create(ctx, want, metav1.CreateOptions{}); apierrors.IsAlreadyExists(err) {
			live, err = bindings.Get(ctx, want.Name, metav1.GetOptions{})
		}
	}
	switch {
	case err != nil:
		return fmt.Errorf("binding the ClusterRole %q of --job-cluster-role: %w", c.options.JobClusterRole, err)
	case live.RoleRef != want.RoleRef || !slices.Contains(live.Subjects, want.Subjects[0]):
		return fmt.Errorf("the ClusterRoleBinding %s does not bind the role of --job-cluster-role to %s; delete it, and it is made anew", want.Name, c.options.user())
	}
	c.roleBound.Store(true)
	return nil
}
