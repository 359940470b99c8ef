//go:build node

package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-io/drover/e2e/framework"
)

// TestNode takes one installation, from the packaged charts and image, through its life on a node that runs containers.
func TestNode(t *testing.T) {
	n := startNodeCluster(t)
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"installs", n.installs},
		{"runs releases", func(t *testing.T) {
			t.Run("hooks", n.runsHooks)
			t.Run("copies", n.podsUseCopies)
			t.Run("failing pods", n.namesFailingPods)
			t.Run("agent", n.agentJoins)
		}},
		{"rotates a password", n.rotatesAPassword},
		{"upgrades", n.upgrades},
		{"loses its leader", n.losesItsLeader},
		{"is left", n.isLeft},
	} {
		if !t.Run(step.name, step.run) {
			return
		}
	}
}

const localWorkspace = "fleet-local"

// podYAML is a Deployment of one container, with more fields in the container and in the pod.
func podYAML(name, image, container, pod string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s}, spec: {selector: {matchLabels: {app: %[1]s}},
template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: main, image: %q, %s}], %s}}}}`, name, image, container, pod)
}

// deployTo applies a HelmOp whose release goes to a namespace of its own name, and returns that.
func deployTo(w *framework.Workspace, name, more string, objects ...string) framework.Client {
	w.T.Helper()
	w.HelmOp(name, fmt.Sprintf("defaultNamespace: %s\nhelm: {values: %s}\n%s", name, framework.ValuesWith(w, "", objects...), more))
	return w.In(name)
}

func (n *nodeCluster) installs(t *testing.T) {
	n.helm(t, systemNamespace, "", "install", "drover-crd", "@drover-crd", "--create-namespace")
	n.system(t).Patch("Namespace", systemNamespace, "metadata: {labels: {pod-security.kubernetes.io/enforce: restricted}}")
	n.helm(t, systemNamespace, fmt.Sprintf("{image: {repository: %s/drover}, crds: {install: false}, apiServerURL: %q, apiServerCA: %q}",
		n.public.Host, n.cluster.URL, n.cluster.CA()), "install", "drover", "@drover", "--wait")

	w := n.workspace(t, localWorkspace)
	web := deployTo(w, "web", "", podYAML("web", "$IMAGE", "", ""))
	w.Git().Push(framework.GitFiles{"fleet.yaml": "defaultNamespace: web", "kustomization.yaml": "resources: [a.yaml]", "a.yaml": framework.GitConfigMap("from-git", "1")})
	w.Set("GIT", n.expose(w.Expand("$GIT")))
	w.GitRepo("shop", "")
	w.HelmChart("chart", "targetNamespace: default")
	w.Eventually(w.Ready("HelmOp", "web"), web.Field("Deployment", "web", ".status.readyReplicas", "1"), w.Ready("HelmChart", "chart"),
		web.Data("ConfigMap", "from-git", "v", "1"), podsSay(n.system(t), "app.kubernetes.io/name=drover", "Starting Drover "+packagedVersion))
	w.Delete("GitRepo", "shop")
	w.Eventually(w.Absent("GitRepo", "shop"))
}

func (n *nodeCluster) runsHooks(t *testing.T) {
	t.Parallel()
	w := n.workspace(t, localWorkspace)
	hook := func(event, args string) string {
		return fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: %s, annotations: {helm.sh/hook: %[1]s}},
spec: {backoffLimit: 0, template: {spec: {restartPolicy: Never, containers: [{name: hook, image: $IMAGE, args: [%s]}]}}}}`, event, args)
	}
	at := deployTo(w, "hooks", "", hook("pre-install", "say, migrated"))
	w.Eventually(w.Ready("HelmOp", "hooks"), podsSay(at, "job-name=pre-install", "migrated"))

	deployTo(w, "hooks", "", hook("pre-upgrade", "fail, the migration broke"), configMapYAML("after-the-hook", "1"))
	w.Eventually(w.NotReady("HelmOp", "hooks", "hook", "pre-upgrade"), podsSay(at, "job-name=pre-upgrade", "the migration broke"),
		at.Revisions("hooks", "1:deployed 2:failed"), at.Absent("ConfigMap", "after-the-hook"))
}

func (n *nodeCluster) podsUseCopies(t *testing.T) {
	t.Parallel()
	w := n.workspace(t, localWorkspace)
	w.Apply(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: pull}, type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: %q}}",
		n.private.DockerConfig()))
	w.Secret("db", "password", "first-password")
	private := n.private.Host + "/workload:1"
	at := deployTo(w, "copies", copying("pull", "db"), podYAML("reader", private,
		"imagePullPolicy: Always, args: [follow, /db/password], volumeMounts: [{name: db, mountPath: /db}]",
		"imagePullSecrets: [{name: pull}], volumes: [{name: db, secret: {secretName: db}}]"))
	// Without the copy the same image cannot be had.
	deployTo(w, "no-login", "", podYAML("reader", private, "imagePullPolicy: Always", ""))
	w.Eventually(w.Ready("HelmOp", "copies"), podsSay(at, "app=reader", "first-password"), w.NotReady("HelmOp", "no-login", "Pull"))

	samePod := at.Survives("Pod", framework.List[corev1.Pod](at)[0].Name)
	w.Secret("db", "password", "second-password")
	w.Eventually(podsSay(at, "app=reader", "second-password"), samePod, at.Deployed("copies", 1))
	w.Delete("HelmOp", "no-login")
}

