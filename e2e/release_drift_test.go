package e2e

import (
	"encoding/base64"
	"slices"
	"strings"
	"testing"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// modified checks which objects a deployment reports as modified, each as "Kind/name".
func modified(w *framework.Workspace, at *framework.Cluster, name string, want ...string) framework.Check {
	return framework.Matches(w.In(at.ClusterNS), name, func(bd *fleet.BundleDeployment) error {
		var got []string
		for _, m := range bd.Status.ModifiedStatus {
			got = append(got, m.Kind+"/"+m.Name)
		}
		slices.Sort(got)
		return framework.Expect(slices.Equal(got, want) && bd.Status.NonModified == (len(want) == 0), "modified: %+v, want %q", bd.Status.ModifiedStatus, want)
	})
}

func TestReadinessFollowsTheObjects(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		one := w.Cluster("one")
		w.HelmOp("web", "helm: {values: {workload: ready}}")
		w.Eventually(w.Ready("HelmOp", "web"))
		for state, message := range map[sandbox.State]string{sandbox.Unready: "minimum availability", sandbox.Failed: "timed out progressing"} {
			one.Proxy.Forget()
			one.API.SetWorkloads(w.NS, "web", state)
			w.Eventually(w.NotReady("HelmOp", "web", "$NS/web", message))
			one.API.SetWorkloads(w.NS, "web", "")
			w.Eventually(w.Ready("HelmOp", "web"))
			w.Now(func() error {
				asked := one.Proxy.Requests("/namespaces/" + w.NS + "/")
				return framework.Expect(len(asked) == 0, "readiness took requests: %v", asked)
			})
		}
		w.Now(one.Deployed("web", 1))
	})
}

func TestIgnoredConditionsDoNotCount(t *testing.T) {
	w := framework.NewWorkspace(t)
	one := w.Cluster("one")
	helm := "helm: {values: " + framework.ValuesWith(w, "", widgetCRD(w, "Namespaced", ""), widgetYAML("x", "")) + "}"
	w.HelmOp("web", helm)
	w.Eventually(w.Ready("HelmOp", "web"))
	one.Patch(w.Expand("Widget.$NS.example.com"), "x", "status: {conditions: [{type: Ready, status: 'False', reason: Idle, message: scaled to nothing}]}")
	w.Eventually(w.NotReady("HelmOp", "web", "scaled to nothing"))

	w.HelmOp("web", "{"+helm+", ignore: {conditions: [{type: Ready, reason: Idle}]}}")
	w.Eventually(w.Ready("HelmOp", "web"), one.Deployed("web", 1))
	one.Patch(w.Expand("Widget.$NS.example.com"), "x", "status: {conditions: [{type: Ready, status: 'False', reason: Broken, message: out of order}]}")
	w.Eventually(w.NotReady("HelmOp", "web", "out of order"))
}

