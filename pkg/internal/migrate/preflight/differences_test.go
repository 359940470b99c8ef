package preflight

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/inspect/preview"
)

func TestASourceThatMayNotBeReadIsNoDifference(t *testing.T) {
	forbidden := apierrors.NewForbidden(corev1.Resource("secrets"), "db", errors.New("no right"))
	d := preview.Decision{Cluster: &fleet.Cluster{}, Release: &preview.Release{Copies: []preview.Copy{{Unread: forbidden}}}}
	d.Deploy = true
	var f findings
	if changes := changesOn(&f, &preview.Bundle{Bundle: &fleet.Bundle{}}, d, true); len(changes) > 0 || len(f.Unread) != 1 {
		t.Errorf("the differences are %q, and unread is %q", changes, f.Unread)
	}
}
