package release

import (
	"encoding/base64"
	"encoding/json"
	"math/rand"
	"reflect"
	"strings"
	"testing"

	helm "helm.sh/helm/v3/pkg/release"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

// The values in this file are in clusters. A change to one makes an upgrade of Drover upgrade, refuse or orphan releases.

func TestStoredDigests(t *testing.T) {
	full := Inputs{
		ChartID: "c", Nonce: "1", ForceNamespace: true, AnnotateCRDs: true, EnableDNS: true,
		Values:       map[string]any{"z": []any{1.5, nil, true}, "a": map[string]any{"text": "<b>", "big": int64(9007199254740993)}},
		ObjectLabels: map[string]string{"l": "v"}, ObjectAnnotations: map[string]string{"a": "v"},
	}
	const least, most = "v1:fc00efba0741bca11b3a2d42e6f6389c", "v1:73b00cdd508d4c1e7ee9a525afc35615"
	tracked := Desired{Inputs: full, Tracked: full.Values}
	tracked.Values = map[string]any{"untracked": 1}
	for name, c := range map[string]struct {
		desired Desired
		want    string
	}{
		"nothing but a chart": {Desired{Inputs: Inputs{ChartID: "c"}}, least},
		"empty values":        {Desired{Inputs: Inputs{ChartID: "c", Values: map[string]any{}}}, least},
		"options":             {Desired{Inputs: Inputs{ChartID: "c"}, Options: Options{Force: true, Timeout: 1}, MaxHistory: 3}, least},
		"every input":         {Desired{Inputs: full}, most},
		"tracked values":      {tracked, most},
	} {
		if got, err := c.desired.digests(); got.inputs != c.want || err != nil {
			t.Errorf("%s: got %s, %v", name, got.inputs, err)
		}
	}
	d := Desired{Lookups: map[string]string{LookupKey("secrets", "n", "a"): "1", LookupKey("configmaps", "n", "b"): "2"}}
	for _, path := range []string{"namespaces/n/secrets/a", "namespaces/n/secrets", "secrets"} {
		if got := d.lookupDigest([]string{path, "namespaces/n/configmaps/c"}); got != "53cf4cbb775aa7e83084e181c27ebf20" {
			t.Errorf("a lookup of %s has the digest %q", path, got)
		}
	}
}

func TestStoredMarks(t *testing.T) {
	r := record{payload: payload{Release: &helm.Release{}}}
	r.setOwner(Owner{Scope: "uid", Kind: "Bundle", Namespace: "fleet-default", Name: "web"})
	want := map[string]string{"drover.io/scope": "v1-0c98769ce733b9d247b575984500868c", "drover.io/owner": "v1-bundle-de726730f345ff10cfdfdcfcfaa4a75b"}
	if !reflect.DeepEqual(r.Labels, want) || r.ownerName != "Bundle fleet-default/web" {
		t.Errorf("got %v, %q", r.Labels, r.ownerName)
	}
	if got := annotationCRDOf + " " + annotationAddedPolicy + " " + AnnotationCreatedNamespace + " " + recordKey("web", 3); got != "drover.io/crd-of drover.io/added-policy drover.io/created sh.helm.release.v1.web.v3" {
		t.Errorf("got %s", got)
	}
}

const storedStamp = `{"format":1,"revision":3,"inputs":"v1:i","options":"o","lookups":["secrets"],"looked":"l","failure":"f",` +
	`"passing":true,"unlocked":true,"undo":true,"rollbackTo":1,"fresh":true,"adopted":true,"crds":{"a":"b"},` +
	`"patches":2,"unmatched":["p"],"tests":{"atomic":true,"options":"o","failure":"f","done":true},` +
	`"strays":[{"group":"apps","kind":"Deployment","namespace":"n","name":"x"}],"removal":{"keep":true,"deleteCRDs":true,"wait":true,"user":"u","timeout":1000000000},` +
	`"marks":{"scope":"s","owner":"o"}}`

func plainRecord(content string) []byte { return base64.StdEncoding.AppendEncode(nil, []byte(content)) }

func TestStoredStamp(t *testing.T) {
	read, err := decodePayload(plainRecord(`{"name":"web","version":3,"info":{"status":"deployed"},"drover":` + storedStamp + `}`))
	if err != nil || read.Stamp == nil {
		t.Fatalf("got %+v, %v", read, err)
	}
	fields := reflect.ValueOf(*read.Stamp)
	for n := range fields.NumField() {
		if fields.Field(n).IsZero() {
			t.Errorf("the stored stamp does not set %s", fields.Type().Field(n).Name)
		}
	}
	data, err := read.encode()
	if err != nil || !strings.HasPrefix(string(data), "H4sI") {
		t.Fatalf("Helm knows a record by gzip's magic number in base64, and this is %.8s, %v", data, err)
	}
	again, err := decodePayload(data)
	if written, _ := json.Marshal(again.Stamp); err != nil || string(written) != storedStamp {
		t.Errorf("got %s, %v", written, err)
	}
}

func TestStampOfAnotherRevisionDoesNotCount(t *testing.T) {
	read, err := decodePayload(plainRecord(`{"version":4,"info":{},"drover":` + storedStamp + `}`))
	if err != nil || read.Stamp != nil {
		t.Errorf("got %+v, %v", read.Stamp, err)
	}
}

func TestDamagedRecordIsRefusedWithoutQuoting(t *testing.T) {
	for _, data := range [][]byte{nil, []byte("hunter2!"), plainRecord("hunter2"), plainRecord("null"), plainRecord(`{"version":"hunter2"}`),
		plainRecord(`{"info":{},"hooks":[null]}`), plainRecord("\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x00hunter2")} {
		if _, err := decodePayload(data); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", data, err)
		}
	}
}

