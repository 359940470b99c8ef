package plan

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/inspect/console"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/preview"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
)

// A scene is a change to a Bundle with one template, on one cluster that has staged the Secret db.
type scene struct {
	// before is empty for a first install. after defaults to before, and so do the templates.
	before, after         string
	template, newTemplate string
	password              string
	// lost says that the Secret is gone already. source is "delete" or "apply" where the change is the Secret's.
	lost   bool
	source string
	remove bool
	// drain makes the change the draining of the cluster. No removal is allowed without a confirmation.
	drain       bool
	say, notSay []string
	fails       bool
}

func (s scene) plan(t *testing.T) *Plan {
	t.Helper()
	with := func(spec, template string) *fleet.Bundle {
		b := bundle(t, "{defaultNamespace: app, targets: [{clusterSelector: {}}], "+spec+"}")
		if s.drain {
			b.Annotations = map[string]string{fleet.AnnotationMaxRemovals: "0"}
		}
		b.Spec.Resources[1].Content = cmp.Or(template, "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {p: {{ quote .Values.pw }} }}")
		return b
	}
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ws", Name: "db"}, Type: corev1.SecretTypeOpaque,
		Data: map[string][]byte{"values.yaml": fmt.Appendf(nil, "pw: %q", cmp.Or(s.password, "plain"))},
	}
	base := live.NewView(t.Context(), nil)
	base.Put(&fleet.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: "ws", Name: "one"}, Status: fleet.ClusterStatus{Namespace: "inbox"}})
	base.Put(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "ws", Name: "token"}, Type: corev1.SecretTypeServiceAccountToken})
	base.Put(desired.StagedCopy(desired.CopySource{Kind: "Secret", Namespace: secret.Namespace, Name: secret.Name}, secret, "inbox"))
	if !s.lost {
		base.Put(secret)
	}
	if s.before != "" {
		before := with(s.before, s.template)
		content, err := bundledir.Pack(before.Spec.Resources)
		if err != nil {
			t.Fatal(err)
		}
		bd := &fleet.BundleDeployment{ObjectMeta: metav1.ObjectMeta{Namespace: "inbox", Name: "web", Labels: map[string]string{
			fleet.LabelBundleNamespace: "ws", fleet.LabelBundleName: "web", fleet.LabelClusterNamespace: "ws", fleet.LabelCluster: "one",
		}}}
		bd.Spec.DeploymentID, bd.Spec.Options = content.Name+":a", before.Spec.BundleDeploymentOptions
		bd.Status.AppliedDeploymentID = bd.Spec.DeploymentID
		bd.Status.Resources = []fleet.BundleDeploymentResource{{ResourceKey: fleet.ResourceKey{APIVersion: "v1", Kind: "ConfigMap", Namespace: "app", Name: "listed"}}}
		base.Put(content)
		base.Put(before)
		base.Put(bd)
	}
	var changed metav1.Object = secret
	if s.source == "" {
		changed = with(cmp.Or(s.after, s.before), cmp.Or(s.newTemplate, s.template))
	}
	if s.drain {
		changed = &fleet.Cluster{ObjectMeta: metav1.ObjectMeta{
			Namespace: "ws", Name: "one", Annotations: map[string]string{fleet.AnnotationDrain: "true"},
		}}
	}
	view, deleting := base.Fork(), s.remove || s.source == "delete"
	if view.Put(changed); deleting {
		view.Delete(changed)
	}
	plan, err := Make(preview.New(view, base), Request{Objects: []metav1.Object{changed}, Delete: deleting})
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func TestOutcomes(t *testing.T) {
	const (
		fed        = "downstreamResources: [{kind: Secret, name: db}], helm: {valuesFrom: [{secretKeyRef: {name: db}}]}"
		plain      = "paused: false"
		configMap  = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  p: "
		deployment = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {selector: {matchLabels: {app: %s}}}}"
		namespaces = "{apiVersion: v1, kind: Namespace, metadata: {name: app}}\n---\n{apiVersion: v1, kind: Namespace, metadata: {name: other}}"
		place      = "web/templates/a.yaml"
	)
	for name, s := range map[string]scene{
		"a secret read as an alias": {
			after: fed, password: "*Troubador", template: configMap + "{{ .Values.pw }}",
			fails: true, say: []string{place, "(hidden)"}, notSay: []string{"Troubador"},
		},
		"a secret reshaped by a template that takes the decoy": {
			after: fed, password: "sk-horse", template: `{{ if hasPrefix "sk" .Values.pw }}{{ fail (.Values.pw | trimPrefix "sk-" | upper) }}{{ end }}`,
			fails: true, say: []string{place + ":1:"}, notSay: []string{"HORSE"},
		},
		"a secret reshaped by a template that always fails": {
			after: fed, template: `{{ fail (printf "%s, or %s" .Values.pw (upper .Values.pw)) }}`,
			fails: true, say: []string{"(hidden), or (hidden)"},
		},
		"an error that no secret causes": {
			after: fed, template: `{{ required "set the size" .Values.size }}`, fails: true, say: []string{"set the size"},
		},
		"a required downstream value": {
			after: "helm: {valuesFrom: [{secretKeyRef: {name: there}}]}", template: `{{ required "set pw" .Values.pw }}`,
			say: []string{"install on", "unknown: valuesFrom reads Secret app/there", "set pw"},
		},
		"a required lookup": {
			after: plain, template: `{{ required "no CA" (lookup "v1" "Secret" "a" "b").data }}`, say: []string{"install on", "unknown: the chart calls lookup"},
		},
		"a template that does not parse": {after: plain, template: `{{ lookup "v1" }}{{ end }}`, fails: true},
		"a drained cluster":              {before: plain, drain: true, say: []string{"remove on"}, notSay: []string{"removal limit"}},
		"a deleted source":               {before: fed, source: "delete", say: []string{"copies of Secret db stay", "No changes."}},
		"a restored source":              {before: fed, lost: true, source: "apply", say: []string{"No changes."}},
		"an entry renamed to a missing source": {
			before: "downstreamResources: [{kind: Secret, name: db}]", after: "downstreamResources: [{kind: Secret, name: absent}]",
			say: []string{"keep Secret app/db", "waits for a source"}, notSay: []string{"prune"},
		},
		"a kind that is not copied": {after: "downstreamResources: [{kind: Deployment, name: a}]", fails: true, say: []string{"only Secrets and ConfigMaps"}},
		"a refused source":          {after: "downstreamResources: [{kind: Secret, name: token}]", fails: true, say: []string{"refusing to copy"}},
		"a cluster-scoped object in a forced namespace": {
			after: "namespace: app", template: "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: r}}",
			fails: true, say: []string{"ClusterRole r is cluster-scoped"},
		},
		"a custom kind that may be cluster-scoped": {
			after: "namespace: app", template: "{apiVersion: longhorn.io/v1, kind: Node, metadata: {name: r}}", say: []string{"unknown: a Node seems"},
		},
		"an immutable field": {
			before: plain, template: configMap + "a\n---\n" + fmt.Sprintf(deployment, "a"), newTemplate: fmt.Sprintf(deployment, "b"),
			fails: true, say: []string{"spec.selector is immutable"}, notSay: []string{"prune"},
		},
		"namespaces that leave the chart": {
			before: plain, template: namespaces, newTemplate: configMap + "a",
			say: []string{"keep Namespace app: it holds the release", "prune Namespace other"},
		},
		"namespaces of a release that goes": {before: plain, template: namespaces, remove: true, say: []string{"prune Namespace app"}},
		"a name that the status lists": {
			before: fed, password: "listed", remove: true,
			template: "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Values.pw }} }}\n---\n{apiVersion: v1, kind: Service, metadata: {name: {{ .Values.pw }}-b }}",
			say:      []string{"prune ConfigMap app/listed", "prune Service app/(hidden)"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var out strings.Builder
			plan := s.plan(t)
			plan.Print(console.New(&out))
			wrong := (plan.Err() != nil) != s.fails
			for _, text := range s.say {
				wrong = wrong || !strings.Contains(out.String(), text)
			}
			for _, text := range s.notSay {
				wrong = wrong || strings.Contains(out.String(), text)
			}
			if wrong {
				t.Errorf("want failure %v, with %q and without %q:\n%s", s.fails, s.say, s.notSay, &out)
			}
		})
	}
}
