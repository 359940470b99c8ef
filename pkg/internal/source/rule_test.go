package source

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"
)

func prefixRule(prefixes ...string) Rule {
	return Rule{ID: fmt.Sprint(prefixes), Check: func(_ Role, address string) error {
		for _, prefix := range prefixes {
			if strings.HasPrefix(address, prefix) {
				return nil
			}
		}
		return errors.New("the rule forbids it")
	}}
}

func linkingTo(link, digest string) *site {
	s := newSite()
	s.put("/index.yaml", fmt.Appendf(nil, "entries: {app: [{name: app, version: 1.0.0, digest: %q, urls: [%q]}]}", digest, link))
	return s
}

func TestEveryAddressIsJudgedBeforeItIsRequested(t *testing.T) {
	files, store := newSite().publish(t, "1.0.0", ""), newOCIStore()
	store.push(t, "1.0.0", "1.0.0")
	other, registry := serve(t, files).URL, ociRepo(serve(t, store))
	charts := NewCharts(Options{})
	for _, origin := range []http.Handler{redirectTo(other), linkingTo(other+"/app-1.0.0.tgz", ""), linkingTo(registry, "")} {
		ref := Ref{Repo: serve(t, origin).URL, Chart: "app"}
		wantChart(t, charts, ref, Access{PlainHTTP: true, Addresses: prefixRule(ref.Repo+"/", other+"/", registry)}, "1.0.0", "")
		before, _ := files.counts("/app-1.0.0.tgz")
		for _, rule := range []Rule{prefixRule(ref.Repo + "/"), prefixRule(other+"/", registry)} {
			_, err := charts.Load(t.Context(), ref, Access{PlainHTTP: true, Addresses: rule})
			wantError(t, err, "the rule forbids it")
		}
		if after, _ := files.counts("/app-1.0.0.tgz"); after != before {
			t.Error("a refused address was requested")
		}
	}
}

func TestDefaultPortsDoNotCount(t *testing.T) {
	// The proxy stands in for a host that is served on the default port.
	routes := http.NewServeMux()
	routes.Handle("/charts/", http.StripPrefix("/charts", linkingTo("http://charts.test:80/api/helm/app-1.0.0.tgz", "")))
	routes.Handle("/api/helm/", http.StripPrefix("/api/helm", newSite().publish(t, "1.0.0", "")))
	proxy, err := url.Parse(serve(t, withLogin(reader.Username, reader.Password, routes)).URL)
	must(t, err)
	charts, ref, access := NewCharts(Options{Proxy: http.ProxyURL(proxy)}), Ref{Repo: "http://charts.test/charts", Chart: "app"}, reader
	for _, prefix := range []string{"http://charts.test/", "http://charts.test:80/"} {
		access.Logins = prefixRule(prefix)
		wantChart(t, charts, ref, access, "1.0.0", "")
	}
	access.Logins = prefixRule("http://charts.test/charts/")
	_, err = charts.Load(t.Context(), ref, access)
	wantError(t, err, "401", "the rule forbids it")
}

func TestLinkedHostGetsTheLoginOnlyIfAllowed(t *testing.T) {
	files := serve(t, withLogin(reader.Username, reader.Password, newSite().publish(t, "1.0.0", "")))
	host := files.Listener.Addr().String()
	ref, charts := Ref{Repo: serve(t, linkingTo(files.URL+"/app-1.0.0.tgz", "")).URL, Chart: "app"}, NewCharts(Options{})
	fromSecret := func(hosts string) Access {
		access, err := AccessFromSecret(map[string][]byte{
			"username": []byte(reader.Username), "password": []byte(reader.Password), "linkedHosts": []byte(hosts),
		})
		must(t, err)
		return access
	}
	wantChart(t, charts, ref, fromSecret("cdn.test, "+host+"\n"), "1.0.0", "")
	for _, hosts := range []string{"", "127.0.0.1"} {
		_, err := charts.Load(t.Context(), ref, fromSecret(hosts))
		wantError(t, err, "401", "add the key linkedHosts with the value "+host)
	}
	access := reader
	access.Logins = prefixRule(files.URL + "/")
	wantChart(t, charts, ref, access, "1.0.0", "")
	access.Logins = prefixRule(ref.Repo + "/")
	_, err := charts.Load(t.Context(), ref, access)
	wantError(t, err, "401", "the rule forbids it")
}

func TestWrongDigestWarnsOverHTTPSOnly(t *testing.T) {
	wrong := strings.Repeat("0", 64)
	repo := linkingTo("app.tgz", wrong)
	repo.put("/app.tgz", appChart(t, "1.0.0", ""))
	secure, ca := serveTLS(t, repo)
	plain := serve(t, repo).URL
	charts, advance := newCharts(Options{})
	var warnings []string
	ctx := WithWarnings(t.Context(), func(message string) { warnings = append(warnings, message) })
	for range 2 {
		_, err := charts.Load(ctx, Ref{Repo: secure.URL, Chart: "app", Version: "1.0.0"}, Access{CA: ca})
		must(t, err)
		advance(time.Hour)
	}
	if _, sent := repo.counts("/app.tgz"); sent != 1 || len(warnings) != 2 || !strings.Contains(warnings[0], wrong) {
		t.Errorf("%d downloads, and the warnings %q", sent, warnings)
	}

	secureIndex, _ := serveTLS(t, linkingTo(plain+"/app.tgz", wrong))
	for _, address := range []string{plain, secureIndex.URL} {
		_, err := charts.Load(ctx, Ref{Repo: address, Chart: "app", Version: "1.0.0"}, Access{CA: ca})
		wantError(t, err, "digest mismatch")
	}
}

func TestProxyCABundleIsTrusted(t *testing.T) {
	server, ca := serveTLS(t, newSite().publish(t, "1.0.0", ""))
	ownCA, _ := clientIdentity(t)
	t.Setenv("PROXY_CA_BUNDLE", string(ca))
	for _, access := range []Access{{}, {CA: ownCA, OnlyCA: true}} {
		wantChart(t, NewCharts(Options{}), Ref{Repo: server.URL, Chart: "app"}, access, "1.0.0", "")
	}
	t.Setenv("PROXY_CA_BUNDLE", "nonsense")
	wantChart(t, NewCharts(Options{}), Ref{Repo: server.URL, Chart: "app"}, Access{CA: ca}, "1.0.0", "")
}