func TestWhatIsNotDrift(t *testing.T) {
	w := framework.NewWorkspace(t)
	one := w.Cluster("one")
	w.HelmOp("web", "helm: {values: "+framework.ValuesWith(w, "",
		`{apiVersion: apps/v1, kind: Deployment, metadata: {name: x, labels: {}, annotations: null, creationTimestamp: null}, status: {replicas: 9},
spec: {replicas: 1, strategy: {}, selector: {matchLabels: {app: x}}, template: {metadata: {labels: {app: x}}, spec: {
  hostNetwork: false, nodeSelector: {}, tolerations: [], unknownField: 1, containers: [{name: app, image: app, imagePullPolicy: '', env: [{name: A, value: ''}],
  ports: [{containerPort: 80}], resources: {limits: {cpu: 1000m, memory: 1024Mi}, requests: {cpu: 0.5}}}]}}}}`,
		`{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: x}, spec: {maxReplicas: 5, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: x}}}`,
		`{apiVersion: v1, kind: Secret, metadata: {name: x}, stringData: {a: b, empty: ''}}`,
		`{apiVersion: v1, kind: Service, metadata: {name: x}, spec: {type: NodePort, clusterIP: '', ports: [{port: 80, nodePort: null}]}}`,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS}, rules: [],
aggregationRule: {clusterRoleSelectors: [{matchLabels: {rbac.authorization.k8s.io/aggregate-to-view: 'true'}}]}}`,
		`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: $NS}, webhooks: [
{name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {caBundle: Cg==, service: {namespace: $NS, name: x}}}]}`,
	)+"}")
	w.Eventually(w.Ready("HelmOp", "web"))

	one.Patch("Deployment", "x", "{metadata: {labels: {added: by-hand}}, spec: {replicas: 4}}")
	one.Patch("ValidatingWebhookConfiguration", "$NS", `webhooks: [{name: a.example.com, sideEffects: None, admissionReviewVersions: [v1],
clientConfig: {caBundle: `+base64.StdEncoding.EncodeToString(one.API.CA())+`, service: {namespace: $NS, name: x}}}]`)
	// Real drift, made last, shows that the rest has been judged.
	one.Patch("ConfigMap", "web", "data: {version: edited}")
	w.Eventually(modified(w, one, "web", "ConfigMap/web"))
	w.Consistently(modified(w, one, "web", "ConfigMap/web"))

	one.Patch("Deployment", "x", "spec: {replicas: 6}")
	w.Eventually(modified(w, one, "web", "ConfigMap/web", "Deployment/x"))
}

func TestDriftIsReportedAndLeftAlone(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		one := w.Cluster("one")
		w.HelmOp("web", "helm: {values: "+framework.ValuesWith(w, "", configMapYAML("deleted", "a"),
			`{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {user: admin, password: '{{ print "declared" "-value" }}'}}`)+"}")
		w.Eventually(w.Ready("HelmOp", "web"))
		one.Patch("ConfigMap", "web", "data: {version: edited}")
		one.Patch("Secret", "login", "stringData: {password: edited-value}")
		one.Delete("ConfigMap", "deleted")
		w.Eventually(modified(w, one, "web", "ConfigMap/deleted", "ConfigMap/web", "Secret/login"),
			w.NotReady("HelmOp", "web", "Modified", "$NS/deleted missing", `{"data":{"version":"1.0.0"}}`, `{"data":{"password":"[redacted]"}}`))
		status := framework.ToJSON(framework.Get[fleet.HelmOp](w, "web").Status) + framework.ToJSON(framework.Get[fleet.BundleDeployment](w.In(one.ClusterNS), "web").Status)
		for _, value := range []string{"declared-value", "edited-value"} {
			if strings.Contains(status, value) || strings.Contains(status, base64.StdEncoding.EncodeToString([]byte(value))) {
				w.T.Errorf("a status shows %s: %s", value, status)
			}
		}
		w.Consistently(one.Absent("ConfigMap", "deleted"), one.Deployed("web", 1))

		one.Patch("ConfigMap", "web", "data: {version: 1.0.0}")
		w.Eventually(modified(w, one, "web", "ConfigMap/deleted", "Secret/login"))
	})
}

func TestComparePatchesNarrowDrift(t *testing.T) {
	w := framework.NewWorkspace(t)
	one := w.Cluster("one")
	w.HelmOp("web", `
helm: {values: `+framework.ValuesWith(w, "", configMapYAML("pointer", "a"), configMapYAML("operation", "a"), configMapYAML("job-1", "a"), configMapYAML("other", "a"))+`}
diff:
  comparePatches:
    - {apiVersion: v1, kind: ConfigMap, name: pointer, jsonPointers: [/data/key]}
    - {apiVersion: v1, kind: ConfigMap, namespace: $NS, name: operation, operations: [{op: remove, path: /data}]}
    - {apiVersion: v1, kind: ConfigMap, namespace: $NS, name: 'job-.*', operations: [{op: ignore}]}`)
	w.Eventually(w.Ready("HelmOp", "web"))
	one.Delete("ConfigMap", "job-1")
	for _, name := range []string{"pointer", "operation", "other"} {
		one.Patch("ConfigMap", name, "data: {key: edited}")
	}
	w.Eventually(modified(w, one, "web", "ConfigMap/other"))
}

func TestDriftIsCorrectedWithoutARevision(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		one := w.Cluster("one")
		declare := func(force string) {
			w.HelmOp("web", `
helm: {values: `+framework.ValuesWith(w, "workload: ready", "{apiVersion: v1, kind: ConfigMap, metadata: {name: x}, data: {key: a, free: a}}",
				"{apiVersion: v1, kind: Secret, metadata: {name: x}, stringData: {key: a}}")+`}
