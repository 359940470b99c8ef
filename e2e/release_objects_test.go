package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

const allowRecreation = "metadata: {annotations: {drover.io/recreate: 'true'}}"

func TestImmutableChangeRecreatesThatObjectAlone(t *testing.T) {
	framework.Everywhere(t, func(w *framework.Workspace, r *framework.Releaser) {
		declare := func(secretType, value string) {
			r.Declare("web", framework.ReleaseSpec{Values: "workload: ready", Objects: []string{
				"{apiVersion: v1, kind: Secret, metadata: {name: x}, type: " + secretType + ", stringData: {a: b}}",
				"{apiVersion: v1, kind: ConfigMap, metadata: {name: x}, immutable: true, data: {a: " + value + "}}",
				jobYAML("x", value, ""),
				"{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: x}, roleRef: {apiGroup: '', kind: Role, name: " + value + "}}",
			}})
		}
		declare("Opaque", "old")
		w.Eventually(r.Running("web", 1))
		checks := []framework.Check{r.Running("web", 2), r.At.Untouched("Deployment", "web"), r.At.Survives("ConfigMap", "web")}
		if r.Kind == "HelmChart" {
			// Nothing has waited for its status.
			checks[1] = r.At.Survives("Deployment", "web")
		}
		for _, kind := range []string{"Secret", "ConfigMap", "Job", "RoleBinding"} {
			checks = append(checks, r.At.Replaced(kind, "x"), w.Event(r.Kind, "web", "Recreated "+kind+" $NS/x"))
		}
		declare("example.com/login", "new")
		w.Eventually(checks...)
		w.Now(r.At.Field("Secret", "x", ".type", "example.com/login"), r.At.Data("ConfigMap", "x", "a", "new"), r.At.Field("RoleBinding", "x", ".roleRef.name", "new"))
	})
}