func (n *nodeCluster) namesFailingPods(t *testing.T) {
	t.Parallel()
	w := n.workspace(t, localWorkspace)
	deployTo(w, "crashing", "", podYAML("crashing", "$IMAGE", "args: [fail, crashed]", ""))
	deployTo(w, "no-image", "", podYAML("no-image", n.public.Host+"/absent:1", "", ""))
	w.Eventually(w.NotReady("HelmOp", "crashing", "crashing-", "CrashLoopBackOff", "main"))
	w.Eventually(w.NotReady("HelmOp", "no-image", "no-image-", "ImagePullBackOff", "main"))
	for _, name := range []string{"crashing", "no-image"} {
		deployTo(w, name, "", podYAML(name, "$IMAGE", "", ""))
		w.Eventually(w.Ready("HelmOp", name))
	}
}

// agentJoins runs the image from the archive, under the name that the chart has by default.
func (n *nodeCluster) agentJoins(t *testing.T) {
	t.Parallel()
	framework.NoError(t, n.node.Import(t.Context(), filepath.Join(n.dir, "drover_"+packagedVersion+"_image.tar")))
	w := n.workspace(t, "edge")
	n.helm(t, "drover-agent", framework.ToJSON(w.Token("edge", "")), "install", "drover-agent", "@drover-agent", "--create-namespace", "--wait", "--set=labels.env=edge")
	w.Secret("login", "password", "pulled")
	at := deployTo(w, "pulled", copying("login")+"targets: [{clusterSelector: {matchLabels: {env: edge}}}]", podYAML("pulled", "$IMAGE", "", ""))
	w.Eventually(w.Ready("HelmOp", "pulled"), at.Field("Deployment", "pulled", ".status.readyReplicas", "1"), at.Data("Secret", "login", "password", "pulled"))

	n.helm(t, "drover-agent", "", "upgrade", "drover-agent", "@drover-agent", "--reset-then-reuse-values", "--wait", "--set=debug=true")
	w.Secret("login", "password", "rotated")
	w.Eventually(at.Data("Secret", "login", "password", "rotated"), w.Ready("HelmOp", "pulled"), at.Deployed("pulled", 1))
	running := at.Survives("Deployment", "pulled")
	n.helm(t, "drover-agent", "", "uninstall", "drover-agent", "--wait")
	w.Now(running)
}

// leader returns the pod that holds the Lease of Fleet's API.
func (n *nodeCluster) leader(t *testing.T) string {
	holder := framework.Get[coordinationv1.Lease](n.system(t).In("kube-system"), "drover-fleet").Spec.HolderIdentity
	for _, pod := range framework.List[corev1.Pod](n.system(t)) {
		if holder != nil && strings.HasPrefix(*holder, pod.Name) && pod.DeletionTimestamp == nil {
			return pod.Name
		}
	}
	return ""
}

// survivesNewLeader has the leader replaced, and checks that the next one works and redeploys nothing.
func (n *nodeCluster) survivesNewLeader(t *testing.T, next string, replace func(leader string)) {
	w := n.workspace(t, localWorkspace)
	web, leader := w.In("web"), n.leader(t)
	samePod := web.Survives("Pod", framework.List[corev1.Pod](web)[0].Name)
	replace(leader)
	w.Eventually(func() error {
		now := n.leader(t)
		return framework.Expect(now != "" && now != leader, "the leader was %q, and is %q", leader, now)
	})
	at := deployTo(w, next, "")
	w.Eventually(w.Ready("HelmOp", next), at.Deployed(next, 1), w.Ready("HelmOp", "web"))
	w.Now(samePod, web.Deployed("web", 1), w.In("default").Deployed("chart", 1))
}

func (n *nodeCluster) upgrades(t *testing.T) {
	n.survivesNewLeader(t, "upgraded", func(string) {
		n.helm(t, systemNamespace, "", "upgrade", "drover-crd", "@drover-crd")
		n.helm(t, systemNamespace, "", "upgrade", "drover", "@drover", "--reset-then-reuse-values", "--wait", "--set=replicas=2,debug=true")
	})
}

func (n *nodeCluster) losesItsLeader(t *testing.T) {
	n.survivesNewLeader(t, "replaced", func(leader string) { n.system(t).Delete("Pod", leader) })
}

func (n *nodeCluster) isLeft(t *testing.T) {
	w := n.workspace(t, localWorkspace)
	web := w.In("web")
	samePod := web.Survives("Pod", framework.List[corev1.Pod](web)[0].Name)
	framework.FollowManual(w.Client, n.binary(), framework.ManualCommands(t, "guides/production.md", "Remove Drover")...)
	w.Delete("HelmOp", "web")
	w.Delete("HelmChart", "chart")
	w.Eventually(w.Absent("HelmOp", "web"), w.Absent("HelmChart", "chart"), holdsOnly(n.system(t), "Pod", "", nil))
	w.Now(samePod, web.Deployed("web", 1), w.In("default").Deployed("chart", 1))
}
