package web

import (
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
	"testing"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

const pausePath = "/actions/pause/" + workspace + "/helmop/kafka"

func TestWhoGetsIn(t *testing.T) {
	s := serve(t, generated{releases: 10, clusters: 3, health: healthy})
	form := "form-token=" + s.access.formToken
	// A form without the digest of its plan gets past the guard, and is then shown the plan again.
	const passed = http.StatusConflict
	for name, c := range map[string]struct {
		path, form, header, value string
		want                      int
	}{
		"the cookie":                {"/", "", "", "", 200},
		"no cookie":                 {"/", "", "Cookie", "", 401},
		"no cookie for a file":      {"/static/page.js", "", "Cookie", "", 401},
		"no cookie for changes":     {"/changes", "", "Cookie", "", 401},
		"another cookie":            {"/", "", "Cookie", "drover-8080=x", 401},
		"another token":             {"/?token=x", "", "Cookie", "", 401},
		"the token in a POST":       {pausePath + "?token=" + s.access.token, form, "Cookie", "", 401},
		"localhost":                 {"/", "", "Host", "localhost:9000", 200},
		"another host":              {"/", "", "Host", "other.example:8080", 403},
		"another host, with token":  {"/?token=" + s.access.token, "", "Host", "localhost.example", 403},
		"another origin":            {"/", "", "Origin", "http://other.example", 403},
		"a link from a chat":        {"/", "", "Sec-Fetch-Site", "cross-site", 200},
		"its own form":              {pausePath, form, "Origin", "http://127.0.0.1:8080", passed},
		"a form from another port":  {pausePath, form, "Origin", "http://127.0.0.1:8081", 403},
		"a form from no origin":     {pausePath, form, "Origin", "null", 403},
		"a form from the same site": {pausePath, form, "Sec-Fetch-Site", "same-site", 403},
		"a form without its token":  {pausePath, "form-token=" + s.access.token, "", "", 403},
		"no such page":              {"/releases/" + workspace + "/secret/x", "", "", "", 404},
		"no such release":           {"/releases/" + workspace + "/helmop/x", "", "", "", 404},
		"no such action":            {"/actions/drain/" + workspace + "/cluster/ams-00", "", "", "", 404},
		"a page past the end":       {"/releases?from=99999&column=-4&state=x", "", "", "", 200},
	} {
		method := http.MethodGet
		if c.form != "" {
			method = http.MethodPost
		}
		r := s.request(method, c.path, c.form)
		if c.header == "Host" {
			r.Host = c.value
		} else if c.header != "" {
			r.Header.Set(c.header, c.value)
		}
		response := s.send(r)
		if response.Code != c.want || response.Header().Get("Content-Security-Policy") != contentSecurityPolicy {
			t.Errorf("%s: got %d with %v, want %d", name, response.Code, response.Header(), c.want)
		}
	}
}

func TestTheTokenBecomesACookieAndLeavesTheAddress(t *testing.T) {
	s := serveObjects(t)
	for path, want := range map[string]string{
		"/releases?q=a&": "/releases?q=a", "//other.example/?": "/other.example",
		`/\other.example?`: "/%5Cother.example",
	} {
		r := s.request(http.MethodGet, path+"token="+s.access.token, "")
		r.Header.Del("Cookie")
		response := s.send(r)
		cookie, err := http.ParseSetCookie(response.Header().Get("Set-Cookie"))
		if got := response.Header().Get("Location"); err != nil || got != want || !cookie.HttpOnly {
			t.Errorf("%s leads to %q with the cookie %v (%v), want %q", path, got, cookie, err, want)
		}
	}
}

func TestAPublicListenerServesAddressesAndItsOwnNames(t *testing.T) {
	a := newAccess(netip.MustParseAddrPort("192.0.2.1:80"), "Fleet.example")
	for host, want := range map[string]bool{"192.0.2.1": true, "fleet.example:80": true, "other.example": false} {
		if a.servesHost(host) != want {
			t.Errorf("%s is served: %t", host, !want)
		}
	}
}

func TestNamesAndMessagesStayText(t *testing.T) {
	const markup = `"><script>alert(1)</script>`
	g := generated{releases: 10, clusters: 20, health: mixed, text: markup}
	s := serve(t, g)
	op, _ := live.Get[fleet.HelmOp](s.cache.View(t.Context()), workspace, g.releaseName(0))
	first := &op.Status.History[0]
	first.Commit, first.Subject, first.Author = "0123456789", markup, markup
	foreign := regexp.MustCompile(`(src|href|action)="(//|[^/#])|<script>|style=`)
	escaped := 0
	for name, path := range g.views() {
		if !strings.Contains(path, "?") {
			path += "?" + url.Values{"done": {markup}, "reason": {markup}, "bundle": {markup}}.Encode()
		}
		for _, body := range []string{s.get(t, path), s.get(t, path+"&q="+url.QueryEscape(markup))} {
			if escaped += strings.Count(body, "&lt;script&gt;"); foreign.MatchString(body) {
				t.Errorf("%s has %q", name, foreign.FindString(body))
			}
		}
	}
	if escaped == 0 {
		t.Error("no page has the text at all")
	}
}

func TestAnApprovalIsForThePlanThatWasShown(t *testing.T) {
	const path = "/actions/approve/" + workspace + "/helmop/checkout"
	s := serve(t, generated{releases: 2, clusters: 12, health: mixed})
	digest := regexp.MustCompile(`name="digest" value="(\w+)"`).FindStringSubmatch(s.get(t, path))[1]
	bundle, _ := live.Get[fleet.Bundle](s.cache.View(t.Context()), workspace, "checkout")
	bundle.Status.Waits.Approvals[0].Token = "for-a-later-change"
	response := s.send(s.request(http.MethodPost, path, "form-token="+s.access.formToken+"&digest="+digest))
	if response.Code != http.StatusConflict || !strings.Contains(response.Body.String(), "nothing was done") {
		t.Errorf("got %d:\n%s", response.Code, response.Body)
	}
}
