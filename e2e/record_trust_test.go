package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"helm.sh/helm/v3/pkg/release"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

const recordSignature = "drover.io/signature"

// A storedRecord is a Helm record as someone sees it who may read and write the namespace's Secrets.
type storedRecord struct {
	secret *corev1.Secret
	*release.Release
	Stamp map[string]json.RawMessage `json:"drover,omitempty"`
}

func recordName(name string, revision int) string {
	return fmt.Sprintf("sh.helm.release.v1.%s.v%d", name, revision)
}

func readRecord(p framework.Client, name string, revision int) *storedRecord {
	p.T.Helper()
	r := &storedRecord{secret: framework.Get[corev1.Secret](p, recordName(name, revision))}
	unpacked, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(r.secret.Data["release"])))
	framework.NoError(p.T, err)
	framework.NoError(p.T, json.NewDecoder(unpacked).Decode(r))
	return r
}

// writeRecord replaces the record, or makes a copy of it if it comes from another namespace.
func writeRecord(p framework.Client, r *storedRecord) {
	p.T.Helper()
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	framework.NoError(p.T, json.NewEncoder(writer).Encode(r))
	framework.NoError(p.T, writer.Close())
	secret, secrets := r.secret.DeepCopy(), p.API.Client.CoreV1().Secrets(p.NS)
	secret.Data["release"] = base64.StdEncoding.AppendEncode(nil, packed.Bytes())
	var err error
	if secret.ResourceVersion = ""; secret.Namespace == p.NS {
		_, err = secrets.Update(p.T.Context(), secret, metav1.UpdateOptions{})
	} else {
		secret.Namespace, secret.UID = p.NS, ""
		_, err = secrets.Create(p.T.Context(), secret, metav1.CreateOptions{})
	}
	framework.NoError(p.T, err)
}

// withoutSignature makes it a record from before records were signed.
func (r *storedRecord) withoutSignature() *storedRecord {
	delete(r.secret.Annotations, recordSignature)
	delete(r.Stamp, "marks")
	return r
}

// planted adds a pre-delete hook and an object to the record, which make the ClusterRoles $NS-hook and $NS-object.
func (r *storedRecord) planted(w *framework.Workspace) *storedRecord {
	r.Hooks = append(r.Hooks, &release.Hook{
		Name: w.Expand("$NS-hook"), Kind: "ClusterRole", Path: "app/templates/planted.yaml",
		Events: []release.HookEvent{release.HookPreDelete}, Manifest: w.Expand(clusterRoleYAML("$NS-hook", "get")),
	})
	r.Manifest += "\n---\n" + w.Expand(clusterRoleYAML("$NS-object", "get")) + "\n"
	return r
}

func nothingPlanted(p framework.Client) framework.Check {
	return framework.AllOf(p.Absent("ClusterRole", "$NS-hook"), p.Absent("ClusterRole", "$NS-object"))
}

func recordIsSigned(p framework.Client, name string, revision int) framework.Check {
	return framework.Matches(p, recordName(name, revision), func(secret *corev1.Secret) error {
		return framework.Expect(strings.HasPrefix(secret.Annotations[recordSignature], "v1:"), "%s has no signature", secret.Name)
	})
}

// farewellHook leaves the ConfigMap farewell-RELEASE when the release is uninstalled.
const farewellHook = `{apiVersion: v1, kind: ConfigMap, metadata: {name: "farewell-{{ .Release.Name }}", annotations: {helm.sh/hook: pre-delete}}}`

func TestEditedRecordIsPutRightAndNotActedOn(t *testing.T) {
	framework.Everywhere(t, func(w *framework.Workspace, r *framework.Releaser) {
		edits := map[string]func(*storedRecord){
			"edited":    func(*storedRecord) {},
			"unsigned":  func(record *storedRecord) { record.withoutSignature() },
			"unstamped": func(record *storedRecord) { record.withoutSignature().Stamp = nil },
		}
		for name := range edits {
			r.Declare(name, framework.ReleaseSpec{Objects: []string{farewellHook}})
		}
		for name, edit := range edits {
			w.Eventually(r.Running(name, 1))
			record := readRecord(r.At, name, 1).planted(w)
			edit(record)
			writeRecord(r.At, record)
		}
		for name := range edits {
			w.Eventually(w.Event(r.Kind, name, "UnverifiedRecord", "$NS-hook", "$NS-object"), recordIsSigned(r.At, name, 1), r.Running(name, 1))
			w.Delete(r.Kind, name)
		}
		for name := range edits {
			w.Eventually(r.Gone(name), r.At.Exists("ConfigMap", "farewell-"+name))
		}
		w.Now(nothingPlanted(r.At))
	})
}

