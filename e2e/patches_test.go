package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// declareWith applies a release of chart "app" with the given objects. fields and helm are the entries, in flow
// style, that both APIs have in their spec and under its helm.
func declareWith(r *framework.Releaser, name, fields, helm, values string, objects ...string) {
	w := r.Workspace
	w.T.Helper()
	values = "values: " + framework.ValuesWith(w, values, objects...)
	if r.Kind == "HelmOp" {
		w.HelmOp(name, fmt.Sprintf("{helm: {%s, %s}, %s}", values, helm, fields))
	} else {
		w.HelmChart(name, fmt.Sprintf("{%s, helm: {%s}, %s}", values, helm, fields))
	}
}

const objectsToPatch = `apiVersion: apps/v1
kind: Deployment
metadata: {name: web, labels: {tier: front, old: "yes"}, annotations: {team: shop}}
spec:
  replicas: 1
  template:
    spec:
      containers:
        - {name: app, image: app, env: [{name: A, value: "1"}, {name: B, value: "on"}], ports: [{containerPort: 80}]}
        - {name: sidecar, image: sidecar}
      volumes: [{name: settings, configMap: {name: settings}}]
---
apiVersion: v1
kind: Service
metadata: {name: web, labels: {tier: front}}
spec:
  ports:
    - port: 80
      targetPort: http
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {big: "9007199254740993", text: "a\nb\n"}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: unwanted}}
---
{apiVersion: example.com/v1, kind: Widget, metadata: {name: w, namespace: other}, spec: {list: [{name: a}], keep: 1.5}}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: migrate, annotations: {helm.sh/hook: pre-upgrade}}, spec: {}}
`

const patchesOfEachForm = `
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web, labels: {old: null}}
      spec:
        replicas: 3
        template:
          spec:
            containers:
              - {name: app, env: [{name: B, value: "no"}, {name: C, value: "08"}]}
              - {name: sidecar, $patch: delete}
      ---
      {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80, targetPort: 8080}]}}
  - target: {labelSelector: tier=front}
    patch: "{kind: Any, metadata: {name: any, annotations: {seen: 'true'}}}"
  - target: {annotationSelector: "seen=true,team in (shop)"}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args, value: [--fast]}
      - {op: copy, from: /metadata/labels, path: /spec/template/labels}
      - {op: remove, path: /spec/template/spec/containers/0/ports/0}
  - target: {group: "example\\..*", version: v1, namespace: other}
    patch: "{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}, spec: {list: [{name: b}]}}"
  - target: {kind: ConfigMap, name: "un.*"}
    patch: "{$patch: delete, kind: ConfigMap, metadata: {name: any}}"
  - target: {kind: Job}
    patch: '[{"op": "add", "path": "/metadata/annotations/helm.sh~1hook-weight", "value": "5"}]'
  - target: {name: settings}
    patch: '[{"op": "replace", "path": "/metadata/name", "value": "renamed"}]'
  - target: {name: we}
    patch: '[{"op": "remove", "path": "/spec"}]'
`

func TestPatchesAgreeWithKustomize(t *testing.T) {
	w, dir := framework.NewWorkspace(t), t.TempDir()
	w.Repo.Publish(sandbox.Chart{Name: "theirs", Version: "1.0.0", Files: map[string]string{"templates/all.yaml": objectsToPatch}})
	framework.NoError(t, framework.GitFiles{
		"all.yaml":           objectsToPatch,
		"kustomization.yaml": "resources: [all.yaml]\npatches:" + patchesOfEachForm,
		"op.yaml": helmOpFile("web", w.Expand("\n  helm: {repo: $REPO, chart: theirs, version: 1.0.0}\n  patches:")+
			patchesOfEachForm),
		"bad.yaml": helmOpFile("web", `
  helm: {repo: "https://charts.example.com", chart: theirs}
  patches: [{patch: "a: ["}]
  targets:
    - clusterSelector: {}
      readiness: [{apiVersion: v1, kind: Pod, ready: status.up}]`),
	}.Write(dir))
	byName := func(stream string) map[string]string {
		objects := map[string]string{}
		for document := range strings.SplitSeq(strings.TrimPrefix(stream, "---\n"), "\n---\n") {
			var object unstructured.Unstructured
			framework.NoError(t, yaml.Unmarshal([]byte(document+"\n"), &object))
			text, err := json.MarshalIndent(object.Object, "", " ")
			framework.NoError(t, err)
			objects[object.GetKind()+" "+object.GetName()] = string(text)
		}
		return objects
	}
	ours := framework.DroverCommand(t, "render", "-f", filepath.Join(dir, "op.yaml")).Run()
	if ours.Code != 0 || !strings.Contains(ours.Stderr, "patches[7] (name we) matches no object") {
		t.Fatalf("render: %+v", ours)
	}
	theirs := byName(w.Kubectl("kustomize", dir).Output())
	if diff := cmp.Diff(theirs, byName(ours.Stdout)); diff != "" || theirs["ConfigMap renamed"] == "" {
		t.Errorf("kustomize has %d objects, and drover render differs: %s", len(theirs), diff)
	}

	checked := framework.DroverCommand(t, "check", "-f", filepath.Join(dir, "bad.yaml")).Run()
	if checked.Code == 0 || !w.Mentions(checked.Stdout, []string{
		"bad.yaml:6: spec.patches[0]: the patch does not parse", "bad.yaml:9: spec.targets[0].readiness[0]: ready does not compile",
	}) {
		t.Errorf("check: %+v", checked)
	}
}

