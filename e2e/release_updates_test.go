package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

func TestForceNeverDeletesACustomResource(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		r, widget := framework.ViaHelmOp(w), w.Expand("Widget.$NS.example.com")
		crd := widgetCRD(w, "Namespaced", `size: {type: integer, x-kubernetes-validations: [{rule: "self >= oldSelf", message: may not shrink}]}`)
		declare := func(size string) {
			w.HelmOp("web", "helm: {force: true, values: "+framework.ValuesWith(w, "", crd, widgetYAML("db", "size: "+size))+"}")
		}
		declare("10")
		w.Eventually(r.Running("web", 1))
		survives, replaced := r.At.Survives(widget, "db"), r.At.Replaced(widget, "db")
		declare("5")
		w.Eventually(r.Fails("web", "Widget $NS/db", "may not shrink", "drover.io/recreate"), survives)
		w.Patch("HelmOp", "web", allowRecreation)
		w.Eventually(r.Running("web", 2), replaced)
	})
}

func TestInvalidValueIsNoImmutableChange(t *testing.T) {
	framework.Everywhere(t, func(w *framework.Workspace, r *framework.Releaser) {
		r.At.Namespace("$NS")
		r.At.Apply("{apiVersion: v1, kind: Service, metadata: {name: other}, spec: {type: NodePort, ports: [{port: 80}]}}")
		other := framework.Get[corev1.Service](r.At, "other").Spec
		const balanced = "type: LoadBalancer, externalTrafficPolicy: Local, ports: [{port: 80}]"
		changes := map[string]struct{ before, after, reason string }{
			"range":   {"type: NodePort, ports: [{port: 80}]", "type: NodePort, ports: [{port: 80, nodePort: 8080}]", "valid range"},
			"port":    {"type: NodePort, ports: [{port: 80}]", fmt.Sprintf("type: NodePort, ports: [{port: 80, nodePort: %d}]", other.Ports[0].NodePort), "already allocated"},
			"address": {"ports: [{port: 80}]", "ports: [{port: 80}], clusterIP: " + other.ClusterIP, "already allocated"},
			"outside": {"ports: [{port: 80}]", "ports: [{port: 80}], clusterIP: 192.0.2.1", "192.0.2.1"},
			"health":  {balanced, balanced + ", healthCheckNodePort: 8080", "valid range"},
		}
		declare := func(name, spec string) {
			r.Declare(name, framework.ReleaseSpec{Objects: []string{"{apiVersion: v1, kind: Service, metadata: {name: " + name + "}, spec: {" + spec + "}}"}})
			w.Patch(r.Kind, name, allowRecreation)
		}
		for name, c := range changes {
			declare(name, c.before)
		}
		var checks []framework.Check
		for name, c := range changes {
			w.Eventually(r.Running(name, 1))
			checks = append(checks, r.Fails(name, "Service $NS/"+name, c.reason), w.Silent(r.Kind, name, "immutable"), r.At.Survives("Service", name))
			declare(name, c.after)
		}
		w.Eventually(checks...)
	})
}

func TestObjectIsPutBackIfItsReplacementIsRefused(t *testing.T) {
	w := framework.NewWorkspace(t)
	r := framework.ViaHelmOp(w)
	declare := func(value string) {
		r.Declare("web", framework.ReleaseSpec{Objects: []string{"{apiVersion: v1, kind: ConfigMap, metadata: {name: x}, immutable: true, data: {a: " + value + "}}"}})
	}
	declare("old")
	w.Eventually(r.Running("web", 1))
	// Every real create of the replacement follows a dry run, and is followed by that of the old object.
	path, creates := "/namespaces/"+w.NS+"/configmaps", 0
	r.Proxy.Inject(sandbox.Fault{Method: http.MethodPost, Path: path, Status: http.StatusBadRequest, Times: 1, Match: func(sandbox.Request) bool {
		creates++
		return creates == 2
	}})
	declare("new")
	w.Eventually(r.Fails("web", "ConfigMap $NS/x", "put back"), r.At.Data("ConfigMap", "x", "a", "old"))
}