func TestCopiedRecordIsReportedAndLeft(t *testing.T) {
	framework.Everywhere(t, func(w *framework.Workspace, r *framework.Releaser) {
		r.Declare("web", framework.ReleaseSpec{})
		w.Eventually(r.Running("web", 1))
		r.At.Namespace("$NS-tenant")
		tenant := r.At.In("$NS-tenant")
		left := nothingPlanted(r.At)
		reported := w.Condition("HelmChart", "web", "Leftovers", "True", "$NS-tenant/web", "signature")
		if r.Kind == "HelmOp" {
			// This one names an owner that does not exist, which is what a sweep looks for.
			r.At.Namespace("$NS-ownerless")
			ownerless, record := r.At.In("$NS-ownerless"), readRecord(r.At, "web", 1).planted(w)
			record.secret.Labels["drover.io/owner"] = "v1-bundle-gone"
			writeRecord(ownerless, record)
			left = framework.AllOf(left, ownerless.Untouched("Secret", recordName("web", 1)))
			reported = w.Condition(framework.FleetCluster, "one", "Leftovers", "True", "$NS-ownerless/web", "signature")
		}
		writeRecord(tenant, readRecord(r.At, "web", 1).planted(w))
		left = framework.AllOf(left, tenant.Untouched("Secret", recordName("web", 1)))
		r.Declare("web", framework.ReleaseSpec{Values: "a: 2"})
		w.Eventually(r.Running("web", 2), w.Event(r.Kind, "web", "UnverifiedRecord", "$NS-tenant/web"), left)
		w.Eventually(reported)
		w.Delete(r.Kind, "web")
		w.Eventually(r.Gone("web"), left)
	})
}

func TestForgedRecordGetsNoWriteAndNoUninstall(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		one := w.Cluster("one")
		values := framework.ValuesWith(w, "", clusterRoleYAML("$NS", "get"), farewellHook)
		w.HelmOp("web", "{correctDrift: {enabled: true}, helm: {values: "+values+"}}")
		w.Eventually(w.Ready("HelmOp", "web"), one.Deployed("web", 1))
		asDeclared := framework.AllOf(one.Untouched("ClusterRole", "$NS"), nothingPlanted(one.Client), one.Absent("ConfigMap", "farewell-web"))

		// Drift correction would write what the manifest says.
		record := readRecord(one.Client, "web", 1).planted(w).withoutSignature()
		record.Manifest = strings.Replace(record.Manifest, "- get", "- delete", 1)
		writeRecord(one.Client, record)
		w.Eventually(w.Event("HelmOp", "web", "UnverifiedRecord", "ClusterRole $NS,"), recordIsSigned(one.Client, "web", 1), w.Ready("HelmOp", "web"))
		w.Now(asDeclared)

		// An uninstall that was interrupted would be finished.
		record = readRecord(one.Client, "web", 1).planted(w)
		record.Info.Status = release.StatusUninstalling
		writeRecord(one.Client, record)
		w.Eventually(recordIsSigned(one.Client, "web", 1), one.Deployed("web", 0), w.Ready("HelmOp", "web"))
		w.Now(asDeclared)
	})
}

func TestUnsignedRecordKeepsItsRandomValuesAndItsHooks(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		one := w.Cluster("one")
		random := `{apiVersion: v1, kind: Secret, metadata: {name: "{{ .Release.Name }}"}, stringData: {password: "{{ randAlphaNum 20 }}"}}`
		names := []string{"running", "paused"}
		for _, name := range names {
			w.HelmOp(name, "{correctDrift: {enabled: true}, helm: {values: "+framework.ValuesWith(w, "", random, farewellHook)+"}}")
		}
		for _, name := range names {
			w.Eventually(w.Ready("HelmOp", name), one.Deployed(name, 1))
		}
		w.Patch("HelmOp", "paused", "spec: {paused: true}")
		w.Eventually(w.In(one.ClusterNS).Field("BundleDeployment", "paused", ".spec.paused", "true"))
		for _, name := range names {
			untouched, record := one.Untouched("Secret", name), readRecord(one.Client, name, 1)
			writeRecord(one.Client, record.withoutSignature())
			w.Eventually(recordIsSigned(one.Client, name, 1), one.Deployed(name, 1), untouched)
			if signed := readRecord(one.Client, name, 1); signed.Manifest != record.Manifest {
				w.T.Fatalf("the manifest of %s was changed when it was signed", name)
			}
		}
		w.Repo.Cut()
		for _, name := range names {
			w.Delete("HelmOp", name)
		}
		for _, name := range names {
			w.Eventually(w.Absent("HelmOp", name), one.NoRelease(name), one.Absent("Secret", name), one.Exists("ConfigMap", "farewell-"+name))
		}
	})
}

