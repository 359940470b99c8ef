package e2e

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

const (
	crdKind    = "CustomResourceDefinition"
	widgetsCRD = "widgets.$NS.example.com"
)

// widgetCRDWith defines Widget with a text field of each name.
func widgetCRDWith(w *framework.Workspace, fields ...string) string {
	return widgetCRD(w, "Namespaced", strings.Join(fields, ": {type: string}, ")+": {type: string}")
}

func widgetHasField(p framework.Client, name string, has bool) framework.Check {
	path := ".spec.versions[0].schema.openAPIV3Schema.properties.spec.properties." + name + ".type"
	return p.Field(crdKind, widgetsCRD, path, map[bool]string{true: "string"}[has])
}

func publishWithCRDs(w *framework.Workspace, version string, manifests ...string) {
	w.Repo.Publish(sandbox.App("app", version).With("crds/all.yaml", w.Expand(strings.Join(manifests, "\n---\n"))))
}

func TestOtherKindsInCRDsFollowTheManifestsRules(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		r, elsewhere := framework.ViaHelmOp(w), w.NS+"-elsewhere"
		r.At.Namespace("$NS")
		r.At.Namespace(elsewhere)
		r.At.ConfigMap("theirs", "key", "theirs")
		publishWithCRDs(w, "2.0.0", clusterRoleYAML("$NS", "get"))
		publishWithCRDs(w, "3.0.0", "{apiVersion: v1, kind: ConfigMap, metadata: {name: placed, namespace: "+elsewhere+"}}")
		publishWithCRDs(w, "4.0.0", configMapYAML("theirs", "ours"))
		w.HelmOp("role", "{namespace: $NS, helm: {version: 2.0.0}}")
		w.HelmOp("forced", "{namespace: $NS, helm: {version: 3.0.0}}")
		w.HelmOp("clash", "{helm: {version: 4.0.0}}")
		w.Eventually(r.Fails("role", "ClusterRole $NS is cluster-scoped"), r.At.Absent("ClusterRole", "$NS"),
			r.Running("forced", 1), r.At.Exists("ConfigMap", "placed"), r.At.In(elsewhere).Absent("ConfigMap", "placed"),
			r.Fails("clash", "ConfigMap $NS/theirs", "takeOwnership"), r.At.Data("ConfigMap", "theirs", "key", "theirs"))
		w.HelmOp("clash", "{helm: {version: 4.0.0, takeOwnership: true}}")
		w.Eventually(r.Running("clash", 1), r.At.Data("ConfigMap", "theirs", "key", "ours"))
	})
}

func TestInjectedCAStays(t *testing.T) {
	framework.Everywhere(t, func(w *framework.Workspace, r *framework.Releaser) {
		const client = "clientConfig: {caBundle: Cg==, service: {namespace: $NS, name: hook}}"
		const conversion = "  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], " + client + "}}"
		webhook := `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: $NS},
webhooks: [{name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], ` + client + "}]}"
		publishWithCRDs(w, "2.0.0", widgetCRDWith(w, "a")+conversion)
		publishWithCRDs(w, "3.0.0", widgetCRDWith(w, "a", "b")+conversion)
		r.Declare("web", framework.ReleaseSpec{Version: "2.0.0", Objects: []string{webhook}})
		w.Eventually(r.Running("web", 1))

		ca := base64.StdEncoding.EncodeToString(w.NewRepository(sandbox.Access{TLS: true}).CA().PEM)
		r.At.Patch(crdKind, widgetsCRD, "spec: {conversion: {webhook: {clientConfig: {caBundle: "+ca+"}}}}")
		r.At.Kubectl("patch", "validatingwebhookconfiguration", w.NS, "-p",
			`{"webhooks":[{"name":"a.example.com","clientConfig":{"caBundle":"`+ca+`"}}]}`).Output()
		r.Declare("web", framework.ReleaseSpec{Version: "3.0.0", Objects: []string{webhook}})
		w.Eventually(r.Running("web", 2), widgetHasField(r.At, "b", true),
			r.At.Field(crdKind, widgetsCRD, ".spec.conversion.webhook.clientConfig.caBundle", ca),
			r.At.Field("ValidatingWebhookConfiguration", "$NS", ".webhooks[0].clientConfig.caBundle", ca))
		// A conversion webhook that never answers would hold up the cluster's garbage collector.
		r.At.Delete(crdKind, widgetsCRD)
	})
}

