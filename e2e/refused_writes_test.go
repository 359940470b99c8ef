package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

// refuseWrites has the management cluster refuse writes to resources, such as "helmops/status", of a namespace.
// Of a core resource it refuses the deletion, and quotes the data if that is a Secret.
func refuseWrites(w *framework.Workspace, namespace string, resources ...string) (allow func()) {
	w.T.Helper()
	name := fmt.Sprintf("%s-%d", w.NS, framework.NextNumber())
	w.Apply(fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %s}}
    resourceRules:
      - {apiGroups: [fleet.cattle.io, helm.cattle.io], apiVersions: ["*"], resources: %s, operations: [CREATE, UPDATE]}
      - {apiGroups: [""], apiVersions: [v1], resources: %[3]s, operations: [DELETE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [podtemplates], operations: [CREATE]}
  validations:
    # Each policy refuses only its own probes, so that one which is in force cannot stand in for another.
    - expression: "request.kind.kind == 'PodTemplate' && !request.name.startsWith('%[1]s-')"
      message: closed for the audit
      messageExpression: "'closed for the audit' + (request.kind.kind == 'Secret' ? ': ' + oldObject.data.map(k, oldObject.data[k]).join(' ') : '')"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}`, name, namespace, framework.ToJSON(resources)))
	w.Eventually(func() error {
		err := w.In(namespace).TryApply(fmt.Sprintf(
			"{apiVersion: v1, kind: PodTemplate, metadata: {name: %s-%d}, template: {spec: {containers: [{name: a, image: a}]}}}", name, framework.NextNumber()))
		return framework.Expect(err != nil && strings.Contains(err.Error(), name), "the policy is not in force yet: %v", err)
	})
	return func() { w.Delete("ValidatingAdmissionPolicyBinding", name) }
}

// reportsRefusal checks that a process has warned of a refused write in a namespace, and has counted it.
func reportsRefusal(w *framework.Workspace, daemon *sandbox.Daemon, kind, namespace string) framework.Check {
	warning := regexp.MustCompile(`level=warning.*refused to .* ` + kind + ` ` + namespace + `/.*closed for the audit`)
	counted := regexp.MustCompile(`drover_management_writes_refused_total\{kind="` + kind + `"\} [1-9]`)
	return func() error {
		page, err := daemon.Fetch(w.T.Context(), "/metrics")
		if err != nil {
			return err
		}
		warned := warning.MatchString(daemon.Log())
		return framework.Expect(warned && counted.MatchString(page), "the refusal of a %s: logged %t, counted %t", kind, warned, counted.MatchString(page))
	}
}

func TestRefusedStatusIsReported(t *testing.T) {
	w := framework.NewWorkspace(t)
	one := w.Cluster("one")
	w.Git().Push(framework.GitFiles{"fleet.yaml": inNS, "a.yaml": framework.GitConfigMap("a", "1")})
	allow := refuseWrites(w, w.NS, "helmops/status", "gitrepos/status", "helmcharts/status")
	w.HelmOp("web", "")
	w.GitRepo("shop", "")
	w.HelmChart("chart", "")
	objects := map[string]string{"HelmOp": "web", "GitRepo": "shop", "HelmChart": "chart"}
	for kind, name := range objects {
		w.Eventually(reportsRefusal(w, w.Server.Daemon, kind, w.NS), w.Event(kind, name, "Warning WriteRefused", "status", "closed for the audit"))
	}
	allow()
	for kind, name := range objects {
		w.Eventually(w.Ready(kind, name))
	}

	allow = refuseWrites(w, one.ClusterNS, "namespaces")
	w.Delete(framework.FleetCluster, "one")
	w.Eventually(w.NotReady(framework.FleetCluster, "one", "deleting the cluster namespace", "closed for the audit"),
		w.Event(framework.FleetCluster, "one", "Warning", "deleting the cluster namespace"))
	allow()
	w.Eventually(w.Absent(framework.FleetCluster, "one"))
}

func TestRefusedPruneOfAHistoryIsReported(t *testing.T) {
	w := framework.NewWorkspace(t)
	w.Git().Push(framework.GitFiles{"fleet.yaml": inNS, "a.yaml": framework.GitConfigMap("a", "1")})
	w.HelmOp("web", "")
	w.GitRepo("shop", "")
	w.Apply("{apiVersion: fleet.cattle.io/v1alpha1, kind: Bundle, metadata: {name: plain}, spec: {resources: [{name: a.yaml, content: ''}]}}")
	objects := map[string]string{"HelmOp": "web", "GitRepo": "shop", "Bundle": "plain"}
	for kind, name := range objects {
		w.Eventually(w.Field(kind, name, ".status.history[0].number", "1"))
	}

	allow := refuseWrites(w, w.NS, "secrets")
	const cause = "closed for the audit: [redacted]"
	for kind, name := range objects {
		w.Delete(kind, name)
		w.Eventually(w.NotReady(kind, name, "deleting Secret", cause), w.Condition(kind, name, "Removing", "True", cause),
			w.Event(kind, name, "Warning Removing", cause))
	}
	allow()
	for kind, name := range objects {
		w.Eventually(w.Absent(kind, name))
	}
}

func TestRefusedDeploymentIsReported(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		one := w.Cluster("one")
		allow := refuseWrites(w, one.ClusterNS, "bundledeployments")
		w.HelmOp("web", "")
		w.Eventually(reportsRefusal(w, w.Server.Daemon, "BundleDeployment", one.ClusterNS), w.NotReady("HelmOp", "web", "closed for the audit"))

		allowStatus := refuseWrites(w, one.ClusterNS, "bundledeployments/status")
		allow()
		if one.Agent == nil {
			w.Eventually(w.Event("HelmOp", "web", "Warning WriteRefused", "status of BundleDeployment", "closed for the audit"))
		} else {
			// An agent may write no Events, so it tells the server through its Cluster.
			w.Eventually(reportsRefusal(w, one.Agent.Daemon, "BundleDeployment", one.ClusterNS),
				w.Reports(framework.FleetCluster, "one", "closed for the audit"), w.Event(framework.FleetCluster, "one", "Warning", "closed for the audit"))
		}
		allowStatus()
		w.Eventually(w.Ready("HelmOp", "web"), one.Deployed("web", 1), w.Silent(framework.FleetCluster, "one", "closed for the audit"))
	})
}