func TestImmutableChangeOfAWorkloadNeedsConsent(t *testing.T) {
	framework.ThroughBothAPIs(t, func(w *framework.Workspace, r *framework.Releaser) {
		claims := func(size string) string {
			return workloadYAML("StatefulSet", "x", "db", "volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: "+size+"}}}}]")
		}
		service := "{apiVersion: v1, kind: Service, metadata: {name: x}, spec: {ports: [{port: 80}], %s}}"
		changes := map[string][2]string{
			"Deployment":  {workloadYAML("Deployment", "x", "old", ""), workloadYAML("Deployment", "x", "new", "")},
			"Service":     {fmt.Sprintf(service, ""), fmt.Sprintf(service, "clusterIP: None")},
			"StatefulSet": {claims("1Gi"), claims("2Gi")},
		}
		for kind, change := range changes {
			r.Declare(strings.ToLower(kind), framework.ReleaseSpec{Objects: change[:1]})
		}
		for kind := range changes {
			w.Eventually(r.Running(strings.ToLower(kind), 1))
		}
		r.At.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, spec: {containers: [{name: db, image: db}]},
metadata: {name: x-0, ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: x, uid: %s}]}}`, r.At.UID("StatefulSet", "x")))
		done := []framework.Check{r.At.Survives("Pod", "x-0"), r.At.Field("Pod", "x-0", ".metadata.ownerReferences", "")}

		for kind, change := range changes {
			name, survives := strings.ToLower(kind), r.At.Survives(kind, "x")
			done = append(done, r.At.Replaced(kind, "x"), r.Running(name, 2))
			r.Declare(name, framework.ReleaseSpec{Objects: change[1:]})
			w.Eventually(r.Fails(name, kind+" $NS/x", "immutable", "drover.io/recreate"), survives)
			w.Patch(r.Kind, name, allowRecreation)
		}
		w.Eventually(done...)
	})
}

func TestForceReplacesObjects(t *testing.T) {
	w := framework.NewWorkspace(t)
	r := framework.ViaHelmOp(w)
	declare := func(selector string) {
		w.HelmOp("web", "helm: {force: true, values: "+framework.ValuesWith(w, "", workloadYAML("Deployment", "x", selector, ""),
			"{apiVersion: v1, kind: Service, metadata: {name: x}, spec: {ports: [{port: 80}]}}", claimYAML("ReadWriteOnce"))+"}")
	}
	declare("old")
	w.Eventually(r.Running("web", 1))
	r.At.Patch("ConfigMap", "web", "data: {added: by hand}")
	r.At.Patch("PersistentVolumeClaim", "x", "spec: {volumeName: bound}")
	checks := []framework.Check{
		r.Running("web", 2), r.At.Replaced("Deployment", "x"), r.At.Survives("ConfigMap", "web"), r.At.Field("ConfigMap", "web", ".data.added", ""),
		r.At.Survives("PersistentVolumeClaim", "x"), r.At.Field("Service", "x", ".spec.clusterIP", framework.Get[corev1.Service](r.At, "x").Spec.ClusterIP),
	}
	declare("new")
	w.Eventually(checks...)
}

func claimYAML(mode string) string {
	return "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: x}, spec: {accessModes: [" + mode + "], resources: {requests: {storage: 1Gi}}}}"
}

func TestWhatHoldsDataIsNeverRecreated(t *testing.T) {
	framework.ThroughBothAPIs(t, func(w *framework.Workspace, r *framework.Releaser) {
		volume := "{apiVersion: v1, kind: PersistentVolume, metadata: {name: $NS}, spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: %s}}}"
		changes := []struct{ release, kind, name, before, after string }{
			{"claim", "PersistentVolumeClaim", "x", claimYAML("ReadWriteOnce"), claimYAML("ReadWriteMany")},
			{"volume", "PersistentVolume", "$NS", fmt.Sprintf(volume, "/a"), fmt.Sprintf(volume, "/b")},
			{"crd", "CustomResourceDefinition", "widgets.$NS.example.com", widgetCRD(w, "Namespaced", ""), widgetCRD(w, "Cluster", "")},
		}
		for _, c := range changes {
			r.Declare(c.release, framework.ReleaseSpec{Objects: []string{c.before}})
			w.Patch(r.Kind, c.release, allowRecreation)
		}
		w.Eventually(r.At.Field("CustomResourceDefinition", "widgets.$NS.example.com", `.status.conditions[?(@.type=="Established")].status`, "True"))
		var checks []framework.Check
		for _, c := range changes {
			w.Eventually(r.At.Deployed(c.release, 1))
			checks = append(checks, r.Fails(c.release, c.kind, "never recreated"), r.At.Survives(c.kind, c.name), r.At.Field(c.kind, c.name, ".metadata.deletionTimestamp", ""))
			r.Declare(c.release, framework.ReleaseSpec{Objects: []string{c.after}})
		}
		w.Eventually(checks...)
	})
}

func TestInvalidReplacementLeavesTheOldObject(t *testing.T) {
	framework.ThroughBothAPIs(t, func(w *framework.Workspace, r *framework.Releaser) {
		secret := "{apiVersion: v1, kind: Secret, metadata: {name: x}, type: %s, stringData: {password: hunter2-hunter2}}"
		r.Declare("web", framework.ReleaseSpec{Objects: []string{fmt.Sprintf(secret, "Opaque")}})
		w.Eventually(r.Running("web", 1))
		untouched := r.At.Untouched("Secret", "x")
		r.Declare("web", framework.ReleaseSpec{Objects: []string{fmt.Sprintf(secret, "kubernetes.io/tls")}})
		w.Eventually(r.Fails("web", "Secret $NS/x", "tls.crt"), untouched, w.Silent(r.Kind, "web", "hunter2"))
	})
}

func TestUpgradeMergesThreeWays(t *testing.T) {
	w := framework.NewWorkspace(t)
	r := framework.ViaHelmOp(w)
	w.Repo.Publish(sandbox.App("app", "2.0.0").With("crds/widget.yaml", widgetCRD(w, "Namespaced", "a: {type: integer}, b: {type: integer}, c: {type: integer}")))
	declare := func(secret, ports, widget string) {
		r.Declare("web", framework.ReleaseSpec{Version: "2.0.0", Objects: []string{
			"{apiVersion: v1, kind: Secret, metadata: {name: x}, stringData: {" + secret + "}}",
			"{apiVersion: v1, kind: Service, metadata: {name: x}, spec: {ports: [" + ports + "]}}", widgetYAML("x", widget),
		}})
	}
	widget := w.Expand("Widget.$NS.example.com")
	declare("kept: a, dropped: b", "{name: tcp, port: 53}", "a: 1, b: 2")
	w.Eventually(r.Running("web", 1))
	r.At.Patch("Secret", "x", "stringData: {kept: edited, added: c}")
	r.At.Patch(widget, "x", "spec: {c: 3}")
	declare("kept: a", "{name: tcp, port: 53}, {name: udp, port: 53, protocol: UDP}", "a: 9007199254740993")
	w.Eventually(r.Running("web", 2), r.At.Data("Secret", "x", "kept", "a", "added", "c"), r.At.Field("Service", "x", ".spec.ports[*].protocol", "TCP UDP"))
	spec := r.At.Kubectl("get", "widgets.$NS.example.com", "x", "-o=jsonpath={.spec}").Output()
	w.Now(func() error {
		return framework.Expect(spec == `{"a":9007199254740993,"c":3}`, "the Widget has %s", spec)
	})
}

func TestCRDsAreUpgradedFirstAndKept(t *testing.T) {
	framework.Everywhere(t, func(w *framework.Workspace, r *framework.Releaser) {
		const crd, kind = "widgets.$NS.example.com", "CustomResourceDefinition"
		w.Repo.Publish(sandbox.App("app", "2.0.0").With("crds/widget.yaml", widgetCRD(w, "Namespaced", "old: {type: string}")))
		w.Repo.Publish(sandbox.App("app", "3.0.0").With("crds/widget.yaml", widgetCRD(w, "Namespaced", "new: {type: string}")))
		served := configMapYAML("served", `{{ .Capabilities.APIVersions.Has (print .Release.Namespace ".example.com/v1/Widget") }}`)
		r.Declare("web", framework.ReleaseSpec{Version: "2.0.0", Objects: []string{widgetYAML("x", "old: a"), strings.ReplaceAll(served, `\"`, "`")}})
		w.Eventually(r.Running("web", 1), r.At.Data("ConfigMap", "served", "key", "true"))
		survives := r.At.Survives(kind, crd)

		// The old definition would prune the new field.
		r.Declare("web", framework.ReleaseSpec{Version: "3.0.0", Objects: []string{widgetYAML("x", "new: b")}})
		w.Eventually(r.Running("web", 2), r.At.Field(w.Expand("Widget.$NS.example.com"), "x", ".spec.new", "b"))

		// An older chart that is installed beside it takes nothing back.
		r.Declare("other", framework.ReleaseSpec{Version: "2.0.0"})
		w.Eventually(r.Running("other", 1), w.Event(r.Kind, "other", "CRDSkipped", crd))
		w.Delete(r.Kind, "web")
		w.Eventually(r.Gone("web"), survives, r.At.Field(kind, crd, ".metadata.deletionTimestamp", ""),
			r.At.Field(kind, crd, ".spec.versions[0].schema.openAPIV3Schema.properties.spec.properties.new.type", "string"))
	})
}

func TestCRDsGoOnlyWithDeleteCRDResources(t *testing.T) {
	w := framework.NewWorkspace(t)
	r := framework.ViaHelmOp(w)
	crd := func(name string) string {
		return strings.NewReplacer("widget", name, "Widget", "X"+name).Replace(widgetCRD(w, "Namespaced", ""))
	}
	w.Repo.Publish(sandbox.App("app", "2.0.0").With("crds/a.yaml", crd("filed")))
	precious := strings.Replace(crd("gem"), "metadata: {", "metadata: {annotations: {helm.sh/resource-policy: keep}, ", 1)
	// A forced namespace does not refuse the crds directory, and a template may use the definition beside it.
	w.HelmOp("filed", "{namespace: $NS, deleteCRDResources: true, helm: {version: 2.0.0}}")
	w.HelmOp("templated", "{deleteCRDResources: true, helm: {timeoutSeconds: 600, values: "+framework.ValuesWith(w, "", crd("templated"), precious)+"}}")
	r.Declare("kept", framework.ReleaseSpec{Objects: []string{widgetCRD(w, "Namespaced", ""), widgetYAML("x", "")}})
	w.Eventually(r.Running("filed", 1), r.Running("templated", 1), r.Running("kept", 1), r.At.Exists("CustomResourceDefinition", "fileds.$NS.example.com"))
	for _, name := range []string{"filed", "templated", "kept"} {
		w.Delete("HelmOp", name)
	}
	w.Eventually(r.Gone("kept"), r.Gone("templated"), r.At.Absent("CustomResourceDefinition", "fileds.$NS.example.com"), r.At.Absent("CustomResourceDefinition", "templateds.$NS.example.com"))
	for _, name := range []string{"widgets", "gems"} {
		w.Now(r.At.Field("CustomResourceDefinition", name+".$NS.example.com", ".metadata.deletionTimestamp", ""))
	}
}

func TestUpgradeFromAnAPIThatWasDropped(t *testing.T) {
	framework.ThroughBothAPIs(t, func(w *framework.Workspace, r *framework.Releaser) {
		r.Declare("web", framework.ReleaseSpec{Objects: []string{workloadYAML("Deployment", "kept", "a", ""), workloadYAML("Deployment", "dropped", "b", "")}})
		w.Eventually(r.Running("web", 1))
		survives, old := r.At.Survives("Deployment", "kept"), r.At.LastRevision("web")
		old.Manifest = strings.ReplaceAll(old.Manifest, "apps/v1", "extensions/v1beta1") + "\n---\n{apiVersion: policy/v1beta1, kind: PodSecurityPolicy, metadata: {name: x}}\n"
		framework.NoError(w.T, r.At.HelmStorage().Update(old))
		r.Declare("web", framework.ReleaseSpec{Objects: []string{workloadYAML("Deployment", "kept", "a", "replicas: 2")}})
		w.Eventually(r.Running("web", 2), survives, r.At.Field("Deployment", "kept", ".spec.replicas", "2"), r.At.Absent("Deployment", "dropped"))
	})
}

func TestObjectsThatAskToBeKeptStay(t *testing.T) {
	framework.ThroughBothAPIs(t, func(w *framework.Workspace, r *framework.Releaser) {
		kept := "{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, annotations: {helm.sh/resource-policy: keep}}}"
		r.Declare("web", framework.ReleaseSpec{Objects: []string{fmt.Sprintf(kept, "a"), fmt.Sprintf(kept, "b")}})
		w.Eventually(r.Running("web", 1))
		r.Declare("web", framework.ReleaseSpec{Objects: []string{fmt.Sprintf(kept, "b")}})
		w.Eventually(r.Running("web", 2))
		w.Delete(r.Kind, "web")
		w.Eventually(r.Gone("web"))
		w.Now(r.At.Exists("ConfigMap", "a"), r.At.Exists("ConfigMap", "b"))
	})
}

func TestChartSeesTheTargetCluster(t *testing.T) {
	framework.ThroughBothAPIs(t, func(w *framework.Workspace, r *framework.Releaser) {
		r.At.Namespace("$NS")
		r.At.ConfigMap("fact", "key", "here")
		facts := []string{`apiVersion: v1