func TestCRDsAnnotation(t *testing.T) {
	framework.Everywhere(t, func(w *framework.Workspace, r *framework.Releaser) {
		annotate := func(policy string) { w.Patch(r.Kind, "web", "metadata: {annotations: {drover.io/crds: "+policy+"}}") }
		deploy := func(policy, version string, revision int) {
			annotate(policy)
			if r.Kind == "HelmOp" {
				w.Eventually(w.Field("Bundle", "web", `.metadata.annotations.drover\.io/crds`, strings.TrimPrefix(policy, "null")))
			}
			r.Declare("web", framework.ReleaseSpec{Version: version, Values: fmt.Sprint("revision: ", revision)})
			w.Eventually(r.Running("web", revision))
		}
		publishWithCRDs(w, "2.0.0", widgetCRDWith(w, "a"))
		publishWithCRDs(w, "3.0.0", widgetCRDWith(w, "a", "b"))
		r.Declare("web", framework.ReleaseSpec{})
		w.Eventually(r.Running("web", 1))

		deploy("skip", "2.0.0", 2)
		w.Now(r.At.Absent(crdKind, widgetsCRD))
		deploy("create", "2.0.0", 3)
		w.Now(widgetHasField(r.At, "a", true))
		deploy("create", "3.0.0", 4)
		w.Now(widgetHasField(r.At, "b", false))
		deploy("null", "3.0.0", 5)
		w.Now(widgetHasField(r.At, "b", true))

		annotate("never")
		r.Declare("web", framework.ReleaseSpec{Version: "2.0.0"})
		w.Eventually(r.Fails("web", "drover.io/crds", `"never"`), widgetHasField(r.At, "b", true))
	})
}

func TestCRDOfOthersLosesNothing(t *testing.T) {
	framework.Everywhere(t, func(w *framework.Workspace, r *framework.Releaser) {
		publishWithCRDs(w, "2.0.0", widgetCRDWith(w, "a"))
		publishWithCRDs(w, "3.0.0", widgetCRDWith(w, "a", "c"))
		publishWithCRDs(w, "4.0.0", widgetCRDWith(w, "a", "b", "c"))
		publishWithCRDs(w, "5.0.0", widgetCRDWith(w, "a", "b", "c", "d"))
		r.At.Namespace("$NS")
		r.At.Apply(widgetCRDWith(w, "a", "b"))
		r.At.Helm3("install", "web", "app", "--repo", w.Repo.URL, "--version", "2.0.0").Output()

		r.Declare("web", framework.ReleaseSpec{Version: "3.0.0", TakeOwnership: true})
		w.Eventually(r.Running("web", 2), w.Event(r.Kind, "web", "CRDSkipped", ".spec.b"), widgetHasField(r.At, "b", true))
		r.Declare("web", framework.ReleaseSpec{Version: "4.0.0"})
		w.Eventually(r.Running("web", 3), widgetHasField(r.At, "c", true))

		// Another release adds to it, and then neither may take that away.
		r.Declare("other", framework.ReleaseSpec{Version: "5.0.0"})
		w.Eventually(r.Running("other", 1), widgetHasField(r.At, "d", true))
		r.Declare("web", framework.ReleaseSpec{Version: "3.0.0"})
		r.Declare("other", framework.ReleaseSpec{Version: "2.0.0"})
		w.Eventually(r.Running("web", 4), r.Running("other", 2), w.Event(r.Kind, "other", "CRDSkipped"),
			widgetHasField(r.At, "b", true), widgetHasField(r.At, "d", true))
	})
}

