package credential

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

var listed = &url.URL{Scheme: "https", Host: "example.com", Path: "/team"}

// scripted returns a provider that runs a shell script, and the folder $DIR that the script may use.
func scripted(t *testing.T, protocol Protocol, script string) (*Provider, string) {
	t.Helper()
	dir := t.TempDir()
	p, err := newProvider(Spec{
		Name: "a", Protocol: protocol, Command: "sh", Args: []string{"-c", script, "sh"}, Env: map[string]string{"DIR": dir},
		Workspaces: []string{"*"}, Addresses: []string{listed.String()},
	})
	if err != nil {
		t.Fatal(err)
	}
	return p, dir
}

func TestFileMistakes(t *testing.T) {
	const good = "name: a, protocol: ExecCredential, command: c, workspaces: [team-*], addresses: [example.com]"
	for refusal, entry := range map[string]string{
		"unknown field":      good + ", argz: []",
		"has that name":      good + "}, {" + good,
		"protocol must be":   strings.Replace(good, "ExecCredential", "exec", 1),
		"command is missing": strings.Replace(good, "command: c,", "", 1),
		"workspaces must":    strings.Replace(good, "team-*", "", 1),
		"addresses must":     strings.Replace(good, "example.com", "", 1),
		"without a wildcard": strings.Replace(good, "example.com", "'*.example.com'", 1),
		"the limit of 5m":    good + ", timeout: 1h",
	} {
		if _, err := Parse([]byte("credentialProviders: [{" + entry + "}]")); err == nil || !strings.Contains(err.Error(), refusal) {
			t.Errorf("got %v, want %q", err, refusal)
		}
	}
	providers, err := Parse([]byte("credentialProviders: [{" + good + "}]"))
	if err != nil {
		t.Fatal(err)
	}
	for workspace, allowed := range map[string]bool{"team-a": true, "other": false, "": false} {
		if _, err := providers.For("a", workspace, ExecCredential); (err == nil) != allowed {
			t.Errorf("workspace %q: %v", workspace, err)
		}
	}
	if _, err := providers.For("a", "team-a", DockerHelper); err == nil {
		t.Error("a cluster's token was given out for a chart")
	}
}

func TestAddresses(t *testing.T) {
	p, _ := scripted(t, DockerHelper, "")
	for address, want := range map[string]bool{
		"https://example.com/team":              true,
		"https://EXAMPLE.com:443/team/app":      true,
		"https://example.com/team-b":            false,
		"https://example.com/":                  false,
		"https://example.com/team/%2e%2e/other": false,
		"http://example.com/team":               false,
		"https://example.com:8443/team":         false,
		"https://example.com.example.org/team":  false,
	} {
		if u, err := url.Parse(address); err != nil || p.Lists(u) != want {
			t.Errorf("%s: want %t (%v)", address, want, err)
		}
	}
}

func TestProgramsThatFail(t *testing.T) {
	const status = `echo '{"kind": "ExecCredential", "status": {%s}}'`
	for script, refusal := range map[string]string{
		"echo hunter2; echo hunter2 >&2; exit 3":          "exit status 3",
		"sleep 600 & sleep 600":                           "did not end within its timeout",
		"yes hunter2":                                     "exceeds the limit of 1 MiB",
		"echo hunter2":                                    "not an ExecCredential",
		fmt.Sprintf(status, ""):                           "neither a token nor a certificate",
		fmt.Sprintf(status, `"clientKeyData": "hunter2"`): "together with its key",
		fmt.Sprintf(status, `"token": "hunter2", "expirationTimestamp": "2001-01-01T00:00:00Z"`): "expired already",
	} {
		p, _ := scripted(t, ExecCredential, script)
		if strings.HasPrefix(script, "sleep") {
			p.spec.Timeout.Duration = 50 * time.Millisecond
		}
		_, err := p.Login(t.Context(), listed)
		if err == nil || !strings.Contains(err.Error(), refusal) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", script, err, refusal)
		}
	}
}

func TestLoginsAreCachedAndRenewed(t *testing.T) {
	p, dir := scripted(t, DockerHelper,
		`printf x >> $DIR/runs; test -e $DIR/broken || echo "{\"Username\": \"$1 $(cat)\", \"Secret\": \"$(cat $DIR/runs)\"}"`)
	var elapsed atomic.Int64
	start := time.Now()
	p.now = func() time.Time { return start.Add(time.Duration(elapsed.Load())) }
	// at asks once, and waits for the run that this may have started. Each x stands for a run.
	at := func(when time.Duration, want, wantRuns string) *Login {
		t.Helper()
		elapsed.Store(int64(when))
		login, err := p.Login(t.Context(), listed)
		p.mu.Lock()
		running := p.cached[listed.Host].running
		p.mu.Unlock()
		if running != nil {
			<-running
		}
		runs, _ := os.ReadFile(filepath.Join(dir, "runs"))
		if (err != nil) != (want == "") || err == nil && login.Secret != want || string(runs) != wantRuns {
			t.Errorf("at %s: got %v after runs %q, want login %q after runs %q", when, err, runs, want, wantRuns)
		}
		return login
	}
	var callers sync.WaitGroup
	for range 10 {
		callers.Go(func() { at(0, "x", "x") })
	}
	callers.Wait()
	if login := at(3*time.Minute, "x", "x"); login.Username != "get example.com" {
		t.Errorf("the program was asked %q", login.Username)
	}
	at(4*time.Minute, "x", "xx")
	p.Refused(listed, at(4*time.Minute, "xx", "xx"))
	at(4*time.Minute, "xx", "xx")
	at(5*time.Minute, "xx", "xxx")

	if err := os.WriteFile(filepath.Join(dir, "broken"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	at(9*time.Minute, "xxx", "xxxx")
	at(9*time.Minute, "xxx", "xxxx")
	at(10*time.Minute, "", "xxxxx")
	at(10*time.Minute, "", "xxxxx")
}
