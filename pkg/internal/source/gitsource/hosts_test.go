package gitsource

import (
	"context"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover-io/drover/e2e/gitserver"
	"github.com/drover-io/drover/pkg/internal/source"
)

func TestAddressesAreJudgedBeforeTheyAreRequested(t *testing.T) {
	t.Parallel()
	home, other := gitserver.New(t), gitserver.New(t)
	app, lib := home.Repo("app"), other.Repo("lib")
	app.Submodule("lib", lib.URL, lib.Commit(files{"v": "lib"}))
	only := func(allowed string) Access {
		a := sshAccess(home)
		a.Addresses = source.Rule{ID: allowed, Check: func(_ source.Role, address string) error {
			if address != allowed {
				return errors.New("the rule forbids it")
			}
			return nil
		}}
		return a
	}
	r := New(Options{})
	mustFail(t, r, lib.URL, Ref{}, only(app.URL), "the rule forbids it")
	for _, address := range []string{app.URL, app.SSHURL} {
		if err := failure(t, r, address, Ref{}, only(address), "the rule forbids it"); !strings.Contains(err.Error(), "submodule lib") {
			t.Errorf("%v does not name the submodule", err)
		}
	}
	home.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		http.Redirect(w, r, lib.URL+"/info/refs?service=git-upload-pack", http.StatusFound)
		return true
	})
	mustFail(t, r, app.URL, Ref{}, only(app.URL), "redirects to "+lib.URL)
	if asked := other.Requests(""); len(asked) > 0 {
		t.Errorf("the other host was asked: %v", asked)
	}
}

func TestLoginSavedByAWindowsEditor(t *testing.T) {
	t.Parallel()
	access, err := AccessFromSecret(map[string][]byte{
		"username": []byte("\ufeffme\r\n"), "password": []byte("\xff\xfep\x00w\x00\r\x00\n\x00"),
	})
	if err != nil || access.Username != "me" || access.Password != "pw" {
		t.Errorf("got %q and %q, %v", access.Username, access.Password, err)
	}
}

func TestLonePasswordIsTheUserName(t *testing.T) {
	t.Parallel()
	s := gitserver.New(t)
	repo := s.Repo("app")
	repo.Commit(files{"v": "1"})
	s.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		user, password, _ := r.BasicAuth()
		known := user == "token" && password == "" || user == "me" && password == "token"
		if !known {
			w.WriteHeader(http.StatusUnauthorized)
		}
		return !known
	})
	mustHold(t, repo.URL, Ref{}, Access{Password: "token"}, "v", "1")
	mustHold(t, strings.Replace(repo.URL, "://", "://me@", 1), Ref{}, Access{Password: "token"}, "v", "1")
}

func TestLateAnswerIsWaitedFor(t *testing.T) {
	t.Parallel()
	s := gitserver.New(t)
	repo := s.Repo("app")
	commit := repo.Commit(files{"v": "1"})
	const silence = 2 * time.Second
	s.Intercept(func(http.ResponseWriter, *http.Request) bool {
		time.Sleep(silence * 5 / 4)
		return false
	})
	if _, err := get(New(Options{Limits: Limits{Silence: silence}}), repo.URL, Ref{Revision: commit}, Access{}); err != nil {
		t.Error(err)
	}
}

func TestRequestEndsWithItsCaller(t *testing.T) {
	t.Parallel()
	s := gitserver.New(t)
	repo := s.Repo("app")
	commit := repo.Commit(files{"v": "1"})
	u, _ := ParseURL(repo.URL)
	r := New(Options{})
	for _, call := range []func(context.Context) error{
		func(ctx context.Context) error { _, err := r.Resolve(ctx, u, Ref{}, Access{}, time.Time{}); return err },
		func(ctx context.Context) error { _, err := r.Fetch(ctx, u, commit, Access{}); return err },
	} {
		ctx, leave := context.WithCancel(t.Context())
		dropped := make(chan struct{})
		s.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
			leave()
			<-r.Context().Done()
			close(dropped)
			return true
		})
		if err := call(ctx); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
		<-dropped
		s.Intercept(nil)
		if err := call(t.Context()); err != nil {
			t.Error(err)
		}
	}
}

// connectProxy tunnels to one address, for the login me:pass.
func connectProxy(to string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect || r.Host != "git.test:22" || r.Header.Get("Proxy-Authorization") != "Basic bWU6cGFzcw==" {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		server, err := net.Dial("tcp", to)
		if err != nil {
			return
		}
		defer func() { _ = server.Close() }()
		client, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer func() { _ = client.Close() }()
		greeting := make([]byte, 4)
		_, _ = io.ReadFull(server, greeting)
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n"+string(greeting))
		go func() { _, _ = io.Copy(client, server) }()
		_, _ = io.Copy(server, client)
	}
}

func TestProxies(t *testing.T) {
	s := gitserver.New(t)
	repo := s.Repo("app")
	repo.Commit(files{"v": "1"})
	_, hostKey, _ := strings.Cut(s.KnownHosts, " ")
	access := Access{SSHKey: []byte(s.ClientKey), KnownHosts: []byte("git.test " + hostKey)}
	plain, secure := httptest.NewServer(connectProxy(s.SSHAddress)), httptest.NewTLSServer(connectProxy(s.SSHAddress))
	defer plain.Close()
	defer secure.Close()
	t.Setenv("PROXY_CA_BUNDLE", s.CA+string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})))

	for _, proxy := range []*httptest.Server{plain, secure} {
		via, _ := url.Parse(proxy.URL)
		r := New(Options{Proxy: http.ProxyURL(via)})
		mustFail(t, r, "git@git.test:app.git", Ref{}, access, "407 Proxy Authentication Required; to go there directly, add git.test to NO_PROXY")
		via.User = url.UserPassword("me", "pass")
		if _, err := get(r, "git@git.test:app.git", Ref{}, access); err != nil {
			t.Error(err)
		}
	}
	mustHold(t, repo.TLSURL, Ref{}, Access{}, "v", "1")

	// NO_PROXY is applied to an SSH host as to an HTTPS one. The proxy would refuse this request, which has no login.
	var asked atomic.Value
	exempting := New(Options{Proxy: func(r *http.Request) (*url.URL, error) {
		asked.Store(r.URL.Scheme + "://" + r.URL.Host)
		if r.URL.Host == s.SSHAddress {
			return nil, nil
		}
		return url.Parse(plain.URL)
	}})
	access.KnownHosts = []byte(s.KnownHosts)
	if _, err := get(exempting, repo.SSHURL, Ref{}, access); err != nil || asked.Load() != "https://"+s.SSHAddress {
		t.Errorf("the proxy's rule was asked about %v, and the fetch ended with %v", asked.Load(), err)
	}
}