func TestGoingBackKeepsAStoredCRDVersion(t *testing.T) {
	framework.Everywhere(t, func(w *framework.Workspace, r *framework.Releaser) {
		first := widgetCRDWith(w, "a")
		_, version, _ := strings.Cut(first, "  versions:\n")
		second := strings.Replace(first, "storage: true", "storage: false", 1) + strings.Replace(version, "name: v1", "name: v2", 1)
		templated := strings.NewReplacer("widget", "gadget", "Widget", "Gadget").Replace
		publishWithCRDs(w, "2.0.0", first)
		publishWithCRDs(w, "3.0.0", second)
		for n, version := range []string{"2.0.0", "3.0.0", "2.0.0"} {
			r.Declare("web", framework.ReleaseSpec{Version: version, Objects: []string{templated([]string{first, second}[n%2])}})
			w.Eventually(r.Running("web", n+1))
		}
		for _, name := range []string{widgetsCRD, templated(widgetsCRD)} {
			w.Eventually(w.Event(r.Kind, "web", "CRDVersionKept", name, "v2"), r.At.Field(crdKind, name, ".spec.versions[*].name", "v1 v2"),
				r.At.Field(crdKind, name, ".spec.versions[*].storage", "true false"))
		}
	})
}

func TestCRDThatWasLeftBehindIsAdopted(t *testing.T) {
	framework.Everywhere(t, func(w *framework.Workspace, r *framework.Releaser) {
		r.Declare("old", framework.ReleaseSpec{Objects: []string{widgetCRDWith(w, "a", "b")}})
		w.Eventually(r.Running("old", 1))
		survives := r.At.Survives(crdKind, widgetsCRD)
		r.Declare("new", framework.ReleaseSpec{Objects: []string{widgetCRDWith(w, "a")}})
		w.Eventually(r.Fails("new", "belongs to release $NS/old"))

		w.Delete(r.Kind, "old")
		w.Eventually(r.Gone("old"))
		r.Declare("new", framework.ReleaseSpec{Values: "again: true", Objects: []string{widgetCRDWith(w, "a")}})
		w.Eventually(r.Fails("new", "would lose", ".spec.b"), widgetHasField(r.At, "b", true))
		r.Declare("new", framework.ReleaseSpec{Objects: []string{widgetCRDWith(w, "a", "b", "c")}})
		w.Eventually(r.Running("new", 1), survives, widgetHasField(r.At, "c", true),
			r.At.Field(crdKind, widgetsCRD, `.metadata.annotations.drover\.io/left-by`, ""))
	})
}

func TestCRDsAnnotationOfAGitRepoAndInRender(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, remote := w.Cluster("one"), w.Git()
	remote.Push(framework.GitFiles{"app/a.yaml": framework.GitConfigMap("a", "1"), "app/fleet.yaml": inNS})
	w.GitRepo("repo", "paths: [app]")
	w.Patch("GitRepo", "repo", "metadata: {annotations: {drover.io/crds: skip}}")
	w.Eventually(w.Field("Bundle", "repo-app", `.metadata.annotations.drover\.io/crds`, "skip"))
	commit := remote.Push(withChart(framework.GitFiles{"app/crds/a.yaml": widgetCRDWith(w, "a")}, "app"))
	w.Eventually(w.Synced("repo", commit), one.Exists("ConfigMap", "repo-app"))
	w.Now(one.Absent(crdKind, widgetsCRD))

	publishWithCRDs(w, "2.0.0", widgetCRDWith(w, "a"))
	for policy, shown := range map[string]bool{"skip": false, "create": true} {
		render := w.Drover("render", "-f", "-")
		render.Stdin = w.Expand(`{apiVersion: helm.cattle.io/v1, kind: HelmChart, metadata: {name: web, annotations: {drover.io/crds: ` + policy + `}},
spec: {repo: $REPO, chart: app, version: 2.0.0}}`)
		if output := render.Output(); strings.Contains(output, crdKind) != shown {
			t.Errorf("with %s, render prints:\n%s", policy, output)
		}
	}
}
