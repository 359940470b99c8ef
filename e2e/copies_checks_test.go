package e2e

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// copying is the part of a spec that lists sources: "a" is a Secret, "ConfigMap/a" any other kind.
func copying(sources ...string) string {
	var entries []string
	for _, source := range sources {
		kind, name, found := strings.Cut(source, "/")
		if !found {
			kind, name = "Secret", source
		}
		entries = append(entries, "{kind: "+kind+", name: "+name+"}")
	}
	return "downstreamResources: [" + strings.Join(entries, ", ") + "]\n"
}

// stagedCopies checks how many objects in a cluster's cluster namespace hold a value. Going
// by content, it finds a leftover whatever it is called.
func stagedCopies(w *framework.Workspace, s *framework.Cluster, value string, want int) framework.Check {
	return func() error {
		var holders []string
		for _, secret := range framework.List[corev1.Secret](w.In(s.ClusterNS)) {
			for _, data := range secret.Data {
				if string(data) == value {
					holders = append(holders, secret.Name)
				}
			}
		}
		for _, configMap := range framework.List[corev1.ConfigMap](w.In(s.ClusterNS)) {
			for _, data := range configMap.Data {
				if data == value {
					holders = append(holders, configMap.Name)
				}
			}
		}
		return framework.Expect(len(holders) == want, "in %s, %q is held by %v, want %d objects", s.ClusterNS, value, holders, want)
	}
}

// nothingLeft checks that no deployment has left anything, in the cluster namespace or in $NS downstream.
func nothingLeft(w *framework.Workspace, s *framework.Cluster) framework.Check {
	return func() error {
		var left []string
		for _, at := range []framework.Client{w.In(s.ClusterNS), s.Client} {
			for _, secret := range framework.List[corev1.Secret](at) {
				// An agent's own credential is not a deployment's.
				if secret.Type != corev1.SecretTypeServiceAccountToken && secret.Type != fleet.SecretTypeAgentCredential {
					left = append(left, at.Title("Secret", secret.Name))
				}
			}
			for _, configMap := range framework.List[corev1.ConfigMap](at) {
				left = append(left, at.Title("ConfigMap", configMap.Name))
			}
		}
		for _, deployment := range framework.List[fleet.BundleDeployment](w.In(s.ClusterNS)) {
			left = append(left, "BundleDeployment "+deployment.Name)
		}
		return framework.Expect(len(left) == 0, "still there: %s", strings.Join(left, "; "))
	}
}

// writtenInOrder compares the last writes of two objects. One etcd counts the writes of all kinds.
func writtenInOrder(s *framework.Cluster, firstKind, first, thenKind, then string) framework.Check {
	return func() error {
		a, _ := strconv.Atoi(s.Meta(firstKind, first).ResourceVersion)
		b, _ := strconv.Atoi(s.Meta(thenKind, then).ResourceVersion)
		return framework.Expect(a < b, "%s was written after %s", s.Title(firstKind, first), s.Title(thenKind, then))
	}
}

// deletedNothing checks that the deployer has asked for no deletion since the proxy last forgot.
func deletedNothing(proxy *sandbox.Proxy) framework.Check {
	return func() error {
		deletions := slices.DeleteFunc(proxy.Writes(""), func(r sandbox.Request) bool { return r.Method != http.MethodDelete })
		return framework.Expect(len(deletions) == 0, "there were deletions: %v", deletions)
	}
}

// forceAway deletes an object as an impatient operator does, without letting its finalizers work.
func forceAway(p framework.Client, kind, name string) {
	p.T.Helper()
	p.Delete(kind, name)
	if p.Exists(kind, name)() != nil {
		return
	}
	namespace, name := p.Split(name)
	if err := p.API.Patch(p.T.Context(), kind, namespace, name, "metadata: {finalizers: null}"); p.Absent(kind, namespace+"/"+name)() != nil {
		framework.NoError(p.T, err)
	}
}

// refuseSecrets makes admission deny Secrets in the place's namespace for which
// a CEL condition holds, with a message that is a CEL expression too.
func refuseSecrets(w *framework.Workspace, at framework.Client, condition, message string, probe *corev1.Secret) (allow func()) {
	w.T.Helper()
	at.Apply(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: ` + at.NS + `}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ` + at.NS + `}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE, UPDATE]}]
  validations: [{expression: ` + framework.ToJSON("!("+condition+")") + `, messageExpression: ` + framework.ToJSON(message) + `}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: ` + at.NS + `}
spec: {policyName: ` + at.NS + `, validationActions: [Deny]}`)
	probe.Name = "probe"
	w.Eventually(func() error {
		_, err := at.API.Client.CoreV1().Secrets(at.NS).Create(w.T.Context(), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return framework.Expect(err != nil && strings.Contains(err.Error(), "denied"), "the policy is not in force yet: %v", err)
	})
	return func() { at.Delete("ValidatingAdmissionPolicyBinding", at.NS) }
}

// plantOrphan deploys a release with a copy. Once abandon has been called while the
// server is down, only a sweep removes them, so swept proves that one has run to its end.
func plantOrphan(w *framework.Workspace, s *framework.Cluster) (abandon func(), swept []framework.Check) {
	w.T.Helper()
	w.Secret("orphans-own", "key", "orphaned")
	w.HelmOp("orphan", copying("orphans-own"))
	w.Eventually(w.Ready("HelmOp", "orphan"), s.Deployed("orphan", 1))
	return func() {
		forceAway(w.Client, "HelmOp", "orphan")
		forceAway(w.Client, "Bundle", "orphan")
		forceAway(w.In(s.ClusterNS), "BundleDeployment", "orphan")
	}, []framework.Check{s.NoRelease("orphan"), s.Absent("Secret", "orphans-own")}
}
