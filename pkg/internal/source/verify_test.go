package source

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/drover-io/drover/e2e/sandbox"
	"github.com/drover-io/drover/e2e/signer"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/signature"
)

func noError[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// trusting takes names and public keys in turn.
func trusting(pairs ...string) Access {
	data := map[string][]byte{}
	for i := 0; i < len(pairs); i += 2 {
		data[pairs[i]] = []byte(pairs[i+1])
	}
	return Access{PlainHTTP: true, Keys: noError(signature.NewKeys("keys", "uid", data))}
}

// expectVerdict loads a chart, and wants success if refusal is empty.
func expectVerdict(t *testing.T, charts *Charts, ref Ref, access Access, refusal string) {
	t.Helper()
	_, err := charts.Load(t.Context(), ref, access)
	if (err == nil) != (refusal == "") || err != nil && !strings.Contains(err.Error(), refusal) {
		t.Errorf("%s: got %v, want %q", ref, err, refusal)
	}
}

// copyManifest gives a manifest of the chart "app" another tag.
func copyManifest(t *testing.T, registry *sandbox.Registry, from, to string) {
	t.Helper()
	base := "http://" + registry.Host + "/v2/charts/app/manifests/"
	got := noError(http.Get(base + from))
	defer func() { _ = got.Body.Close() }()
	request := noError(http.NewRequest(http.MethodPut, base+to, bytes.NewReader(noError(io.ReadAll(got.Body)))))
	request.Header.Set("Content-Type", got.Header.Get("Content-Type"))
	put := noError(http.DefaultClient.Do(request))
	if _ = put.Body.Close(); got.StatusCode != http.StatusOK || put.StatusCode != http.StatusCreated {
		t.Fatalf("copying %s to %s: %s, %s", from, to, got.Status, put.Status)
	}
}

func TestCosignSignatures(t *testing.T) {
	t.Parallel()
	ours, theirs := signer.NewCosign(t), signer.NewCosign(t)
	for format, suffix := range map[signer.Format]string{signer.TagFormat: ".sig", signer.BundleFormat: ""} {
		registry, charts := noError(sandbox.NewRegistry(sandbox.Access{})), NewCharts(Options{})
		defer registry.Close()
		at := func(version string) Ref { return Ref{Repo: registry.Ref("app"), Version: version} }
		tagOf := func(digest string) string { return strings.Replace(digest, ":", "-", 1) + suffix }
		access := trusting("ours.pub", ours.Public)

		signed := noError(registry.Publish(sandbox.App("app", "1.0.0")))
		theirs.Sign(registry.Ref("app"), signed, format)
		expectVerdict(t, NewCharts(Options{}), at("1.0.0"), access, `wrongly signed: no key in Secret "keys" made`)
		ours.Sign(registry.Ref("app"), signed, format)
		expectVerdict(t, charts, at("1.0.0"), access, "")
		expectVerdict(t, charts, at("1.0.0"), trusting("both.pub", theirs.Public+ours.Public), "")
		pin := noError(charts.verify(t.Context(), at("1.0.0"), access, time.Now(), desired.Pin{}))

		// What was fetched for someone who asks for no signature is checked all the same.
		noError(registry.Publish(sandbox.App("app", "2.0.0")))
		expectVerdict(t, charts, at("2.0.0"), Access{PlainHTTP: true}, "")
		expectVerdict(t, charts, at("2.0.0"), access, "it is unsigned")
		expectVerdict(t, charts, at("*"), access, "it is unsigned")

		copyManifest(t, registry, "1.0.0", "3.0.0")
		expectVerdict(t, charts, at("3.0.0"), access, "is that of app 1.0.0, which is not what was asked for")

		tampered := noError(registry.Publish(sandbox.App("app", "1.0.0").With("templates/extra.yaml", "")))
		copyManifest(t, registry, tagOf(signed), tagOf(tampered))
		expectVerdict(t, NewCharts(Options{}), at("1.0.0"), access, "it is wrongly signed")
		archive := noError(NewCharts(Options{}).Archive(t.Context(), at("1.0.0"), Access{PlainHTTP: true, Digests: pin.Digests}))
		if !bytes.Equal(archive, sandbox.App("app", "1.0.0").Archive()) {
			t.Errorf("%s: after the tag has moved, the digests lead to other bytes", format)
		}
	}

	registry := noError(sandbox.NewRegistry(sandbox.Access{}))
	defer registry.Close()
	ours.Attest(registry.Ref("app"), noError(registry.Publish(sandbox.App("app", "1.0.0"))))
	expectVerdict(t, NewCharts(Options{}), Ref{Repo: registry.Ref("app")}, trusting("ours.pub", ours.Public), "it is unsigned")
}

// Its registry serves referrers, which the one above does not.
func TestCosignKeysOfEachKind(t *testing.T) {
	t.Parallel()
	for format, private := range map[signer.Format][]any{
		signer.TagFormat: {noError(rsa.GenerateKey(rand.Reader, 2048)), ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))},
		signer.BundleFormat: {
			noError(ecdsa.GenerateKey(elliptic.P384(), rand.Reader)), ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)),
		},
	} {
		for _, key := range private {
			block := &pem.Block{Type: "PRIVATE KEY", Bytes: noError(x509.MarshalPKCS8PrivateKey(key))}
			cosign := signer.NewCosign(t, pem.EncodeToMemory(block)...)
			registry := noError(sandbox.NewRegistry(sandbox.Access{Referrers: true}))
			defer registry.Close()
			cosign.Sign(registry.Ref("app"), noError(registry.Publish(sandbox.App("app", "1.0.0"))), format)
			expectVerdict(t, NewCharts(Options{}), Ref{Repo: registry.Ref("app")}, trusting("a.pub", cosign.Public), "")
		}
	}
}

