package source

import (
	"encoding/base64"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

func dockerJSON(key, username, password string) []byte {
	return fmt.Appendf(nil, `{"auths":{%q:{"username":%q,"password":%q}}}`, key, username, password)
}

func utf16(t testing.TB, text string) string {
	encoded, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	must(t, err)
	return encoded
}

func loginFor(t *testing.T, config, repo string) auth.Credential {
	t.Helper()
	s, err := NewCharts(Options{}).open(Ref{Repo: repo}, Access{DockerConfig: []byte(config)})
	must(t, err)
	return s.login
}

func TestDockerConfigKeys(t *testing.T) {
	const repo = "oci://reg.example.com/team/app"
	for _, c := range []struct {
		key, repo string
		want      bool
	}{
		{"reg.example.com", repo, true}, {"REG.example.com:443", repo, true}, {"https://reg.example.com", repo, true},
		{"http://reg.example.com/", repo, true}, {"oci://reg.example.com/team", repo, true}, {"https://reg.example.com/v2/", repo, true},
		{"*.example.com", repo, true}, {"https://index.docker.io/v1/", "oci://registry-1.docker.io/team/app", true},
		{"index.docker.io", "oci://docker.io/team/app", true}, {"[::1]:5000", "oci://[::1]:5000/app", true},
		{"example.com", repo, false}, {"*.com", repo, false}, {"reg.example.com:5000", repo, false}, {"*.example.com:5000", repo, false},
		{"reg.example.com.other.example", repo, false}, {"other.example/reg.example.com", repo, false}, {"", repo, false},
	} {
		if got := loginFor(t, string(dockerJSON(c.key, "u", "p")), c.repo).Username == "u"; got != c.want {
			t.Errorf("%+v does not hold", c)
		}
	}

	config := `{"auths":{"*.example.com":{"username":"wildcard"},"reg.example.com":{"username":"host"},"reg.example.com/team":{"username":"team"},"reg.example.com/team/app/x":{}}}`
	for repo, want := range map[string]string{repo: "team", repo + "/x": "team", "oci://reg.example.com/teamwork/app": "host", "oci://b.example.com/team/app": "wildcard"} {
		if got := loginFor(t, config, repo).Username; got != want {
			t.Errorf("%s gets %q, want %q", repo, got, want)
		}
	}
}

func TestDockerConfigForms(t *testing.T) {
	encoded := base64.StdEncoding.EncodeToString([]byte("u:p:q"))
	login, clean := auth.Credential{Username: "u", Password: "p:q"}, string(dockerJSON("r.example", "u", "p:q"))
	for config, want := range map[string]auth.Credential{
		"\ufeff" + clean + "\r\n": login,
		utf16(t, clean):           login,
		`{"auths":{"r.example":{"auth":"` + encoded + `"}}}`:                                              login,
		`{"auths":{"r.example":{"auth":"` + strings.TrimRight(encoded, "=") + `"}}}`:                      login,
		`{"auths":{"r.example":{"auth":"` + base64.StdEncoding.EncodeToString([]byte("u:p:q\n")) + `"}}}`: login,
		`{"r.example":{"auth":"` + encoded + `"}}`:                                                        login,
		`{"auths":{"r.example":{"identitytoken":"t"}}}`:                                                   {RefreshToken: "t"},
		`{"auths":{"r.example":{}},"credsStore":"desktop"}`:                                               {},
		`{"credsStore":"desktop"}`:                                                                        {},
	} {
		if got := loginFor(t, config, "oci://r.example/app"); got != want {
			t.Errorf("%q gives %+v", config, got)
		}
	}
}

func TestAccessFromSecret(t *testing.T) {
	access, err := AccessFromSecret(map[string][]byte{"username": []byte("u\n"), "password": []byte(" p \r\n"), "basicHTTP": []byte("True\n")})
	if err != nil || access.Username != "u" || access.Password != " p " || !access.PlainHTTP || access.InsecureSkipTLSVerify {
		t.Errorf("got %q %q, %v", access.Username, access.Password, err)
	}
	for key, want := range map[string]string{
		"username": "go together", "password": "go together", "basicHTTP": "true or false", "insecureSkipVerify": "true or false",
		"cacerts": "PEM", "tls.crt": "tls.key", ".dockerconfigjson": "not JSON",
	} {
		_, err := AccessFromSecret(map[string][]byte{key: []byte("hunter2")})
		if wantError(t, err, want); !fault.IsPermanent(err) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", key, err)
		}
	}
}

func FuzzDockerConfig(f *testing.F) {
	f.Add([]byte(`{"auths":{"https://r.example/v1/":{"auth":"dTpw"},"*.example":{"username":"u"}}}`))
	f.Add([]byte(`{"[":{"auth":"!"}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		config, err := parseDockerConfig(data)
		if err != nil {
			return
		}
		login, _ := config.credential(&url.URL{Scheme: "oci", Host: "r.example", Path: "/app"})
		for key := range config {
			if strings.Contains(strings.ToLower(key), "r.example") || strings.Contains(key, "*") {
				return
			}
		}
		if login != auth.EmptyCredential {
			t.Errorf("another host's login was chosen from %q", data)
		}
	})
}