func TestUnsignedRecordsFoundAtAStart(t *testing.T) {
	w := framework.SerialWorkspace(t)
	offline := w.Another()
	releasers := []*framework.Releaser{framework.ViaHelmOp(w), framework.ViaHelmChart(w), framework.ViaHelmOp(offline), framework.ViaHelmChart(offline)}
	for _, r := range releasers {
		r.Declare("web", framework.ReleaseSpec{Objects: []string{farewellHook}})
	}
	for _, r := range releasers {
		r.Workspace.Eventually(r.Running("web", 1))
	}
	w.WhileDown(func() {
		for _, r := range releasers {
			writeRecord(r.At, readRecord(r.At, "web", 1).planted(r.Workspace).withoutSignature())
			if r.Workspace == w {
				w.Delete(r.Kind, "web")
			}
		}
		offline.Repo.Cut()
	})
	// Without its chart a release runs on, and its uninstall waits rather than run or skip what the record says.
	for _, r := range releasers[2:] {
		offline.Eventually(offline.Event(r.Kind, "web", "UnverifiedRecord", "checking it against the chart failed"))
		offline.Now(r.At.Deployed("web", 1))
		offline.Delete(r.Kind, "web")
		offline.Eventually(offline.Reports(r.Kind, "web", "delete hooks", "helm uninstall"), r.At.Exists("ConfigMap", "web"))
	}
	offline.Repo.Restore()
	for _, r := range releasers {
		r.Workspace.Eventually(r.Gone("web"), r.At.Exists("ConfigMap", "farewell-web"), nothingPlanted(r.At))
	}
}

func TestAtomicTakeoverRollsBackToWhatRan(t *testing.T) {
	w := framework.NewWorkspace(t)
	r := framework.ViaHelmOp(w)
	r.At.Namespace("$NS")
	r.At.Helm3("install", "web", "app", "--repo=$REPO", "--set=from=helm").Output()
	writeRecord(r.At, readRecord(r.At, "web", 1).planted(w))
	r.Declare("web", framework.ReleaseSpec{TakeOwnership: true, Atomic: true, Values: "from: drover", Objects: []string{invalidService}})
	w.Eventually(r.Fails("web", "rolled back to revision 1"), r.At.Deployed("web", 3), r.At.Values("web", "from: helm"))
	w.Delete("HelmOp", "web")
	w.Eventually(r.Gone("web"), nothingPlanted(r.At))
}

func TestDeploysWithoutTheRightToTheSigningKey(t *testing.T) {
	w := framework.NewWorkspace(t)
	one := w.Cluster("one")
	one.Proxy.Inject(sandbox.Fault{Path: "/namespaces/kube-system/secrets", Status: 403})
	w.HelmOp("web", "helm: {values: "+framework.ValuesWith(w, "", farewellHook)+"}")
	w.Eventually(w.Ready("HelmOp", "web"), recordIsSigned(one.Client, "web", 1))
	w.Delete("HelmOp", "web")
	w.Eventually(w.Absent("HelmOp", "web"), one.NoRelease("web"), one.Exists("ConfigMap", "farewell-web"))
}

func TestRecordOfANewerFormatIsRefused(t *testing.T) {
	framework.ThroughBothAPIs(t, func(w *framework.Workspace, r *framework.Releaser) {
		r.Declare("web", framework.ReleaseSpec{})
		w.Eventually(r.Running("web", 1))
		record := readRecord(r.At, "web", 1)
		record.Stamp["format"], record.Stamp["removal"] = json.RawMessage("2"), json.RawMessage(`"of another type"`)
		writeRecord(r.At, record)
		untouched := framework.AllOf(r.At.Untouched("Secret", recordName("web", 1)), r.At.Untouched("ConfigMap", "web"))
		r.Declare("web", framework.ReleaseSpec{Values: "a: 2"})
		w.Eventually(r.Fails("web", recordName("web", 1), "format 2", "upgrade Drover"), untouched)
	})
}

func TestKeepResourcesOutlastsAMove(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		one := w.Cluster("one")
		values := framework.ValuesWith(w, "", clusterRoleYAML("$NS", "get"), farewellHook)
		w.HelmOp("web", "{keepResources: true, helm: {releaseName: old, values: "+values+"}}")
		w.Eventually(w.Ready("HelmOp", "web"), one.Deployed("old", 1))
		kept := framework.AllOf(one.Survives("ConfigMap", "old"), one.Survives("ClusterRole", "$NS"), one.Absent("ConfigMap", "farewell-old"))
		w.HelmOp("web", "{keepResources: true, helm: {releaseName: new, values: "+values+"}}")
		w.Eventually(w.Ready("HelmOp", "web"), one.Deployed("new", 1), one.NoRelease("old"), kept)

		// The release that goes was deployed with the option, whatever the new one has.
		kept = framework.AllOf(kept, one.Survives("ConfigMap", "new"))
		w.HelmOp("web", "{defaultNamespace: $NS-new, helm: {releaseName: new, values: "+values+"}}")
		w.Eventually(w.Ready("HelmOp", "web"), one.In("$NS-new").Deployed("new", 1), one.NoRelease("new"), kept)
	})
}