func TestPatchesAreDeployed(t *testing.T) {
	framework.Everywhere(t, func(w *framework.Workspace, r *framework.Releaser) {
		setKey := func(name, value string) string {
			return fmt.Sprintf(`{target: {name: %q}, patch: "[{op: replace, path: /data/key, value: %s}]"}`, name, value)
		}
		declare := func(patches ...string) {
			declareWith(r, "web", "patches: ["+strings.Join(patches, ", ")+"]", "", "", configMapYAML("plain", "chart"),
				asHook(configMapYAML("hook", "chart"), "helm.sh/hook: 'pre-install,pre-upgrade'"))
		}
		declare(setKey("plain|hook", "first"), setKey("missing", "first"))
		w.Eventually(r.Running("web", 1), r.At.Data("ConfigMap", "plain", "key", "first"), r.At.Data("ConfigMap", "hook", "key", "first"),
			w.Condition(r.Kind, "web", "Unsupported", "True", "patches[1] (name missing) matches no object"),
			w.Event(r.Kind, "web", "matches no object"))

		declare(setKey("plain", "second"))
		patched := framework.AllOf(r.At.Deployed("web", 2), r.At.Data("ConfigMap", "plain", "key", "second"))
		w.Eventually(w.Ready(r.Kind, "web"), patched, w.Silent(r.Kind, "web", "matches no object"))

		declare(`{patch: "a: ["}`)
		w.Eventually(r.Fails("web", "patches[0]: the patch does not parse"))
		declare(`{target: {name: web}, patch: "[{op: remove, path: /data/key}]"}`)
		w.Eventually(r.Fails("web", "patches[0] (name web) does not apply to ConfigMap web", "nonexistent key"))
		w.Now(patched)

		w.Patch(r.Kind, "web", "spec: {patches: null}")
		w.Eventually(r.Running("web", 3), r.At.Data("ConfigMap", "plain", "key", "chart"))
	})
}

func TestPatchesFromGitKeepSecretDataInSecrets(t *testing.T) {
	framework.InEachPlacement(t, func(t *testing.T, w *framework.Workspace) {
		one, git := w.Cluster("one"), w.Git()
		files := func(password string) framework.GitFiles {
			return framework.GitFiles{
				"secret.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {user: shop}}",
				"fleet.yaml": inNS + `
patches:
  - patch: "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: top-s3cret, other: top-s3cret}}"
targetCustomizations:
  - clusterName: one
    patches: [{target: {kind: Secret}, patch: "[{op: replace, path: /stringData/password, value: ` + password + `}]"}]`,
			}
		}
		commit := git.Push(files("own-s3cret"))
		w.GitRepo("app", "")
		w.Eventually(w.Synced("app", commit), one.Data("Secret", "db", "user", "shop", "password", "own-s3cret", "other", "top-s3cret"))

		dir := t.TempDir()
		framework.NoError(t, w.ExpandFiles(files("new-s3cret")).Write(dir))
		diff := w.Drover("diff", "-n", "$NS", "--name", "app", dir).Run()
		explained := w.Drover("explain", "-n", "$NS", "gitrepo/app").Output()
		if !strings.Contains(diff.Stdout, "Secret "+w.NS+"/db") || !strings.Contains(explained, "patches[1] (kind Secret)") {
			t.Errorf("diff or explain lacks the patch: %+v\n%s", diff, explained)
		}
		commit = git.Push(files("new-s3cret"))
		w.Eventually(w.Synced("app", commit), one.Data("Secret", "db", "user", "shop", "password", "new-s3cret", "other", "top-s3cret"))

		shown := diff.Stdout + diff.Stderr + explained + strings.Join(w.Log(), "\n") +
			w.Kubectl("get", "gitrepos,bundles,events", "-o", "json").Output() +
			framework.ToJSON(framework.List[fleet.BundleDeployment](w.In(one.ClusterNS)))
		for _, secret := range []string{"s3cret", base64.StdEncoding.EncodeToString([]byte("new-s3cret"))} {
			if at := strings.Index(shown, secret); at >= 0 {
				t.Errorf("Secret data is shown in: %s", shown[max(at-200, 0):at+len(secret)])
			}
		}
	})
}

