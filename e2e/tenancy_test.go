package e2e

import (
	"testing"

	"github.com/drover-io/drover/e2e/framework"
)

// tenantAccount makes a service account named $NS that may do anything with ConfigMaps and Secrets in namespace $NS, and nothing else.
func tenantAccount(clusters ...*framework.Cluster) {
	for _, s := range clusters {
		s.T.Helper()
		s.Namespace("$NS")
		s.Namespace("cattle-fleet-system")
		s.Apply(`
{apiVersion: v1, kind: ServiceAccount, metadata: {name: $NS, namespace: cattle-fleet-system}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: tenant}
rules: [{apiGroups: [""], resources: [configmaps, secrets], verbs: ["*"]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: tenant}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tenant}
subjects: [{kind: ServiceAccount, name: $NS, namespace: cattle-fleet-system}]`)
	}
}

func TestServiceAccountLimitsTheDeployment(t *testing.T) {
	framework.InEachPlacement(t, serviceAccountLimitsTheDeployment)
}

func serviceAccountLimitsTheDeployment(_ *testing.T, w *framework.Workspace) {
	one, two := w.Cluster("one"), w.Cluster("two")
	tenantAccount(one, two)
	for _, s := range []*framework.Cluster{one, two} {
		s.Namespace("$NS-closed")
		s.Secret("$NS-closed/private", "values.yaml", "stolen: yes")
	}
	w.Secret("login", "password", "x")
	w.HelmOp("allowed", "serviceAccount: $NS\n"+copying("login"))
	refused := map[string]string{
		"helm":      "helm: {values: {workload: ready}}",
		"lookup":    `helm: {values: {objects: ['{{ $_ := lookup "v1" "Secret" "$NS-closed" "private" }}']}}`,
		"values":    "helm: {valuesFrom: [{secretKeyRef: {name: private, namespace: $NS-closed}}]}",
		"namespace": "defaultNamespace: $NS-new",
		"labels":    "namespaceLabels: {tenant: was-here}",
		"copy":      "defaultNamespace: $NS-closed\n" + copying("login"),
	}
	for name, spec := range refused {
		w.HelmOp(name, "serviceAccount: $NS\n"+spec)
	}
	w.HelmOp("missing", "serviceAccount: $NS-missing")

	w.Eventually(w.Ready("HelmOp", "allowed"), one.Exists("Secret", "login"), w.NotReady("HelmOp", "missing", "$NS-missing", "cattle-fleet-system"))
	for name := range refused {
		w.Eventually(w.NotReady("HelmOp", name, "$NS/one", "$NS/two", "cattle-fleet-system"), w.Event("HelmOp", name, "Warning"))
	}
	w.Now(eachCluster(func(s *framework.Cluster) framework.Check { return s.Absent("Deployment", "helm") }, one, two),
		one.Absent("ConfigMap", "lookup"), one.Absent("ConfigMap", "values"), one.Absent("ConfigMap", "missing"), one.Absent("Namespace", "$NS-new"),
		one.Field("Namespace", "$NS", ".metadata.labels.tenant", ""), one.Absent("Secret", "$NS-closed/login"))

	// What never got in does not keep its HelmOp from going.
	for _, name := range []string{"lookup", "values", "namespace", "copy", "missing"} {
		w.Delete("HelmOp", name)
		w.Eventually(w.Absent("HelmOp", name))
	}
}

func TestServiceAccountLimitsDriftCorrection(t *testing.T) {
	serviceAccountLimitsDriftCorrection(t, framework.NewWorkspace(t))
}

func serviceAccountLimitsDriftCorrection(_ *testing.T, w *framework.Workspace) {
	one, two := w.Cluster("one"), w.Cluster("two")
	tenantAccount(one, two)
	w.HelmOp("web", "{serviceAccount: $NS, correctDrift: {enabled: true}}")
	w.Eventually(w.Ready("HelmOp", "web"))
	one.Patch("Role", "tenant", `rules: [{apiGroups: [""], resources: [secrets], verbs: ["*"]}, {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}]`)
	w.Eventually(func() error {
		result := one.Kubectl("auth", "can-i", "patch", "configmaps", "-n", w.NS, "--as=system:serviceaccount:cattle-fleet-system:"+w.NS).Run()
		return framework.Expect(result.Stdout == "no\n", "the account may still patch")
	})
	for _, s := range []*framework.Cluster{one, two} {
		s.Patch("ConfigMap", "web", "data: {version: edited}")
	}
	w.Eventually(runVersion("web", "1.0.0", two), w.NotReady("HelmOp", "web", "$NS/one", "forbidden"))
	w.Consistently(runVersion("web", "edited", one))
}

