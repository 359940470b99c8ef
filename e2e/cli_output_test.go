package e2e

import (
	"bufio"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/gitserver"
	"github.com/drover-io/drover/e2e/sandbox"
)

var storefront = sandbox.Chart{Name: "storefront", Version: "1.0.0", Files: map[string]string{
	"values.yaml": "replicas: 1\nlog: {level: info}\ndb: {host: localhost, password: ''}\ncache: true\n",
	"templates/settings.yaml": `apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data:
  replicas: {{ .Values.replicas | quote }}
  level: {{ .Values.log.level }}
  database: host={{ .Values.db.host }} password={{ .Values.db.password }}
`,
	"templates/cache.yaml": "{{ if .Values.cache }}{apiVersion: v1, kind: ConfigMap, metadata: {name: cache}}{{ end }}",
}}

const storefrontOp = `
apiVersion: fleet.cattle.io/v1alpha1
kind: HelmOp
metadata: {name: web}
spec:
  defaultNamespace: $NS
  helm:
    repo: $REPO
    chart: storefront
    version: 1.0.0
    values: {replicas: 2, db: {host: "db.${ .ClusterName }"}}
    valuesFrom: [{secretKeyRef: {name: db}}]
  downstreamResources: [{kind: Secret, name: db}]
  targets:
    - {name: dev, clusterSelector: {matchLabels: {env: dev}}, helm: {values: {log: {level: debug}}}}
    - {name: prod, clusterSelector: {matchLabels: {env: prod}}, helm: {values: {replicas: 5}}}
`

func TestCommandsPrintTheirGoldenOutput(t *testing.T) {
	w := framework.NewWorkspace(t)
	dev, prod := w.Cluster("dev-1", "env=dev"), w.Cluster("prod-1", "env=prod")
	w.Repo.Publish(storefront)
	w.Secret("db", "values.yaml", "db: {password: correct-horse}")
	w.Apply(storefrontOp)
	w.HelmOp("jobs", "{downstreamResources: [{kind: Secret, name: db}], targets: [{clusterName: prod-1}]}")
	w.HelmOp("mail", "downstreamResources: [{kind: Secret, name: smtp}]")
	w.HelmChart("ingress", "{}")
	w.Eventually(w.Ready("HelmOp", "web"), w.Ready("HelmOp", "jobs"), w.Ready("HelmChart", "ingress"), w.Field("HelmOp", "mail", ".status.summary.errApplied", "2"))
	// The deployers report the missing source some seconds after the server, and less exactly.
	w.Eventually(w.Reports("BundleDeployment", dev.ClusterNS+"/mail", "smtp"), w.Reports("BundleDeployment", prod.ClusterNS+"/mail", "smtp"))
	w.Barrier()
	c := framework.NewTerminal(w)

	c.Golden("status", c.Run(0, "", "status"))
	c.Golden("status-tree", c.Run(0, "", "status", "web"))
	c.Golden("status-tree-failing", c.Run(0, "", "status", "helmop/mail"))
	c.Golden("status-json", c.Run(0, "", "status", "jobs", "-o", "json"))
	c.Golden("render", c.Run(0, storefrontOp, "render", "-f", "-", "--cluster", "prod-1"))
	offline := framework.DroverCommand(t, "render", "-f", "-", "--cluster-label", "env=dev")
	offline.Stdin = w.Expand(storefrontOp)
	c.Golden("render-offline", offline.Run())
	c.Golden("explain", c.Run(0, "", "explain", "helmop/web", "--cluster", "prod-1"))
	c.Golden("explain-waiting", c.Run(0, "", "explain", "helmop", "mail"))
	c.Golden("explain-yaml", c.Run(0, "", "explain", "jobs", "-o", "yaml"))
	c.Golden("diff-none", c.Run(0, storefrontOp, "diff", "-f", "-"))
	edited := strings.NewReplacer("{env: dev}", "{env: test}", "replicas: 5", "replicas: 6, cache: false").Replace(storefrontOp)
	c.Golden("diff", c.Run(1, edited, "diff", "-f", "-"))
	c.Golden("diff-delete", c.Run(1, storefrontOp, "diff", "--delete", "--brief", "-f", "-"))

	c.Run(1, "", "status", "wbe").MustSay(t, `did you mean "web"?`)
	c.Run(1, "", "explain", "helmop/web", "--cluster", "prod1").MustSay(t, `did you mean "prod-1"?`)
	if offered := w.Drover("__complete", "explain", "-n", "$NS", "helmop/w").Output(); !strings.HasPrefix(offered, "helmop/web\n:") {
		t.Errorf("the shell is offered %q", offered)
	}
}