func TestObjectIsRecreatedAtAFullQuota(t *testing.T) {
	w := framework.NewWorkspace(t)
	r := framework.ViaHelmOp(w)
	r.Declare("web", framework.ReleaseSpec{Objects: []string{jobYAML("x", "old", "")}})
	w.Eventually(r.Running("web", 1))
	// No controller keeps a quota's status here.
	count := func(used string) {
		r.At.Patch("ResourceQuota", "full", "status: {hard: {count/jobs.batch: 1}, used: {count/jobs.batch: "+used+"}}", "status")
	}
	r.At.Apply("{apiVersion: v1, kind: ResourceQuota, metadata: {name: full}, spec: {hard: {count/jobs.batch: 1}}}")
	count("1")
	w.Eventually(func() error {
		err := r.At.TryApply(jobYAML("probe", "job", ""))
		if err == nil {
			r.At.Kubectl("delete", "job", "probe").Output()
		}
		return framework.Expect(err != nil && strings.Contains(err.Error(), "exceeded quota"), "the quota is not in force yet: %v", err)
	})
	r.Declare("web", framework.ReleaseSpec{Objects: []string{jobYAML("x", "new", "")}})
	w.Eventually(r.At.Absent("Job", "x"))
	count("0")
	w.Eventually(r.Running("web", 2), r.At.Field("Job", "x", ".spec.template.spec.containers[0].image", "new"))
}

func TestResourcePolicyIsReadAsHelmReadsIt(t *testing.T) {
	framework.Everywhere(t, func(w *framework.Workspace, r *framework.Releaser) {
		objects := []string{
			asHook(configMapYAML("capital", "a"), "helm.sh/resource-policy: Keep"),
			asHook(configMapYAML("spaced", "a"), "helm.sh/resource-policy: ' keep '"),
		}
		r.Declare("web", framework.ReleaseSpec{Objects: objects})
		w.Eventually(r.Running("web", 1))
		r.Declare("web", framework.ReleaseSpec{Objects: objects[1:]})
		w.Eventually(r.Running("web", 2))
		w.Delete(r.Kind, "web")
		w.Eventually(r.Gone("web"))
		w.Now(r.At.Exists("ConfigMap", "capital"), r.At.Exists("ConfigMap", "spaced"))
	})
}

func TestListsThatRepeatTheirMergeKey(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		r := framework.ViaHelmOp(w)
		spread := func(key, when string) string {
			return "{maxSkew: 1, topologyKey: " + key + ", whenUnsatisfiable: " + when + "}"
		}
		hard, soft, host := spread("zone", "DoNotSchedule"), spread("zone", "ScheduleAnyway"), spread("host", "DoNotSchedule")
		declare := func(aliases string, constraints ...string) {
			pod := "spec: {hostAliases: [" + aliases + "], topologySpreadConstraints: [" + strings.Join(constraints, ", ") + "], containers"
			w.HelmOp("web", "{correctDrift: {enabled: true}, helm: {values: "+framework.ValuesWith(w, "",
				strings.Replace(workloadYAML("Deployment", "x", "a", ""), "spec: {containers", pod, 1),
				"{apiVersion: v1, kind: Service, metadata: {name: x}, spec: {ports: [{port: 53, name: a, protocol: UDP}, {port: 53, name: b}]}}",
			)+"}}")
		}
		has := func(path, want string) framework.Check {
			return r.At.Field("Deployment", "x", ".spec.template.spec."+path, want)
		}
		const one, two = "{ip: 10.0.0.1, hostnames: [one]}", "{ip: 10.0.0.1, hostnames: [two]}"
		declare(one, hard)
		w.Eventually(r.Running("web", 1))
		r.At.Kubectl("patch", "deployment", "x", "-p", `{"spec":{"template":{"spec":{"containers":[{"name":"sidecar","image":"b"}]}}}}`).Output()

		declare(one+", "+two+", {ip: 10.0.0.1}", hard, host, soft)
		all := framework.AllOf(has("topologySpreadConstraints[*].topologyKey", "zone host zone"), has("hostAliases[*].ip", "10.0.0.1 10.0.0.1 10.0.0.1"),
			has("topologySpreadConstraints[*].whenUnsatisfiable", "DoNotSchedule DoNotSchedule ScheduleAnyway"))
		w.Eventually(r.Running("web", 2), all, has(`containers[?(@.name=="sidecar")].image`, "b"))

		// What is left has all that the lost entry declares.
		r.At.Patch("Deployment", "x", "spec: {template: {spec: {hostAliases: ["+one+", "+two+"]}}}")
		w.Eventually(w.Event("HelmOp", "web", "DriftCorrected", "Deployment $NS/x"), all)

		declare(two, soft)
		w.Eventually(r.Running("web", 3), has("topologySpreadConstraints[*].whenUnsatisfiable", "ScheduleAnyway"),
			has("hostAliases[*].hostnames[*]", "two"))
	})
}