func TestPatchesWaitForAnAgentThatAppliesThem(t *testing.T) {
	w := framework.NewWorkspace(t)
	w.Apply("{apiVersion: fleet.cattle.io/v1alpha1, kind: Cluster, metadata: {name: edge}, spec: {clientID: edge}}")
	w.HelmOp("web", `{patches: [{patch: "[]", target: {}}], helm: {test: true}}`)
	w.Eventually(w.NotReady("HelmOp", "web", "agent to report"))
	inbox := w.In(framework.Get[fleet.Cluster](w, "edge").Status.Namespace)
	w.Patch(framework.FleetCluster, "edge", "status: {agent: {version: earlier, format: 2}}", "status")
	w.Eventually(w.NotReady("HelmOp", "web", "too old for patches and helm.test"))
	w.Now(inbox.Absent("BundleDeployment", "web"))
	w.Patch(framework.FleetCluster, "edge", "status: {agent: {format: 3}}", "status")
	w.Eventually(framework.Matches(inbox, "web", func(bd *fleet.BundleDeployment) error {
		// The first release's agent reads no version, and refuses ociContents.
		refused := strings.HasPrefix(bd.Spec.DeploymentID, ":v3:") && bd.Spec.OCIContents
		return framework.Expect(refused, "an old agent accepts %s", framework.ToJSON(bd.Spec))
	}))
}

// The server is its own, since the test changes a CRD and restarts it.
func TestPatchesAndTestsOutlastTheCRDAndTheServer(t *testing.T) {
	t.Parallel()
	w := framework.NewInstallation(t, framework.NewCluster(t), "--controllers=helmchart", "--job-cluster-role=charts").Workspace(t)
	w.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: charts},
rules: [{apiGroups: ["", batch], resources: [secrets, configmaps, pods, jobs], verbs: ["*"]}]}`)
	r := framework.ViaHelmChart(w)
	const patches = `patches: [{target: {name: web}, patch: "[{op: replace, path: /data, value: {%s: patched}}]"}]`
	w.HelmChart("web", fmt.Sprintf(patches, "chart"))
	w.HelmChart("packaged", "")
	w.HelmChart("ruled", `{helm: {test: false}, readiness: [{apiVersion: v1, kind: ConfigMap, ready: "true"}]}`)
	w.Apply(`{apiVersion: helm.cattle.io/v1, kind: HelmChartConfig, metadata: {name: packaged}, spec: {` +
		strings.Replace(fmt.Sprintf(patches, "config"), "web", "packaged", 1) + "}}")
	declareWith(r, "failed", "", "test: true", "", hookYAML("fails", "test", sandbox.Failed))
	declareWith(r, "slow", "", "test: true", "", hookYAML("a-done", "test", sandbox.Ready), hookYAML("b-slow", "test", sandbox.Unready))
	patched := framework.AllOf(w.Data("ConfigMap", "web", "chart", "patched"), w.Data("ConfigMap", "packaged", "config", "patched"))
	w.Eventually(r.Running("web", 1), w.Ready("HelmChart", "packaged"), patched, r.Fails("failed", "tests failed"), w.Exists("Job", "b-slow"))
	sameJobs := framework.AllOf(w.Survives("Job", "fails"), w.Survives("Job", "a-done"), w.Survives("Job", "b-slow"))

	// These are the CRDs as helm-controller has them, as far as these fields go.
	for _, resource := range []string{"helmcharts", "helmchartconfigs"} {
		w.Kubectl("patch", "crd", resource+".helm.cattle.io", "--type=json",
			`--patch=[{"op": "remove", "path": "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/patches"}]`).Output()
	}
	w.Kubectl("patch", "crd", "helmcharts.helm.cattle.io", "--type=json",
		`--patch=[{"op": "remove", "path": "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/readiness"}]`).Output()
	w.Eventually(w.Field("HelmChart", "ruled", ".spec.readiness", ""))
	w.Patch("HelmChart", "ruled", "spec: {values: {edited: true}}")
	w.Eventually(w.Reports("HelmChart", "ruled", "spec.readiness is gone"), w.Silent("HelmChart", "ruled", "helm.test"),
		w.Field("HelmChart", "web", ".spec.patches", ""), w.Field("HelmChartConfig", "packaged", ".spec.patches", ""))
	w.Patch("HelmChart", "web", "spec: {values: {edited: true}}")
	w.Eventually(w.NotReady("HelmChart", "web", "spec.patches is gone from the HelmChart,"), w.Event("HelmChart", "web", "PatchesDropped"))

	// The next start brings the CRDs back, and not the fields that a write has dropped meanwhile.
	w.KillServer()
	w.Patch("HelmChartConfig", "packaged", "spec: {values: {edited: true}}")
	w.StartServer()
	w.Eventually(w.NotReady("HelmChart", "packaged", "spec.patches is gone from the HelmChartConfig"))
	w.API.SetWorkloads(w.NS, "b-slow", sandbox.Ready)
	w.Eventually(r.Running("slow", 1))
	w.Consistently(patched, sameJobs, w.NotReady("HelmChart", "web", "spec.patches is gone"), r.Fails("failed", "tests failed"))

	w.Patch("HelmChart", "web", "spec: {"+fmt.Sprintf(patches, "again")+"}")
	w.Patch("HelmChartConfig", "packaged", "spec: {patches: []}")
	w.Eventually(r.Running("web", 2), w.Data("ConfigMap", "web", "again", "patched"),
		w.Ready("HelmChart", "packaged"), w.Field("ConfigMap", "packaged", ".data.version", "1.0.0"))
}
