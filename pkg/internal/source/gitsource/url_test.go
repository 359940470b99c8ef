package gitsource

import (
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
)

func TestParseURL(t *testing.T) {
	for raw, want := range map[string]string{
		" https://Example.com/a/b.git/\n":  "https://example.com/a/b.git",
		"https://me:pw@example.com:8443/a": "https://example.com:8443/a",
		"git@example.com:a/b.git":          "ssh://example.com/a/b.git",
		"git@example.com:2222:a/b":         "ssh://example.com:2222/a/b",
		"git+ssh://git@[::1]:22/a":         "ssh://[::1]/a",
		"/srv/repo":                        "", "../repo": "", "repo": "", "file:///srv/repo": "", "file:/srv/repo": "", `C:\repo`: "",
		"https://example.com/a/../b": "", "https://example.com/a/%2e%2E/b": "", "https://example.com/a%2f..%2fb": "", "https://example.com/a/%252e%252e/b": "",
		"git@example.com:a/../b": "", "ssh://example.com/a/..": "", `https://example.com/a/..\b`: "", "https://example.com/a/..;/b": "",
		"https://example.com/a..b/..c": "https://example.com/a..b/..c",
		"git://example.com/a":          "", "ext::sh": "", "https:///a": "", "git@example.com:--upload-pack=x": "", "ssh://example.com/a%0Ab": "",
	} {
		u, err := ParseURL(raw)
		if (err != nil) != (want == "") || err == nil && u.String() != want {
			t.Errorf("%q gives %s, %v; want %q", raw, u, err, want)
		}
	}
}

func FuzzParseURL(f *testing.F) {
	f.Add("git@example.com:a/b.git", "../c")
	f.Add("https://me:pw@example.com/a", "git@other:c")
	f.Fuzz(func(t *testing.T, raw, submodule string) {
		u, err := ParseURL(raw)
		if err == nil {
			u, err = u.submodule(submodule)
		}
		if err == nil && (defaultPorts[u.Scheme] == "" || u.Host == "" || strings.HasPrefix(u.Path, "-")) {
			t.Errorf("%q and %q give %#v", raw, submodule, u)
		}
	})
}

func FuzzKnownHosts(f *testing.F) {
	f.Add("|1|a|b,[x]:22,!* ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA")
	f.Fuzz(func(t *testing.T, text string) {
		known := hostKeysFor([]byte(text), URL{Host: "host.example", Port: "22"})
		if len(known.keys) > 0 && !strings.ContainsAny(text, "*?|\\") && !strings.Contains(strings.ToLower(text), "host.example") {
			t.Errorf("%q matches a host that it does not name", text)
		}
	})
}

func FuzzPack(f *testing.F) {
	f.Add([]byte("PACK\x00\x00\x00\x02\x00\x00\x00\x01\x30\x78\x9c\x03\x00\x00\x00\x00\x01"))
	f.Fuzz(func(t *testing.T, data []byte) {
		p, err := indexPack(t.Context(), &spool{space: &space{}, data: data, size: int64(len(data))}, 1<<20)
		if err != nil {
			return
		}
		left := 1 << 20
		for id, index := range p.byID {
			content, err := p.read(t.Context(), index)
			if left -= len(content); err != nil || left < 0 || plumbing.ComputeHash(p.objects[index].kind, content) != id {
				t.Errorf("object %s is read as %d bytes, with %d left of the limit: %v", id, len(content), left, err)
			}
		}
	})
}