// Helm 4 is the reference: it gets the same charts and the same edits in a namespace of its own.
func TestUndeclaredFieldThatOthersWroteStays(t *testing.T) {
	framework.Everywhere(t, func(w *framework.Workspace, r *framework.Releaser) {
		objects := func(more, data string) []string {
			return []string{
				workloadYAML("Deployment", "scaled", "a", more), workloadYAML("Deployment", "unscaled", "b", more),
				"{apiVersion: v1, kind: ConfigMap, metadata: {name: x}, data: {" + data + "}}",
			}
		}
		first, second := objects("replicas: 3, minReadySeconds: 5", "kept: a, edited: a, dropped: a"), objects("", "kept: a")
		reference := r.At.In(w.NS + "-helm")
		viaHelm := func(objects []string) {
			args := []string{"upgrade", "--install", "--create-namespace", "web", "app", "--repo", w.Repo.URL, "--version", "1.0.0"}
			reference.Helm4(append(args, "--set-json", "objects="+framework.ToJSON(objects))...).Output()
		}
		r.Declare("web", framework.ReleaseSpec{Objects: first})
		viaHelm(first)
		w.Eventually(r.Running("web", 1))
		for _, at := range []framework.Client{r.At, reference} {
			at.Patch("Deployment", "scaled", "spec: {replicas: 12}", "scale")
			at.Patch("ConfigMap", "x", "data: {edited: b}")
		}
		r.Declare("web", framework.ReleaseSpec{Objects: second})
		viaHelm(second)
		w.Eventually(r.Running("web", 2))
		for _, at := range []framework.Client{reference, r.At} {
			w.Now(at.Field("Deployment", "scaled", ".spec.replicas", "12"), at.Field("Deployment", "scaled", ".spec.minReadySeconds", ""),
				at.Field("Deployment", "unscaled", ".spec.replicas", "1"), at.Data("ConfigMap", "x", "kept", "a", "edited", "b"))
		}
	})
}

func TestOneRefusalDoesNotStopTheRest(t *testing.T) {
	framework.Everywhere(t, func(w *framework.Workspace, r *framework.Releaser) {
		declare := func(value, port string, more ...string) {
			r.Declare("web", framework.ReleaseSpec{Objects: append(more, configMapYAML("guarded", value), workloadYAML("Deployment", "x", "a", "minReadySeconds: "+value),
				"{apiVersion: v1, kind: Service, metadata: {name: x}, spec: {ports: [{port: "+port+"}]}}")})
		}
		declare("1", "80", configMapYAML("dropped", "a"))
		w.Eventually(r.Running("web", 1))
		mend := r.Proxy.Inject(sandbox.Fault{Method: http.MethodPatch, Path: "/namespaces/" + w.NS + "/configmaps/guarded", Status: 500})
		declare("2", "99999")
		w.Eventually(r.Fails("web", "ConfigMap $NS/guarded", "Service $NS/x"), r.At.Field("Deployment", "x", ".spec.minReadySeconds", "2"),
			r.At.Exists("ConfigMap", "dropped"))
		mend()
		// The refusal that may pass is retried, although the other lasts.
		w.Eventually(r.At.Data("ConfigMap", "guarded", "key", "2"))
	})
}