func TestProvenance(t *testing.T) {
	t.Parallel()
	ours, theirs := signer.NewOpenPGP(t), signer.NewOpenPGP(t)
	repository, charts := noError(sandbox.NewRepository(sandbox.Access{Username: "user", Password: "password"})), NewCharts(Options{})
	defer repository.Close()
	at := func(version string) Ref { return Ref{Repo: repository.URL, Chart: "app", Version: version} }
	login := func(access Access) Access {
		access.Username, access.Password = "user", "password"
		return access
	}
	access, first := login(trusting("ours.asc", ours.Public)), sandbox.App("app", "1.0.0")

	archive, prov := ours.Package(first)
	for _, version := range []string{"1.0.0", "4.0.0", "5.0.0", "6.0.0"} {
		repository.PublishArchive(sandbox.App("app", version), archive)
		repository.SetFile("/app-"+version+".tgz.prov", prov)
	}
	theirs.Publish(repository, sandbox.App("app", "2.0.0"))
	repository.Publish(sandbox.App("app", "3.0.0"), sandbox.App("app", "5.0.0"))
	repository.SetFile("/app-6.0.0.tgz.prov", bytes.Replace(prov, []byte("version: 1.0.0"), []byte("version: 6.0.0"), 1))
	for version, refusal := range map[string]string{
		"1.0.0": "",
		"2.0.0": `wrongly signed: no key in Secret "keys" made`,
		"3.0.0": "it is unsigned",
		"4.0.0": "is that of app 1.0.0, which is not what was asked for",
		"5.0.0": "wrongly signed: the signature in its .prov file is for other content",
		"6.0.0": "wrongly signed: its OpenPGP signature does not match",
	} {
		expectVerdict(t, NewCharts(Options{}), at(version), access, refusal)
	}
	expectVerdict(t, charts, Ref{Chart: repository.ArchiveURL(first)}, access, "")
	expectVerdict(t, charts, at("2.0.0"), login(trusting("both.asc", ours.Public+theirs.Public)), "")

	pinned := login(Access{Digests: noError(charts.verify(t.Context(), at("1.0.0"), access, time.Now(), desired.Pin{})).Digests})
	expectVerdict(t, NewCharts(Options{}), at("1.0.0"), pinned, "")
	repository.Publish(first.With("templates/extra.yaml", ""))
	expectVerdict(t, NewCharts(Options{}), at("1.0.0"), pinned, "has changed since its signature was checked")
}
