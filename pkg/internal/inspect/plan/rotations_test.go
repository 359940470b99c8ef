package plan

import (
	"cmp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/inspect/console"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/preview"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
)

const workloads = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: user}, spec: {template: {spec: {containers: [{envFrom: [{secretRef: {name: login}}]}]}}}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: puller}, spec: {template: {spec: {imagePullSecrets: [{name: login}]}}}}`

func secretWith(name, password, note string) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ws", Name: name}, Type: corev1.SecretTypeOpaque,
		Data: map[string][]byte{"password": []byte(password), "note": []byte(note)},
	}
}

func rotationOf(name string, phase drover.Phase) *drover.Rotation {
	r := &drover.Rotation{ObjectMeta: metav1.ObjectMeta{Namespace: "ws", Name: name}, Status: drover.RotationStatus{Phase: phase}}
	r.Spec = drover.RotationSpec{Source: drover.RotationSource{Kind: "Secret", Name: "db"}, Restart: true, Waves: []drover.Wave{
		{Name: "canary", ClusterMatcher: fleet.ClusterMatcher{ClusterName: "two"}, Soak: "1m"},
	}}
	return r
}

func bundleCopying(t *testing.T, name, source string, annotations map[string]string) *fleet.Bundle {
	b := bundle(t, "{defaultNamespace: app, targets: [{clusterSelector: {}}], "+
		"downstreamResources: [{kind: Secret, name: "+source+", as: login, keys: [password]}]}")
	b.Name, b.Annotations, b.Spec.Resources[1].Content = name, annotations, workloads
	return b
}

// deployedOnTwo returns a cluster on which b runs on the Clusters one and two. Only two has the source's password.
func deployedOnTwo(t *testing.T, b *fleet.Bundle) *live.View {
	base := live.NewView(t.Context(), nil)
	content, err := bundledir.Pack(b.Spec.Resources)
	if err != nil {
		t.Fatal(err)
	}
	for _, object := range []metav1.Object{b, content, secretWith("db", "hunter2", "a"), secretWith("next", "swordfish", "a")} {
		base.Put(object)
	}
	source := desired.SourceOfEntry("ws", b.Spec.DownstreamResources[0])
	for name, password := range map[string]string{"one": "earlier", "two": "hunter2"} {
		base.Put(&fleet.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: "ws", Name: name}, Status: fleet.ClusterStatus{Namespace: name}})
		bd := &fleet.BundleDeployment{ObjectMeta: metav1.ObjectMeta{Namespace: name, Name: "web", Annotations: b.Annotations, Labels: map[string]string{
			fleet.LabelBundleNamespace: "ws", fleet.LabelBundleName: "web", fleet.LabelClusterNamespace: "ws", fleet.LabelCluster: name,
		}}}
		bd.Spec.DeploymentID, bd.Spec.Options = content.Name+":a", b.Spec.BundleDeploymentOptions
		bd.Status.AppliedDeploymentID = bd.Spec.DeploymentID
		base.Put(bd)
		selected, err := source.Select(secretWith("db", password, "a"))
		if err != nil {
			t.Fatal(err)
		}
		base.Put(desired.StagedCopy(source, selected, name))
	}
	return base
}

func TestWavesAndRestarts(t *testing.T) {
	const restart = "restart Deployment app/user"
	annotated := map[string]string{fleet.AnnotationRestartOnChange: "true"}
	invalid := rotationOf("db", "")
	invalid.Spec.OnFailure = "Retry"
	for name, c := range map[string]struct {
		annotations map[string]string
		stored      *drover.Rotation
		// changed defaults to a new password.
		changed     metav1.Object
		remove      bool
		say, notSay []string
	}{
		"a plain change":   {say: []string{"change Secret app/login (copy)"}, notSay: []string{"restart", "wave"}},
		"the annotation":   {annotations: annotated, say: []string{"update on 2 clusters", restart}, notSay: []string{"wave"}},
		"a key left out":   {annotations: annotated, changed: secretWith("db", "hunter2", "b"), say: []string{"No changes."}, notSay: []string{"restart"}},
		"another source":   {annotations: annotated, changed: bundleCopying(t, "web", "next", annotated), say: []string{"change Secret app/login", restart}},
		"turning it on":    {changed: bundleCopying(t, "web", "db", annotated), say: []string{"No changes."}},
		"a clash":          {changed: bundleCopying(t, "jobs", "next", nil), say: []string{"clashes with the copy of ws/db (keys password) that web lists"}},
		"a bad annotation": {changed: bundleCopying(t, "web", "db", map[string]string{fleet.AnnotationRestartOnChange: "yes"}), say: []string{"never Ready"}},
		"a Rotation": {stored: rotationOf("db", drover.Complete), say: []string{
			"the new content of Secret ws/db rolls out in 2 waves", "wave canary on 1 cluster: two; soaks for 1m\n    ~ " + restart,
			"in wave canary of Rotation db",
		}},
		"a key left out of a Rotation": {
			stored: rotationOf("db", drover.Complete), changed: secretWith("db", "hunter2", "b"),
			say: []string{"nothing restarts", "No changes."}, notSay: []string{restart},
		},
		"a new Rotation":      {changed: rotationOf("db", ""), say: []string{"Rotation ws/db: create", "the next content", restart}, notSay: []string{"update on"}},
		"the same Rotation":   {stored: rotationOf("db", drover.Halted), changed: rotationOf("db", drover.Halted), say: []string{"No changes."}},
		"a second Rotation":   {stored: rotationOf("db", drover.Complete), changed: rotationOf("later", ""), say: []string{"error: Rotation db acts on"}},
		"an invalid Rotation": {changed: invalid, say: []string{"error: spec.onFailure"}},
		"a halted Rotation is deleted": {
			stored: rotationOf("db", drover.Halted), changed: rotationOf("db", ""), remove: true,
			say: []string{"Rotation ws/db: delete", "update on 1 cluster: one\n"},
		},
		"a halted Rotation's source is put back": {
			stored: rotationOf("db", drover.Halted), changed: secretWith("db", "earlier", "a"),
			say: []string{"starts again", "update on 1 cluster: two\n", "Plan: 1 to update."},
		},
		"a release is applied unchanged in mid-rotation": {
			stored: rotationOf("db", drover.Halted), changed: bundleCopying(t, "web", "db", nil), say: []string{"No changes."},
		},
	} {
		t.Run(name, func(t *testing.T) {
			base := deployedOnTwo(t, bundleCopying(t, "web", "db", c.annotations))
			if c.stored != nil {
				base.Put(c.stored)
			}
			view, changed := base.Fork(), cmp.Or[metav1.Object](c.changed, secretWith("db", "swordfish", "a"))
			if view.Put(changed); c.remove {
				view.Delete(changed)
			}
			plan, err := Make(preview.New(view, base), Request{Objects: []metav1.Object{changed}, Delete: c.remove})
			if err != nil {
				t.Fatal(err)
			}
			var out strings.Builder
			plan.Print(console.New(&out))
			for _, text := range c.say {
				if !strings.Contains(out.String(), text) {
					t.Errorf("the plan lacks %q:\n%s", text, &out)
				}
			}
			for _, text := range append(c.notSay, "restart Deployment app/puller", "hunter2", "aHVudGVyMg", "swordfish", "c3dvcmRmaXNo") {
				if strings.Contains(out.String(), text) {
					t.Errorf("the plan holds %q:\n%s", text, &out)
				}
			}
		})
	}
}