func TestCommandsPrintNoSecret(t *testing.T) {
	const old, fresh = "marker-0ld-5ecret", "marker-n3w-5ecret"
	w := framework.NewWorkspace(t)
	w.Cluster("one")
	w.Repo.Publish(sandbox.App("app", "1.1.0").With("templates/uses.yaml", `
{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Release.Name }}-uses}, data: {
  a: {{ .Values.token | b64enc | quote }}, b: {{ .Values.token | sha256sum | quote }}, c: {{ .Values.token | upper | quote }} }}
{{ if .Values.fail }}{{ fail (printf "%s, or %s" .Values.token (upper .Values.token)) }}{{ end }}
---
{apiVersion: v1, kind: Secret, metadata: {name: {{ .Release.Name }}-uses}, stringData: {token: {{ .Values.token | quote }} }}`))
	secret := "apiVersion: v1\nkind: Secret\nmetadata: {name: token}\nstringData: {values.yaml: 'token: %s'}\n---\n"
	op := helmOpFile("op", "{defaultNamespace: $NS, helm: {repo: $REPO, chart: app, values: {fail: false}, valuesFrom: [{secretKeyRef: {name: token}}]}, downstreamResources: [{kind: Secret, name: token}], targets: [{clusterName: one}]}")
	chart := "apiVersion: helm.cattle.io/v1\nkind: HelmChart\nmetadata: {name: chart}\nspec: {repo: $REPO, chart: app, values: {fail: false}, valuesSecrets: [{name: token, keys: [values.yaml]}]}\n"
	both := op + "---\n" + chart
	w.Apply(fmt.Sprintf(secret, old) + both)
	w.Eventually(w.Ready("HelmOp", "op"), w.Ready("HelmChart", "chart"))

	var traces []string
	for _, value := range []string{old, fresh} {
		traces = append(traces, value, strings.ToUpper(value), fmt.Sprintf("%x", sha256.Sum256([]byte(value))),
			base64.RawStdEncoding.EncodeToString([]byte(value)), base64.RawStdEncoding.EncodeToString([]byte("token: "+value)))
	}
	c := framework.NewTerminal(w)
	for _, use := range []struct {
		code             int
		stdin, args, say string
	}{
		{0, both, "render -f - --cluster one", "(hidden)"},
		{1, fmt.Sprintf(secret, fresh), "diff -f -", "(hidden, changed)"},
		{1, both, "diff --delete -f -", "prune"},
		{2, strings.ReplaceAll(both, "fail: false", "fail: true"), "diff -f -", "or (hidden)"},
		{2, fmt.Sprintf(secret, "["+fresh), "diff -f -", "invalid YAML"},
		{0, "", "explain helmop/op", "Secret token"},
		{0, "", "explain helmchart/chart", "Secret token"},
		{0, "", "status op", "token"},
	} {
		for _, format := range []string{"", " -o json"} {
			result := c.Run(use.code, use.stdin, strings.Fields(use.args+format)...)
			result.MustSay(t, use.say)
			result.MustNotSay(t, traces...)
		}
	}
}

func TestStatusWaitsForTheCurrentGeneration(t *testing.T) {
	w := framework.NewWorkspace(t)
	one := w.Cluster("one")
	c := framework.NewTerminal(w)
	c.Run(1, "", "status", "--wait").MustSay(t, "nothing to wait for")
	w.HelmOp("web", "{}")
	c.Run(0, "", "status", "web", "--wait", "--timeout", "1m")
	w.Now(one.Deployed("web", 1))

	// The generation before was Ready.
	w.HelmOp("web", "helm: {values: {workload: unready}}")
	c.Run(1, "", "status", "web", "--wait", "--timeout", "1s").MustSay(t, "timed out after 1s", "HelmOp "+w.NS+"/web")

	watch := exec.CommandContext(t.Context(), framework.Binary(t), "status", "web", "--watch", "--wait", "--timeout", "1m", "-n", w.NS, "--kubeconfig", c.Kubeconfig)
	stdout, err := watch.StdoutPipe()
	framework.NoError(t, err)
	framework.NoError(t, watch.Start())
	var headings []string
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if strings.HasPrefix(lines.Text(), "HelmOp") {
			if headings = append(headings, lines.Text()); len(headings) == 1 {
				w.HelmOp("web", "helm: {values: {workload: ready}}")
			}
		}
	}
	if err := watch.Wait(); err != nil || !strings.Contains(headings[0], "0/1") || !strings.Contains(headings[len(headings)-1], "Ready, 1/1") {
		t.Errorf("the watch showed %q, and ended with %v", headings, err)
	}
}