func TestPolicyIsEnforcedOnEveryTarget(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, two := w.Cluster("one"), w.Cluster("two")
	tenantAccount(one, two)
	policy := func(fields string) {
		w.Apply("{apiVersion: fleet.cattle.io/v1alpha1, kind: Policy, metadata: {name: tenant}, " + fields + "}")
	}
	w.HelmOp("web", "")
	w.Eventually(w.Ready("HelmOp", "web"))
	policy("requireServiceAccount: true")
	w.Eventually(w.Condition("HelmOp", "web", "Accepted", "False", "Policy tenant", "service account"), w.Event("HelmOp", "web", "Policy tenant"))
	w.Now(one.Deployed("web", 1))

	policy("requireServiceAccount: true, allowedServiceAccounts: [$NS], helmOp: {defaultServiceAccount: $NS, allowedChartPatterns: [app]}")
	w.HelmOp("account", "targets: [{clusterName: one, serviceAccount: admin}]")
	w.HelmOp("chart", "targets: [{clusterName: two, helm: {chart: apple}}]")
	w.Apply("{apiVersion: fleet.cattle.io/v1alpha1, kind: Bundle, metadata: {name: direct}, spec: {targets: [{clusterSelector: {}}]}}")
	at := w.In(two.ClusterNS)
	w.Eventually(w.Ready("HelmOp", "web"), at.Field("BundleDeployment", "web", ".spec.options.serviceAccount", "$NS"),
		at.Field("BundleDeployment", "web", ".spec.options.createNamespace", "false"),
		w.NotReady("HelmOp", "account", "admin", "Policy tenant"), w.NotReady("HelmOp", "chart", "apple"), w.NotReady("Bundle", "direct", "service account"))
	w.Now(at.Absent("BundleDeployment", "chart"), at.Absent("BundleDeployment", "direct"), one.NoRelease("account"))

	w.Delete("Policy", "tenant")
	w.Eventually(w.Ready("Bundle", "direct"), at.Field("BundleDeployment", "web", ".spec.options.serviceAccount", ""))
}

func TestWorkspaceReadsNoOtherWorkspacesSecrets(t *testing.T) {
	w := framework.NewWorkspace(t)
	other := w.Another()
	one, two := other.Cluster("one"), other.Cluster("two")
	other.Secret("login", "username", "u", "password", "the-other-tenant")
	w.Set("OTHER", other.NS)
	w.Apply(`
apiVersion: fleet.cattle.io/v1alpha1
kind: BundleNamespaceMapping
metadata: {name: share}
bundleSelector: {}
namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $OTHER}}`)
	w.HelmOp("copy", copying("login"))
	w.HelmOp("path", copying("Secret/'$OTHER/login'"))
	w.HelmOp("pull", "helmSecretName: login")
	w.HelmOp("pullpath", "helmSecretName: $OTHER/login")
	for _, name := range []string{"copy", "path", "pull", "pullpath"} {
		w.Eventually(w.NotReady("HelmOp", name, "login", `not found in namespace "$NS"`))
	}
	w.Consistently(stagedCopies(other, one, "the-other-tenant", 0), stagedCopies(other, two, "the-other-tenant", 0), one.Absent("Secret", w.NS+"/login"))
}

func TestKubeconfigIsNotAChartLogin(t *testing.T) {
	w := framework.NewWorkspace(t)
	one := w.Cluster("one")
	w.HelmOp("web", "helmSecretName: one-kubeconfig")
	w.Eventually(w.NotReady("HelmOp", "web", "kubeconfig", "allow-copy"))
	w.Now(nothingLeft(w, one))
}
