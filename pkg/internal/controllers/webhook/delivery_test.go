package webhook

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"net/http"
	"net/url"
	"testing"
)

const (
	commit = "0123456789abcdef0123456789abcdef01234567"
	secret = "s3cret"
)

func sign(secret, body string) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(body))
	return hex.EncodeToString(mac.Sum(nil))
}

const githubPush = `{"ref": "refs/heads/main", "after": "` + commit + `",
	"repository": {"html_url": "https://github.com/Org/Shop", "homepage": "https://github.com/org/other"}}`

var samples = map[string]struct {
	key, repo, body string
	header          func(secret, body string) []string
}{
	"GitHub": {"github", "git@github.com:org/shop.git", githubPush,
		func(s, b string) []string {
			return []string{"X-GitHub-Event", "push", "X-Hub-Signature-256", "sha256=" + sign(s, b)}
		}},
	"GitHub as a form": {"github", "ssh://git@ssh.github.com:443/org/shop", "payload=" + url.QueryEscape(githubPush),
		func(s, b string) []string {
			return []string{"X-GitHub-Event", "push", "X-Hub-Signature-256", "sha256=" + sign(s, b)}
		}},
	"Gogs": {"gogs", "https://github.com/org/shop/", githubPush,
		func(s, b string) []string { return []string{"X-Gogs-Event", "push", "X-Gogs-Signature", sign(s, b)} }},
	"Gitea": {"gogs", "https://user@github.com/org/shop.git", githubPush,
		func(s, b string) []string {
			return []string{"X-Gitea-Event", "push", "X-GitHub-Event", "push", "X-Gitea-Signature", sign(s, b)}
		}},
	"GitLab": {"gitlab", "ssh://git@gitlab.example:2222/a/b/shop.git",
		`{"ref": "refs/heads/main", "checkout_sha": "` + commit + `", "project": {"web_url": "https://gitlab.example/a/b/shop"}}`,
		func(s, _ string) []string { return []string{"X-Gitlab-Event", "Push Hook", "X-Gitlab-Token", s} }},
	"Bitbucket by UUID": {"bitbucket", "git@bitbucket.org:org/shop.git", bitbucketPush,
		func(s, _ string) []string { return []string{"X-Event-Key", "repo:push", "X-Hook-UUID", "{" + s + "}"} }},
	"Bitbucket by signature": {"bitbucket", "git@bitbucket.org:org/shop.git", bitbucketPush,
		func(s, b string) []string {
			return []string{"X-Event-Key", "repo:push", "X-Hook-UUID", "other", "X-Hub-Signature", "sha256=" + sign(s, b)}
		}},
	"Bitbucket Server": {"bitbucket-server", "https://bb.example/scm/p/shop.git",
		`{"changes": [{"refId": "refs/heads/main", "toHash": "` + commit + `"}], "repository": {"links": {"clone": [{"href": "https://bb.example/scm/p/shop.git"}]}}}`,
		func(s, b string) []string {
			return []string{"X-Event-Key", "repo:refs_changed", "X-Hub-Signature", "sha256=" + sign(s, b)}
		}},
	"Azure DevOps": {"azure-password", "git@ssh.dev.azure.com:v3/org/My%20Project/shop",
		`{"eventType": "git.push", "resource": {"refUpdates": [{"name": "refs/heads/main", "newObjectId": "` + commit + `"}],
			"repository": {"remoteUrl": "https://org.visualstudio.com/DefaultCollection/My%20Project/_git/shop"}}}`,
		func(s, _ string) []string {
			return []string{"Authorization", "Basic " + base64.StdEncoding.EncodeToString([]byte("azure:"+s))}
		}},
}

const bitbucketPush = `{"push": {"changes": [{"new": null}, {"new": {"type": "branch", "name": "main", "target": {"hash": "` + commit + `"}}}]},
	"repository": {"links": {"html": {"href": "https://bitbucket.org/org/shop"}}}}`

func headerOf(pairs []string) http.Header {
	header := http.Header{}
	for i := 0; i < len(pairs); i += 2 {
		header.Set(pairs[i], pairs[i+1])
	}
	return header
}

func TestProviders(t *testing.T) {
	for name, s := range samples {
		t.Run(name, func(t *testing.T) {
			read := func(pairs []string) *delivery {
				d, err := parse(headerOf(pairs), []byte(s.body))
				if err != nil {
					t.Fatal(err)
				}
				return d
			}
			good := s.header(secret, s.body)
			d := read(good)
			if !d.isFrom(s.repo) || d.isFrom(s.repo+"-two") || d.isFrom("https://github.com/org/other") || d.isFrom("") {
				t.Errorf("%s is not the only match of %v", s.repo, d.addresses)
			}
			if got, pushed := d.commitFor("main"); !pushed || got != commit {
				t.Errorf("main is at %q, %v", got, pushed)
			}
			if _, pushed := d.commitFor("mai"); pushed {
				t.Error("another branch matches")
			}

			data := map[string][]byte{s.key: []byte("\ufeff" + secret + "\n"), "azure-username": []byte("azure")}
			if err := d.verify(data); err != nil {
				t.Errorf("the right secret: %v", err)
			}
			for _, proof := range []string{"", "x", s.header("wrong", s.body)[len(good)-1]} {
				if read(append(good[:len(good)-1:len(good)-1], proof)).verify(data) == nil {
					t.Errorf("the proof %q passes", proof)
				}
			}
			for _, other := range []map[string][]byte{nil, {s.key: nil}, {"unrelated": []byte(secret)}} {
				if read(s.header("", s.body)).verify(other) == nil {
					t.Errorf("a Secret without the key passes: %v", other)
				}
			}
		})
	}
}

func TestHalfAProofIsRefused(t *testing.T) {
	for name, c := range map[string]struct {
		sent string
		data map[string][]byte
	}{
		"Azure DevOps":      {secret, map[string][]byte{"azure-password": []byte(secret), "azure-username": nil}},
		"Bitbucket by UUID": {"", map[string][]byte{"bitbucket": []byte("{}")}},
	} {
		s := samples[name]
		d, err := parse(headerOf(s.header(c.sent, s.body)), []byte(s.body))
		if err != nil || d.verify(c.data) == nil {
			t.Errorf("%s passes, or is not understood: %v", name, err)
		}
	}
}

func TestOtherEventsPushNothing(t *testing.T) {
	d, err := parse(headerOf([]string{"X-GitHub-Event", "create"}), []byte(githubPush))
	if err != nil || len(d.pushes) > 0 {
		t.Errorf("got %v, %v", d, err)
	}
	for _, body := range []string{"", "{", "{}"} {
		if _, err := parse(http.Header{}, []byte(body)); err == nil {
			t.Errorf("%q is understood", body)
		}
	}
}

func FuzzDelivery(f *testing.F) {
	for _, s := range samples {
		pairs := s.header("wrong", s.body)
		f.Add(pairs[0], pairs[1], pairs[len(pairs)-2], pairs[len(pairs)-1], s.body)
	}
	data := map[string][]byte{}
	for _, s := range samples {
		data[s.key] = []byte(sign(secret, "never sent"))
	}
	f.Fuzz(func(t *testing.T, key1, value1, key2, value2, body string) {
		d, err := parse(headerOf([]string{key1, value1, key2, value2}), []byte(body))
		if err == nil && d.verify(data) == nil {
			t.Errorf("%s passes without the secret", d.provider.name)
		}
	})
}
