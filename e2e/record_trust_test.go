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

func (p place) readRecord(name string, revision int) *storedRecord {
	p.t.Helper()
	r := &storedRecord{secret: get[corev1.Secret](p, recordName(name, revision))}
	unpacked, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(r.secret.Data["release"])))
	noError(p.t, err)
	noError(p.t, json.NewDecoder(unpacked).Decode(r))
	return r
}

// writeRecord replaces the record, or makes a copy of it if it comes from another namespace.
func (p place) writeRecord(r *storedRecord) {
	p.t.Helper()
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	noError(p.t, json.NewEncoder(writer).Encode(r))
	noError(p.t, writer.Close())
	secret, secrets := r.secret.DeepCopy(), p.API.Client.CoreV1().Secrets(p.NS)
	secret.Data["release"] = base64.StdEncoding.AppendEncode(nil, packed.Bytes())
	var err error
	if secret.ResourceVersion = ""; secret.Namespace == p.NS {
		_, err = secrets.Update(p.t.Context(), secret, metav1.UpdateOptions{})
	} else {
		secret.Namespace, secret.UID = p.NS, ""
		_, err = secrets.Create(p.t.Context(), secret, metav1.CreateOptions{})
	}
	noError(p.t, err)
}

// withoutSignature makes it a record from before records were signed.
func (r *storedRecord) withoutSignature() *storedRecord {
	delete(r.secret.Annotations, recordSignature)
	delete(r.Stamp, "marks")
	return r
}

// planted adds a pre-delete hook and an object to the record, which make the ClusterRoles $NS-hook and $NS-object.
func (r *storedRecord) planted(w *workspace) *storedRecord {
	r.Hooks = append(r.Hooks, &release.Hook{
		Name: w.Expand("$NS-hook"), Kind: "ClusterRole", Path: "app/templates/planted.yaml",
		Events: []release.HookEvent{release.HookPreDelete}, Manifest: w.Expand(clusterRoleYAML("$NS-hook", "get")),
	})
	r.Manifest += "\n---\n" + w.Expand(clusterRoleYAML("$NS-object", "get")) + "\n"
	return r
}

func (p place) nothingPlanted() check {
	return allOf(p.Absent("ClusterRole", "$NS-hook"), p.Absent("ClusterRole", "$NS-object"))
}

func (p place) recordIsSigned(name string, revision int) check {
	return matches(p, recordName(name, revision), func(secret *corev1.Secret) error {
		return expect(strings.HasPrefix(secret.Annotations[recordSignature], "v1:"), "%s has no signature", secret.Name)
	})
}

// farewellHook leaves the ConfigMap farewell-RELEASE when the release is uninstalled.
const farewellHook = `{apiVersion: v1, kind: ConfigMap, metadata: {name: "farewell-{{ .Release.Name }}", annotations: {helm.sh/hook: pre-delete}}}`

func TestEditedRecordIsPutRightAndNotActedOn(t *testing.T) {
	everywhere(t, func(w *workspace, r *releaser) {
		edits := map[string]func(*storedRecord){
			"edited":    func(*storedRecord) {},
			"unsigned":  func(record *storedRecord) { record.withoutSignature() },
			"unstamped": func(record *storedRecord) { record.withoutSignature().Stamp = nil },
		}
		for name := range edits {
			r.Declare(name, declared{Objects: []string{farewellHook}})
		}
		for name, edit := range edits {
			w.Eventually(r.Running(name, 1))
			record := r.At.readRecord(name, 1).planted(w)
			edit(record)
			r.At.writeRecord(record)
		}
		for name := range edits {
			w.Eventually(w.Event(r.Kind, name, "UnverifiedRecord", "$NS-hook", "$NS-object"), r.At.recordIsSigned(name, 1), r.Running(name, 1))
			w.Delete(r.Kind, name)
		}
		for name := range edits {
			w.Eventually(r.Gone(name), r.At.Exists("ConfigMap", "farewell-"+name))
		}
		w.Now(r.At.nothingPlanted())
	})
}