func TestExplainSaysWhatADeploymentWaitsFor(t *testing.T) {
	w := framework.NewWorkspace(t)
	w.Cluster("one")
	w.HelmOp("paused", "paused: true")
	w.HelmOp("second", "dependsOn: [{name: paused}, {name: absent}]")
	w.Eventually(w.NotReady("HelmOp", "paused"), w.NotReady("HelmOp", "second", "paused"))
	c := framework.NewTerminal(w)
	c.Run(0, "", "explain", "helmop/paused").MustSay(t, "spec.paused to be turned off")
	c.Run(0, "", "explain", "helmop/second").MustSay(t, "its dependency paused, which is", "its dependency absent, which is not deployed")
}

func TestCheckReportsOnAnInstallation(t *testing.T) {
	t.Parallel()
	w := framework.NewInstallation(t, framework.NewCluster(t)).Workspace(t)
	w.StopServer()
	w.Repo.Inject(sandbox.Fault{Path: "/gone/", Status: 404})
	w.Apply(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: imagescans.fleet.cattle.io}
spec:
  group: fleet.cattle.io
  scope: Namespaced
  names: {kind: ImageScan, plural: imagescans}
  versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
---
{apiVersion: fleet.cattle.io/v1alpha1, kind: Cluster, metadata: {name: edge}, spec: {clientID: a}}
---
{apiVersion: fleet.cattle.io/v1alpha1, kind: Schedule, metadata: {name: nights}, spec: {schedule: "0 0 1 * * *"}}
---
apiVersion: fleet.cattle.io/v1alpha1
kind: BundleDeployment
metadata:
  name: web
  labels: {fleet.cattle.io/bundle-name: web, fleet.cattle.io/bundle-namespace: $NS, fleet.cattle.io/cluster: edge, fleet.cattle.io/cluster-namespace: $NS}
spec: {deploymentID: ":abc"}
---
apiVersion: fleet.cattle.io/v1alpha1
kind: Bundle
metadata: {name: web, labels: {fleet.cattle.io/fleet-helm-name: web}}
spec: {helmOpOptions: {}, helm: {repo: $REPO, chart: app, version: 1.0.0}, targets: [{name: all, clusterSelector: {}}]}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: fleet-controller-leader-election-shard}
spec: {holderIdentity: fleet-controller-0, leaseDurationSeconds: 3600, renewTime: "` + time.Now().UTC().Format("2006-01-02T15:04:05.000000Z") + `"}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: fleet-agent}
spec: {holderIdentity: stopped, leaseDurationSeconds: 30, renewTime: "2020-01-01T00:00:00.000000Z"}`)
	w.Eventually(func() error {
		return w.TryApply("{apiVersion: fleet.cattle.io/v1alpha1, kind: ImageScan, metadata: {name: tags}}")
	})
	w.HelmOp("web", "targets: [{name: all, clusterSelector: {}, deleteCRDResources: true}]")
	w.HelmOp("lost", "{helm: {repo: $REPO/gone}, targets: [{clusterName: none}]}")
	w.HelmChart("ingress", "jobImage: example.com/klipper-helm")
	c := framework.NewTerminal(w)
	c.Golden("check-live", c.Run(1, "", "check"))

	repo := gitserver.New(t).Repo("apps")
	repo.Commit(gitserver.Files{"web/fleet.yaml": w.Expand("helm: {repo: $REPO/gone, chart: app}")})
	w.Apply("apiVersion: fleet.cattle.io/v1alpha1\nkind: GitRepo\nmetadata: {name: apps}\nspec: {repo: " + repo.URL + "}\n")
	w.Patch("GitRepo", "apps", "metadata: {labels: {fleet.cattle.io/shard-ref: east}}")
	w.Patch("Cluster", "edge", "metadata: {labels: {fleet.cattle.io/cluster-management: other}}")
	second := c.Run(1, "", "check")
	second.MustSay(t, "apps: the label fleet.cattle.io/shard-ref has no effect", "edge: the label fleet.cattle.io/cluster-management has no effect")
	_, unreachable, _ := strings.Cut(second.Stdout, "cannot be reached from here")
	if !regexp.MustCompile(`GitRepo \S+/apps: .*/gone`).MatchString(unreachable) {
		t.Errorf("the GitRepo's chart is not among the unreachable:%s", unreachable)
	}
}