diff: {comparePatches: [{kind: ConfigMap, name: x, jsonPointers: [/data/free]}]}
correctDrift: {enabled: true, force: `+force+`}`)
			w.Eventually(w.Ready("HelmOp", "web"))
		}
		declare("false")
		one.Proxy.Forget()
		one.Patch("ConfigMap", "x", "data: {key: edited, free: edited, added: b}")
		w.Eventually(one.Data("ConfigMap", "x", "key", "a", "free", "edited", "added", "b"), w.Ready("HelmOp", "web"), w.Event("HelmOp", "web", "DriftCorrected", "ConfigMap $NS/x"))
		w.Consistently(func() error {
			writes := one.Proxy.Writes(w.NS + "/")
			return framework.Expect(len(writes) == 1 && strings.HasSuffix(writes[0].Path, "/configmaps/x"), "the correction wrote %v", writes)
		})

		one.Delete("Deployment", "web")
		one.Patch("Secret", "x", "{immutable: true, stringData: {key: edited}}")
		w.Eventually(one.Exists("Deployment", "web"), one.Data("Secret", "x", "key", "a"), w.Ready("HelmOp", "web"))

		declare("true")
		one.Patch("ConfigMap", "x", "data: {key: edited}")
		w.Eventually(one.Data("ConfigMap", "x", "key", "a", "free", "edited"), w.Ready("HelmOp", "web"))
		w.Now(one.Revisions("web", "1:deployed"))
	})
}

func TestDriftIsFoundAfterTheWatchesWereCut(t *testing.T) {
	w := framework.NewWorkspace(t)
	one := w.Cluster("one")
	w.HelmOp("web", "{correctDrift: {enabled: true}, helm: {values: "+framework.ValuesWith(w, "", configMapYAML("x", "a"))+"}}")
	w.HelmOp("gone", "")
	w.Eventually(w.Ready("HelmOp", "web"), w.Ready("HelmOp", "gone"))
	one.Proxy.Cut()
	one.Delete("ConfigMap", "x")
	one.Delete("Secret", "sh.helm.release.v1.gone.v1")
	one.Proxy.Restore()
	w.Eventually(one.Exists("ConfigMap", "x"), one.Deployed("web", 1), one.Deployed("gone", 1))
}

func TestWatchesAskOnlyForWhatReleasesOwn(t *testing.T) {
	w := framework.NewWorkspace(t)
	one := w.Cluster("one")
	w.HelmOp("web", "helm: {values: {workload: ready}}")
	w.Eventually(w.Ready("HelmOp", "web"))
	watched := map[string]bool{}
	for _, r := range one.Proxy.Requests("") {
		resource := r.Path[strings.LastIndex(r.Path, "/")+1:]
		// Only these two are followed whole, and nothing of them is kept.
		if !r.IsWatch() && !r.Query.Has("limit") || resource == "customresourcedefinitions" || resource == "apiservices" {
			continue
		}
		if watched[resource] = true; !r.Query.Has("labelSelector") && !r.Query.Has("fieldSelector") {
			t.Errorf("%s is followed without a selector", r.Path)
		}
	}
	if !watched["deployments"] || watched["services"] || watched["pods"] {
		t.Errorf("watched %v, for a release of a ConfigMap and a Deployment", watched)
	}
}

func TestDriftInAOneOfIsNoImmutableChange(t *testing.T) {
	w := framework.NewWorkspace(t)
	one := w.Cluster("one")
	w.HelmOp("web", "{correctDrift: {enabled: true}, helm: {values: "+framework.ValuesWith(w, "",
		strings.Replace(workloadYAML("Deployment", "x", "x", ""), "image: app", "image: app, env: [{name: A, value: declared}]", 1),
		"{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: x}, spec: {minAvailable: 1}}")+"}}")
	w.Eventually(one.Deployed("web", 1))
	survives := framework.AllOf(one.Survives("Deployment", "x"), one.Survives("PodDisruptionBudget", "x"))
	one.Patch("Deployment", "x", "spec: {replicas: 4, template: {spec: {containers: [{name: app, image: app, env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]}]}}}")
	one.Patch("PodDisruptionBudget", "x", "spec: {minAvailable: null, maxUnavailable: 1}")
	w.Eventually(one.Field("Deployment", "x", ".spec.template.spec.containers[0].env[0].value", "declared"), one.Field("PodDisruptionBudget", "x", ".spec.minAvailable", "1"))
	w.Now(survives, one.Field("Deployment", "x", ".spec.replicas", "4"))
}