func TestCopiedRecordIsReportedAndLeft(t *testing.T) {
	everywhere(t, func(w *workspace, r *releaser) {
		r.Declare("web", declared{})
		w.Eventually(r.Running("web", 1))
		r.At.Namespace("$NS-tenant")
		tenant := r.At.In("$NS-tenant")
		left := r.At.nothingPlanted()
		reported := w.Condition("HelmChart", "web", "Leftovers", "True", "$NS-tenant/web", "signature")
		if r.Kind == "HelmOp" {
			// This one names an owner that does not exist, which is what a sweep looks for.
			r.At.Namespace("$NS-ownerless")
			ownerless, record := r.At.In("$NS-ownerless"), r.At.readRecord("web", 1).planted(w)
			record.secret.Labels["drover.io/owner"] = "v1-bundle-gone"
			ownerless.writeRecord(record)
			left = allOf(left, ownerless.Untouched("Secret", recordName("web", 1)))
			reported = w.Condition(fleetCluster, "one", "Leftovers", "True", "$NS-ownerless/web", "signature")
		}
		tenant.writeRecord(r.At.readRecord("web", 1).planted(w))
		left = allOf(left, tenant.Untouched("Secret", recordName("web", 1)))
		r.Declare("web", declared{Values: "a: 2"})
		w.Eventually(r.Running("web", 2), w.Event(r.Kind, "web", "UnverifiedRecord", "$NS-tenant/web"), left)
		w.Eventually(reported)
		w.Delete(r.Kind, "web")
		w.Eventually(r.Gone("web"), left)
	})
}

func TestForgedRecordGetsNoWriteAndNoUninstall(t *testing.T) {
	inEachPlacement(t, func(_ *testing.T, w *workspace) {
		one := w.Cluster("one")
		values := valuesWith(w, "", clusterRoleYAML("$NS", "get"), farewellHook)
		w.HelmOp("web", "{correctDrift: {enabled: true}, helm: {values: "+values+"}}")
		w.Eventually(w.Ready("HelmOp", "web"), one.Deployed("web", 1))
		asDeclared := allOf(one.Untouched("ClusterRole", "$NS"), one.nothingPlanted(), one.Absent("ConfigMap", "farewell-web"))

		// Drift correction would write what the manifest says.
		record := one.readRecord("web", 1).planted(w).withoutSignature()
		record.Manifest = strings.Replace(record.Manifest, "- get", "- delete", 1)
		one.writeRecord(record)
		w.Eventually(w.Event("HelmOp", "web", "UnverifiedRecord", "ClusterRole $NS,"), one.recordIsSigned("web", 1), w.Ready("HelmOp", "web"))
		w.Now(asDeclared)

		// An uninstall that was interrupted would be finished.
		record = one.readRecord("web", 1).planted(w)
		record.Info.Status = release.StatusUninstalling
		one.writeRecord(record)
		w.Eventually(one.recordIsSigned("web", 1), one.Deployed("web", 0), w.Ready("HelmOp", "web"))
		w.Now(asDeclared)
	})
}

