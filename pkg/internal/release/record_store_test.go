package release

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-io/drover/pkg/internal/base/naming"
)

func TestSignatureCoversTheRecordAndItsPlace(t *testing.T) {
	key, ref, data := signingKey("key"), Ref{Namespace: "n", Name: "web"}, []byte("record")
	signature := key.sign(ref, "v1", data)
	const stored = "v1:20f63711fbb73e6943a945b302a67bec1afb919965ba474c3bed9fa44023f7e2"
	if !key.verifies(ref, "v1", data, stored) {
		t.Errorf("the stored signature would change to %s", signature)
	}
	for name, verifies := range map[string]bool{
		"key":       signingKey("other").verifies(ref, "v1", data, signature),
		"namespace": key.verifies(Ref{Namespace: "m", Name: "web"}, "v1", data, signature),
		"name":      key.verifies(Ref{Namespace: "n", Name: "db"}, "v1", data, signature),
		"driver":    key.verifies(ref.otherDriver(), "v1", data, signature),
		"revision":  key.verifies(ref, "v2", data, signature),
		"data":      key.verifies(ref, "v1", []byte("edited"), signature),
	} {
		if verifies {
			t.Errorf("the signature holds for another %s", name)
		}
	}
}

func TestStoredDigestOfOptions(t *testing.T) {
	options := Options{User: "u", Timeout: time.Minute, Atomic: true, OnFailure: Reinstall}
	const stored = "{User:u Timeout:1m0s Wait:false WaitForJobs:false Atomic:true Force:false Recreate:false TakeOwnership:false " +
		"SkipSchemaValidation:false OnFailure:2}"
	if options.digest() != naming.Hash(stored) {
		t.Errorf("the digest is no longer that of %s", stored)
	}
}

func TestNewerFormatsAreRefusedByName(t *testing.T) {
	const record = `{"version":1,"info":{},"drover":{"revision":1,%s}}`
	for want, c := range map[string]struct {
		stamp               string
		labels, annotations map[string]string
	}{
		"its stamp is in format 2":                 {stamp: `"format":2,"strays":{}`},
		"its digest of the inputs is in format 3":  {stamp: `"format":1,"inputs":"v3:a"`},
		"its signature is in format 2":             {stamp: `"format":1`, annotations: map[string]string{annotationSignature: "v2:a"}},
		"its label drover.io/owner is in format 2": {stamp: `"format":1`, labels: map[string]string{labelOwner: "v2-bundle-a"}},
	} {
		h := &history{ref: Ref{Name: "web"}, seen: map[string]bool{}}
		meta := metav1.ObjectMeta{Name: recordKey("web", 1), Labels: c.labels, Annotations: c.annotations}
		if err := h.add(meta, plainRecord(fmt.Sprintf(record, c.stamp))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestWhatIsBelievedOfAnUnsignedObject(t *testing.T) {
	decode := func(text string) (fields map[string]any) {
		if err := json.Unmarshal([]byte(text), &fields); err != nil {
			t.Fatal(err)
		}
		return fields
	}
	for name, c := range map[string]struct{ recorded, rendered, live, want string }{
		"drifted":             {`{"a":1}`, `{"a":1}`, `{"a":2}`, `{"a":1}`},
		"random":              {`{"a":"x"}`, `{"a":"y"}`, `{"a":"x"}`, `{"a":"x"}`},
		"another spelling":    {`{"a":"1000m"}`, `{"a":"2"}`, `{"a":"1"}`, `{"a":"1000m"}`},
		"edited":              {`{"a":"x"}`, `{"a":"y"}`, `{"a":"y"}`, `{"a":"y"}`},
		"added":               {`{"a":1,"b":{"c":true}}`, `{"a":1}`, `{"a":1}`, `{"a":1}`},
		"an entry added":      {`{"l":[1,2]}`, `{"l":[1]}`, `{"l":[1]}`, `{"l":[1]}`},
		"left out of a list":  {`{"l":[{"a":1}]}`, `{"l":[{"a":1,"b":2}]}`, `{"l":[{"a":1,"b":2}]}`, `{"l":[{"a":1,"b":2}]}`},
		"emptied":             {`{"m":{}}`, `{"m":{"a":1}}`, `{"m":{"a":1}}`, `{"m":{"a":1}}`},
		"set to null":         {`{"a":null}`, `{"a":1}`, `{"a":1}`, `{"a":1}`},
		"never deployed":      {`{}`, `{"m":{"a":1}}`, `{"m":{"b":1}}`, `{}`},
		"beside random parts": {`{"l":[{"a":"x","b":9}]}`, `{"l":[{"a":"y","b":1}]}`, `{"l":[{"a":"x","b":1}]}`, `{"l":[{"a":"x","b":1}]}`},
	} {
		if got := confirmedFields(decode(c.recorded), decode(c.rendered), decode(c.live)); !reflect.DeepEqual(got, decode(c.want)) {
			t.Errorf("%s: got %v, want %s", name, got, c.want)
		}
	}
}
