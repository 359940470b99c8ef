package signature

import (
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

const sshKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"

func TestUnusableKeys(t *testing.T) {
	for _, c := range []struct{ name, content, refusal string }{
		{"a.pub", "\uFEFF# ours\r\n" + sshKey + " a comment\r\n\r\nci@example.com " + sshKey, ""},
		{"cosign.key", sshKey, "no key whose name ends in .pub or .asc"},
		{"a.pub", "", "neither a PEM public key"},
		{"a.pub", sshKey + "\nhunter2", "neither a PEM public key"},
		{"a.pub", "-----BEGIN PUBLIC KEY-----\nhunter2", "neither a PEM public key"},
		{"a.pub", "-----BEGIN OPENSSH PRIVATE KEY-----\nhunter2", "holds a private key"},
		{"a.pub", `valid-before="20200101" ` + sshKey, "options, which are unsupported"},
		{"a.asc", "hunter2", "not an OpenPGP public key"},
		{"a.asc", "-----BEGIN PGP PUBLIC KEY BLOCK-----\n\nhunter2", "not an OpenPGP public key"},
	} {
		_, err := NewKeys("keys", "uid", map[string][]byte{c.name: []byte(c.content)})
		if (err == nil) != (c.refusal == "") ||
			err != nil && (!strings.Contains(err.Error(), c.refusal) || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("%s %q: got %v, want %q", c.name, c.content, err, c.refusal)
		}
	}
}

func TestSeal(t *testing.T) {
	keys := func(uid string, names ...string) *Keys {
		k := &Keys{uid: uid, entries: map[string][]byte{}}
		for _, name := range names {
			k.entries[name] = []byte(sshKey)
		}
		return k
	}
	b := &fleet.Bundle{}
	b.Spec.Helm = &fleet.HelmOptions{Values: &apiextensionsv1.JSON{Raw: []byte(`{"b": 1.0, "a": 2}`)}}
	keys("uid", "a.pub").Seal(b, []fleet.VerifiedChart{{Chart: "app"}})
	if !keys("uid", "a.pub", "b.pub").Sealed(b) || keys("uid", "b.pub").Sealed(b) || keys("other", "a.pub").Sealed(b) {
		t.Error("the seal must survive a new key, and neither the loss of one nor another Secret")
	}
	for i, c := range []struct {
		fits bool
		edit func(*fleet.Bundle)
	}{
		{true, func(b *fleet.Bundle) { b.Spec.Paused, b.Spec.KeepResources = true, true }},
		{true, func(b *fleet.Bundle) { b.Spec.Helm.Values.Raw = []byte(`{"a":2,"b":1}`) }},
		{false, func(b *fleet.Bundle) { b.Spec.Helm.Values.Raw = []byte(`{"a":3,"b":1}`) }},
		{false, func(b *fleet.Bundle) { b.Name = "copy" }},
		{false, func(b *fleet.Bundle) { b.Spec.Resources = []fleet.BundleResource{{Name: "a.yaml"}} }},
		{false, func(b *fleet.Bundle) { b.Spec.Verified.Charts[0].Archive = "0" }},
		{false, func(b *fleet.Bundle) { b.Spec.Verified.Keys = nil }},
		{false, func(b *fleet.Bundle) { b.Spec.Verified = nil }},
	} {
		edited := b.DeepCopy()
		if c.edit(edited); keys("uid", "a.pub").Sealed(edited) != c.fits {
			t.Errorf("after edit %d, the seal's fit is not %t", i, c.fits)
		}
	}
}