kind: ConfigMap
metadata: {name: seen}
data:
  lookup: {{ (lookup "v1" "ConfigMap" .Release.Namespace "fact").data.key }}
  missing: "{{ len (lookup "v1" "Secret" .Release.Namespace "none") }}"
  version: {{ .Capabilities.KubeVersion.Version }}
  widgets: "{{ .Capabilities.APIVersions.Has "$NS.example.com/v1/Widget" }}"`}
		version, err := r.At.API.Client.Discovery().ServerVersion()
		framework.NoError(w.T, err)
		seen := func(widgets string) framework.Check {
			return r.At.Data("ConfigMap", "seen", "lookup", "here", "missing", "0", "version", version.GitVersion, "widgets", widgets)
		}
		r.Declare("web", framework.ReleaseSpec{Objects: facts})
		w.Eventually(r.Running("web", 1), seen("false"))

		r.At.Apply(widgetCRD(w, "Namespaced", ""))
		w.Eventually(func() error {
			_, err := r.At.API.Client.Discovery().ServerResourcesForGroupVersion(w.NS + ".example.com/v1")
			return err
		})
		r.Declare("web", framework.ReleaseSpec{Values: "a: 2", Objects: facts})
		w.Eventually(r.Running("web", 2))
		w.Now(seen("true"))
	})
}

func TestValuesAreCheckedAgainstTheSchema(t *testing.T) {
	framework.ThroughBothAPIs(t, func(w *framework.Workspace, r *framework.Releaser) {
		w.Repo.Publish(sandbox.App("app", "2.0.0").With("values.schema.json", `{"properties": {"db": {"properties": {"port": {"type": "integer"}}}}}`))
		r.Declare("web", framework.ReleaseSpec{Version: "2.0.0", Values: "db: {port: 5432}"})
		w.Eventually(r.Running("web", 1))
		r.Declare("web", framework.ReleaseSpec{Version: "2.0.0", Values: "db: {port: misplaced}"})
		w.Eventually(r.Fails("web", "db.port", "integer"))
		w.Now(r.At.Revisions("web", "1:deployed"), w.Silent(r.Kind, "web", "misplaced"))
		if r.Kind == "HelmOp" {
			w.HelmOp("web", "helm: {version: 2.0.0, skipSchemaValidation: true, values: {db: {port: misplaced}}}")
			w.Eventually(r.Running("web", 2))
		}
	})
}

func TestDisableDNS(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, values := w.Cluster("one"), framework.ValuesWith(w, "", configMapYAML("unresolved", "{{ getHostByName `localhost` | empty }}"))
	for _, disabled := range []string{"true", "false"} {
		w.HelmOp("web", "helm: {disableDNS: "+disabled+", values: "+values+"}")
		w.Eventually(one.Data("ConfigMap", "unresolved", "key", disabled))
	}
}

func TestChartDeclaresItsOwnNamespace(t *testing.T) {
	w := framework.NewWorkspace(t)
	const namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: '{{ .Release.Namespace }}'}}"
	// A HelmChart uninstalls a failed install before the next, and an atomic HelmOp at once.
	for _, r := range []*framework.Releaser{framework.ViaHelmChart(w), framework.ViaHelmOp(w)} {
		own := w.NS + "-" + strings.ToLower(r.Kind)
		r.Declare("web", framework.ReleaseSpec{Namespace: own, Atomic: true, Objects: []string{namespace, invalidService}})
		w.Eventually(r.Fails("web", "broken"))
		survives := framework.AllOf(r.At.Survives("Namespace", own), r.At.Field("Namespace", own, ".metadata.deletionTimestamp", ""))
		r.Declare("web", framework.ReleaseSpec{Namespace: own, Objects: []string{namespace}})
		w.Eventually(w.Ready(r.Kind, "web"), r.At.In(own).Deployed("web", 1), survives)
	}
}