func TestUnsignedRecordKeepsItsRandomValuesAndItsHooks(t *testing.T) {
	inEachPlacement(t, func(_ *testing.T, w *workspace) {
		one := w.Cluster("one")
		random := `{apiVersion: v1, kind: Secret, metadata: {name: "{{ .Release.Name }}"}, stringData: {password: "{{ randAlphaNum 20 }}"}}`
		names := []string{"running", "paused"}
		for _, name := range names {
			w.HelmOp(name, "{correctDrift: {enabled: true}, helm: {values: "+valuesWith(w, "", random, farewellHook)+"}}")
		}
		for _, name := range names {
			w.Eventually(w.Ready("HelmOp", name), one.Deployed(name, 1))
		}
		w.Patch("HelmOp", "paused", "spec: {paused: true}")
		w.Eventually(w.In(one.ClusterNS).Field("BundleDeployment", "paused", ".spec.paused", "true"))
		for _, name := range names {
			untouched, record := one.Untouched("Secret", name), one.readRecord(name, 1)
			one.writeRecord(record.withoutSignature())
			w.Eventually(one.recordIsSigned(name, 1), one.Deployed(name, 1), untouched)
			if signed := one.readRecord(name, 1); signed.Manifest != record.Manifest {
				w.t.Fatalf("the manifest of %s was changed when it was signed", name)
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
	w := serialWorkspace(t)
	offline := w.Another()
	releasers := []*releaser{viaHelmOp(w), viaHelmChart(w), viaHelmOp(offline), viaHelmChart(offline)}
	for _, r := range releasers {
		r.Declare("web", declared{Objects: []string{farewellHook}})
	}
	for _, r := range releasers {
		r.w.Eventually(r.Running("web", 1))
	}
	w.WhileDown(func() {
		for _, r := range releasers {
			r.At.writeRecord(r.At.readRecord("web", 1).planted(r.w).withoutSignature())
			if r.w == w {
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
		r.w.Eventually(r.Gone("web"), r.At.Exists("ConfigMap", "farewell-web"), r.At.nothingPlanted())
	}
}

func TestAtomicTakeoverRollsBackToWhatRan(t *testing.T) {
	w := newWorkspace(t)
	r := viaHelmOp(w)
	r.At.Namespace("$NS")
	r.At.Helm3("install", "web", "app", "--repo=$REPO", "--set=from=helm").Output()
	r.At.writeRecord(r.At.readRecord("web", 1).planted(w))
	r.Declare("web", declared{TakeOwnership: true, Atomic: true, Values: "from: drover", Objects: []string{invalidService}})
	w.Eventually(r.Fails("web", "rolled back to revision 1"), r.At.Deployed("web", 3), r.At.Values("web", "from: helm"))
	w.Delete("HelmOp", "web")
	w.Eventually(r.Gone("web"), r.At.nothingPlanted())
}

func TestDeploysWithoutTheRightToTheSigningKey(t *testing.T) {
	w := newWorkspace(t)
	one := w.Cluster("one")
	one.Proxy.Inject(sandbox.Fault{Path: "/namespaces/kube-system/secrets", Status: 403})
	w.HelmOp("web", "helm: {values: "+valuesWith(w, "", farewellHook)+"}")
	w.Eventually(w.Ready("HelmOp", "web"), one.recordIsSigned("web", 1))
	w.Delete("HelmOp", "web")
	w.Eventually(w.Absent("HelmOp", "web"), one.NoRelease("web"), one.Exists("ConfigMap", "farewell-web"))
}

func TestRecordOfANewerFormatIsRefused(t *testing.T) {
	throughBothAPIs(t, func(w *workspace, r *releaser) {
		r.Declare("web", declared{})
		w.Eventually(r.Running("web", 1))
		record := r.At.readRecord("web", 1)
		record.Stamp["format"], record.Stamp["removal"] = json.RawMessage("2"), json.RawMessage(`"of another type"`)
		r.At.writeRecord(record)
		untouched := allOf(r.At.Untouched("Secret", recordName("web", 1)), r.At.Untouched("ConfigMap", "web"))
		r.Declare("web", declared{Values: "a: 2"})
		w.Eventually(r.Fails("web", recordName("web", 1), "format 2", "upgrade Drover"), untouched)
	})
}

func TestKeepResourcesOutlastsAMove(t *testing.T) {
	inEachPlacement(t, func(_ *testing.T, w *workspace) {
		one := w.Cluster("one")
		values := valuesWith(w, "", clusterRoleYAML("$NS", "get"), farewellHook)
		w.HelmOp("web", "{keepResources: true, helm: {releaseName: old, values: "+values+"}}")
		w.Eventually(w.Ready("HelmOp", "web"), one.Deployed("old", 1))
		kept := allOf(one.Survives("ConfigMap", "old"), one.Survives("ClusterRole", "$NS"), one.Absent("ConfigMap", "farewell-old"))
		w.HelmOp("web", "{keepResources: true, helm: {releaseName: new, values: "+values+"}}")
		w.Eventually(w.Ready("HelmOp", "web"), one.Deployed("new", 1), one.NoRelease("old"), kept)

		// The release that goes was deployed with the option, whatever the new one has.
		kept = allOf(kept, one.Survives("ConfigMap", "new"))
		w.HelmOp("web", "{defaultNamespace: $NS-new, helm: {releaseName: new, values: "+values+"}}")
		w.Eventually(w.Ready("HelmOp", "web"), one.In("$NS-new").Deployed("new", 1), one.NoRelease("new"), kept)
	})
}
