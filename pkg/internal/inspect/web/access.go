package web

import (
	"crypto/rand"
	"crypto/subtle"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
)

const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " +
	"connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// access decides who gets in. Whoever does acts with the kubeconfig's rights.
type access struct {
	listener netip.AddrPort
	// names are those under which the page is served, besides addresses.
	names []string
	// token is in the printed address, and then in a cookie. formToken is in every form, and in no cookie.
	token, formToken string
}

// newAccess is for a listener that was asked for under the name host, which may be an address or empty.
func newAccess(listener netip.AddrPort, host string) *access {
	a := &access{listener: listener, names: []string{"localhost"}, token: rand.Text(), formToken: rand.Text()}
	if host != "" {
		a.names = append(a.names, strings.ToLower(host))
	}
	if machine, err := os.Hostname(); err == nil && !listener.Addr().IsLoopback() {
		a.names = append(a.names, strings.ToLower(machine))
	}
	return a
}

// address is what a user opens first.
func (a *access) address() string {
	host := a.listener.Addr().Unmap().String()
	if a.listener.Addr().Unmap().IsUnspecified() {
		host = "127.0.0.1"
	}
	return "http://" + net.JoinHostPort(host, strconv.Itoa(int(a.listener.Port()))) + "/?token=" + a.token
}

// cookieName has the port, since a browser shares cookies between the ports of one host.
func (a *access) cookieName() string { return "drover-" + strconv.Itoa(int(a.listener.Port())) }

// servesHost refuses a name that another site has pointed at this machine. The port is free, for tunnels.
func (a *access) servesHost(hostPort string) bool {
	host := strings.ToLower((&url.URL{Host: hostPort}).Hostname())
	if address, err := netip.ParseAddr(host); err == nil {
		return address.IsLoopback() || !a.listener.Addr().IsLoopback()
	}
	return slices.Contains(a.names, host)
}

func (a *access) guard(next http.Handler) http.Handler {
	crossOrigin := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentSecurityPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("X-Frame-Options", "DENY")
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		// With no-referrer, a browser would send the page's own forms with "Origin: null".
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")

		origin := r.Header.Get("Origin")
		cookie, noCookie := r.Cookie(a.cookieName())
		reads := r.Method == http.MethodGet || r.Method == http.MethodHead
		switch {
		case !a.servesHost(r.Host):
			http.Error(w, `This host name is not served. Open the address that "drover ui" printed.`,
				http.StatusForbidden)
		case origin != "" && origin != "http://"+r.Host, crossOrigin.Check(r) != nil:
			http.Error(w, "Requests from other sites are refused.", http.StatusForbidden)
		case reads && sameToken(r.URL.Query().Get("token"), a.token):
			a.admit(w, r)
		case noCookie != nil || !sameToken(cookie.Value, a.token):
			http.Error(w, `Open the address that "drover ui" printed, with its token. Each start makes a new one.`,
				http.StatusUnauthorized)
		case !reads && !a.hasFormToken(w, r):
			http.Error(w, "This form is not one of this page's. Load the page again.", http.StatusForbidden)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// admit moves the token into a cookie, so that the address bar holds a link that is safe to share.
func (a *access) admit(w http.ResponseWriter, r *http.Request) {
	// Strict would keep the cookie from a link that is followed out of a chat. No GET changes anything.
	http.SetCookie(w, &http.Cookie{
		Name: a.cookieName(), Value: a.token, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode,
	})
	query := r.URL.Query()
	query.Del("token")
	target := url.URL{Path: path.Clean("/" + r.URL.Path), RawQuery: query.Encode()}
	http.Redirect(w, r, target.String(), http.StatusSeeOther)
}

func (a *access) hasFormToken(w http.ResponseWriter, r *http.Request) bool {
	const maxForm = 64 << 10
	r.Body = http.MaxBytesReader(w, r.Body, maxForm)
	return sameToken(r.PostFormValue("form-token"), a.formToken)
}

func sameToken(given, want string) bool {
	return subtle.ConstantTimeCompare([]byte(given), []byte(want)) == 1
}
