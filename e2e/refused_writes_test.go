package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/drover-io/drover/e2e/sandbox"
)

// refuseWrites has the management cluster refuse writes to resources, such as "helmops/status", of a namespace.
func refuseWrites(w *workspace, namespace string, resources ...string) (allow func()) {
	w.t.Helper()
	name := fmt.Sprintf("%s-%d", w.NS, workspaceCount.Add(1))
	w.Apply(fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %s}}
    resourceRules:
      - {apiGroups: [fleet.cattle.io, helm.cattle.io], apiVersions: ["*"], resources: %s, operations: [CREATE, UPDATE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [podtemplates], operations: [CREATE]}
  validations:
    # Each policy refuses only its own probes, so that one which is in force cannot stand in for another.
    - {expression: "request.kind.kind == 'PodTemplate' && !request.name.startsWith('%[1]s-')", message: closed for the audit}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}`, name, namespace, toJSON(resources)))
	w.Eventually(func() error {
		err := w.In(namespace).TryApply(fmt.Sprintf(
			"{apiVersion: v1, kind: PodTemplate, metadata: {name: %s-%d}, template: {spec: {containers: [{name: a, image: a}]}}}", name, workspaceCount.Add(1)))
		return expect(err != nil && strings.Contains(err.Error(), name), "the policy is not in force yet: %v", err)
	})
	return func() { w.Delete("ValidatingAdmissionPolicyBinding", name) }
}

// reportsRefusal checks that a process has warned of a refused write in a namespace, and has counted it.
func reportsRefusal(w *workspace, daemon *sandbox.Daemon, kind, namespace string) check {
	warning := regexp.MustCompile(`level=warning.*refused to .* ` + kind + ` ` + namespace + `/.*closed for the audit`)
	counted := regexp.MustCompile(`drover_management_writes_refused_total\{kind="` + kind + `"\} [1-9]`)
	return func() error {
		page, err := daemon.Fetch(w.t.Context(), "/metrics")
		if err != nil {
			return err
		}
		warned := warning.MatchString(daemon.Log())
		return expect(warned && counted.MatchString(page), "the refusal of a %s: logged %t, counted %t", kind, warned, counted.MatchString(page))
	}
}

func TestRefusedStatusIsReported(t *testing.T) {
	w := newWorkspace(t)
	w.Cluster("one")
	w.Git().Push(gitFiles{"fleet.yaml": inNS, "a.yaml": gitConfigMap("a", "1")})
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
}

func TestRefusedDeploymentIsReported(t *testing.T) {
	inEachPlacement(t, func(_ *testing.T, w *workspace) {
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
				w.Reports(fleetCluster, "one", "closed for the audit"), w.Event(fleetCluster, "one", "Warning", "closed for the audit"))
		}
		allowStatus()
		w.Eventually(w.Ready("HelmOp", "web"), one.Deployed("web", 1), w.Silent(fleetCluster, "one", "closed for the audit"))
	})
}
