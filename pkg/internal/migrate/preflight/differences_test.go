package preflight

import (
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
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

func TestAMissingClusterGroupHoldsTheRemovalOfFleetsDeployment(t *testing.T) {
	for _, c := range []struct {
		group, drained, want string
		prunes               int
	}{
		{"gone", "", "a ClusterGroup that does not exist: gone", 0},
		{"gone", "now", "Drover uninstalls the release", 1},
		{"empty", "", "Drover uninstalls the release", 1},
	} {
		cluster := &fleet.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: "ws", Name: "edge"}}
		if c.drained != "" {
			cluster.Annotations = map[string]string{fleet.AnnotationDrain: c.drained}
		}
		stored := &fleet.Bundle{ObjectMeta: metav1.ObjectMeta{Namespace: "ws", Name: "web"}}
		stored.Spec.Targets = make([]fleet.BundleTarget, 1)
		stored.Spec.Targets[0].ClusterGroup = c.group
		bd := &fleet.BundleDeployment{ObjectMeta: metav1.ObjectMeta{Namespace: "edge", Name: "web"}}
		bd.Labels = map[string]string{
			fleet.LabelBundleNamespace: "ws", fleet.LabelBundleName: "web",
			fleet.LabelClusterNamespace: "ws", fleet.LabelCluster: "edge",
		}
		bd.Spec.DeploymentID = "s-abc:def"
		group := &fleet.ClusterGroup{ObjectMeta: metav1.ObjectMeta{Namespace: "ws", Name: "empty"}}
		cache, err := live.CacheOf(cluster, stored, bd, group)
		if err != nil {
			t.Fatal(err)
		}
		view := cache.View(t.Context())
		p, f := preview.New(view, view), &findings{}
		checkObject(f, p, stored, "")
		compareReleases(f, p)
		if len(f.Differences) != 1 || !strings.HasSuffix(f.Differences[0].Message, c.want) || len(f.Changes) != c.prunes {
			t.Errorf("%+v: the differences are %v, the changes %v, and the error is %v", c, f.Differences, f.Changes, f.err)
		}
	}
}