func TestRecordPastTheLimitIsRefused(t *testing.T) {
	noise := make([]byte, maxRecord)
	rand.New(rand.NewSource(1)).Read(noise)
	_, err := payload{Release: &helm.Release{Manifest: base64.StdEncoding.EncodeToString(noise)}}.encode()
	if !fault.IsPermanent(err) || !strings.Contains(err.Error(), "1 MiB") {
		t.Errorf("got %v", err)
	}
}

func FuzzRecord(f *testing.F) {
	f.Add([]byte(`{"name":"web","version":3,"info":{"status":"deployed"},"chart":{"metadata":{"name":"a"}},"hooks":[{}],"drover":` + storedStamp + `}`))
	f.Add([]byte(`{"info":{"deleted":"","last_deployed":"2020-01-01T00:00:00Z"},"chart":{"templates":[null]},"config":{"a":1e3}}`))
	f.Add([]byte("\x1f\x8b\x08\x00"))
	f.Fuzz(func(t *testing.T, content []byte) {
		read, err := decodePayload(plainRecord(string(content)))
		if err != nil {
			return
		}
		r := &record{payload: read, stored: read.Info.Status}
		if r.revision().number != read.Version || r.unmanaged().Chart == nil {
			t.Fatalf("the record is misread: %+v", r)
		}
		data, err := read.encode()
		if err != nil {
			return
		}
		again, err := decodePayload(data)
		if err != nil || again.Version != read.Version || again.Manifest != read.Manifest || (again.Stamp == nil) != (read.Stamp == nil) {
			t.Fatalf("wrote %+v and read %+v, %v", read, again, err)
		}
	})
}

// A history without a writeErr is summarized and cached, with whatever was changed in it.
func TestRecordThatOutgrowsTheLimitPutsTheHistoryInDoubt(t *testing.T) {
	noise := make([]byte, maxRecord)
	rand.New(rand.NewSource(1)).Read(noise)
	large := &helm.Release{Manifest: base64.StdEncoding.EncodeToString(noise)}
	stored := &record{payload: payload{Release: large, Stamp: &stamp{Adopted: true}}, key: "stored"}
	h := &history{records: []*record{stored}}
	if err := h.save(&record{payload: stored.payload, key: "new"}); err == nil || h.writeErr != nil {
		t.Errorf("a new record gives %v, and leaves %v", err, h.writeErr)
	}
	if err := h.save(stored); err == nil || h.writeErr == nil {
		t.Errorf("a stored record gives %v, and leaves %v", err, h.writeErr)
	}
}
