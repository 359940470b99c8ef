package desired

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

func TestID(t *testing.T) {
	type options = fleet.BundleDeploymentOptions
	helm := func(values string) *fleet.HelmOptions {
		return &fleet.HelmOptions{Values: &apiextensionsv1.JSON{Raw: []byte(values)}}
	}
	id := func(content, salt string, o options) string {
		r, err := NewRevision(content, o, []byte(salt))
		if err != nil || r.Options.Helm.Values != nil || o.Helm.Values == nil || ContentOf(r.ID) != content {
			t.Fatalf("got %+v, %v", r, err)
		}
		return r.ID
	}
	base := id("s-1", "x", options{Helm: helm(`{"a":1}`)})
	if id("s-1", "x", options{Helm: helm(`{"a":1}`), Diff: &fleet.DiffOptions{}, CorrectDrift: &fleet.CorrectDrift{Enabled: true}}) != base {
		t.Error("diff or correctDrift changed the ID")
	}
	for what, other := range map[string]string{
		"content": id("", "x", options{Helm: helm(`{"a":1}`)}),
		"salt":    id("s-1", "y", options{Helm: helm(`{"a":1}`)}),
		"values":  id("s-1", "x", options{Helm: helm(`{"a":2}`)}),
		"force":   id("s-1", "x", options{Helm: helm(`{"a":1}`), ForceSyncGeneration: 1}),
	} {
		if other == base {
			t.Errorf("%s did not change the ID", what)
		}
	}
}

func TestBundleSalt(t *testing.T) {
	data := map[string][]byte{fleet.KeySalt: []byte("salt"), "values.yaml": []byte("{}")}
	ours := &corev1.Secret{Type: fleet.SecretTypeBundleValues, Data: data}
	for name, c := range map[string]struct {
		hash   string
		secret *corev1.Secret
		want   string
	}{
		"matching":     {BundleValuesHash(data), ours, "salt"},
		"Fleet's":      {"0123", &corev1.Secret{ObjectMeta: metav1.ObjectMeta{UID: "uid"}, Type: ours.Type}, "uid"},
		"ahead":        {"v1:0123", ours, ""},
		"half adopted": {"0123", ours, ""},
		"missing":      {"v1:0123", nil, ""},
		"another type": {BundleValuesHash(data), &corev1.Secret{Data: data}, ""},
	} {
		salt, err := bundleSalt(&fleet.Bundle{Spec: fleet.BundleSpec{ValuesHash: c.hash}}, c.secret)
		if string(salt) != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%s: got %q, %v", name, salt, err)
		}
	}
}