func TestNullAsksForNoChange(t *testing.T) {
	framework.Everywhere(t, func(w *framework.Workspace, r *framework.Releaser) {
		declare := func(values, class string) {
			claim := strings.Replace(claimYAML("ReadWriteOnce"), "spec: {", "spec: {storageClassName: "+class+", ", 1)
			r.Declare("web", framework.ReleaseSpec{Values: values, Objects: []string{claim}})
		}
		declare("a: 1", "null")
		w.Eventually(r.Running("web", 1))
		// A default class would reach other tests' claims. The cluster fills one in later in just this way.
		r.At.Patch("PersistentVolumeClaim", "x", "spec: {storageClassName: standard}")
		declare("a: 2", "null")
		filled := r.At.Field("PersistentVolumeClaim", "x", ".spec.storageClassName", "standard")
		w.Eventually(r.Running("web", 2), filled)

		declare("a: 2", "fast")
		w.Eventually(r.Fails("web", "never recreated"))
		declare("a: 3", "null")
		w.Eventually(r.Running("web", 4), filled)
	})
}

func TestCreateIsRetriedAfterAQuotasConflict(t *testing.T) {
	framework.Everywhere(t, func(w *framework.Workspace, r *framework.Releaser) {
		r.Proxy.Inject(sandbox.Fault{Method: http.MethodPost, Path: "/namespaces/" + w.NS + "/services", Status: http.StatusConflict, Times: 3})
		r.Declare("web", framework.ReleaseSpec{Atomic: true, Objects: []string{"{apiVersion: v1, kind: Service, metadata: {name: x}, spec: {ports: [{port: 80}]}}"}})
		w.Eventually(r.Running("web", 1))
		for _, event := range w.Events(r.Kind, "web") {
			w.Now(func() error {
				return framework.Expect(!strings.Contains(event.Message, "install failed"), "an Event says: %s", event.Message)
			})
		}
	})
}

func TestRecreatedStatefulSetReplacesPodsThatItCannotAdopt(t *testing.T) {
	framework.Everywhere(t, func(w *framework.Workspace, r *framework.Releaser) {
		r.Declare("web", framework.ReleaseSpec{Objects: []string{workloadYAML("StatefulSet", "db", "old", "")}})
		w.Patch(r.Kind, "web", allowRecreation)
		w.Eventually(r.Running("web", 1))
		owner := fmt.Sprintf("ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, controller: true, uid: %s}]", r.At.UID("StatefulSet", "db"))
		const pod = "{apiVersion: v1, kind: Pod, spec: {containers: [{name: db, image: db}]}, metadata: {name: %s, labels: {app: old}, %s}}"
		r.At.Apply(fmt.Sprintf(pod, "db-0", owner))
		r.At.Apply(fmt.Sprintf(pod, "db-debug", ""))
		r.At.Apply(strings.Replace(claimYAML("ReadWriteOnce"), "name: x", "name: data-db-0, "+owner, 1))
		r.Declare("web", framework.ReleaseSpec{Objects: []string{workloadYAML("StatefulSet", "db", "new", "")}})
		w.Eventually(r.Running("web", 2), r.At.Absent("Pod", "db-0"), r.At.Exists("Pod", "db-debug"),
			r.At.Field("PersistentVolumeClaim", "data-db-0", ".metadata.deletionTimestamp", ""))
	})
}
