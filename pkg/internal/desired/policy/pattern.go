package policy

import (
	"cmp"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

var dotDot = regexp.MustCompile(`(?i)(^|[/\\]|%2f|%5c)(\.|%2e){2}($|[/\\;?#]|%2f|%5c)`)

// Climbs reports a path with a segment that some server reads as "..". Such a
// path matches the patterns for one place, and leads to another.
func Climbs(urlPath string) bool { return dotDot.MatchString(urlPath) }

// Anchor says how much of a value a pattern must match.
type Anchor int

const (
	// Anywhere is how a GitRepoRestriction matches.
	Anywhere Anchor = iota
	// AtStart is how helmRepoURLRegex matches.
	AtStart
	// Whole is how a Policy matches.
	Whole
)

// Pattern is a regular expression for addresses.
type Pattern struct{ compiled *regexp.Regexp }

func Compile(expression string, anchor Anchor) (Pattern, error) {
	// Compiled bare first, since "a)|(b" would close the group that anchors it.
	compiled, err := regexp.Compile(expression)
	switch {
	case err != nil:
	case anchor == AtStart:
		compiled, err = regexp.Compile("^(?:" + expression + ")")
	case anchor == Whole:
		compiled, err = regexp.Compile("^(?:" + expression + ")$")
	}
	if err != nil {
		return Pattern{}, err
	}
	compiled.Longest()
	return Pattern{compiled}, nil
}

// Matches tests the place that a request for address goes to. A query, a fragment or a user name can hold
// any text, and so make an address match the pattern for another. A match that ends inside
// the host name does not count, since anyone can register a longer name.
func (p Pattern) Matches(address string) bool {
	if p.compiled == nil || Climbs(Requested(address)) {
		return false
	}
	for _, spelling := range spellings(address, strings.Contains(p.compiled.String(), "@")) {
		for _, match := range p.compiled.FindAllStringIndex(spelling, -1) {
			if !insideHost(spelling, match[1]) {
				return true
			}
		}
	}
	return false
}

// authority finds the user, the host name and the port of a URL, or of an address in the form user@host:path.
var authority = regexp.MustCompile(`^(?:[a-z+]+://(?:([^/@]*)@)?(\[[^\]]*\]|[^/:]*)(?::(\d+))?|(?:([^/@:]*)@)?(\[[^\]]*\]|[^/:]*):)`)

func insideHost(address string, at int) bool {
	parts := authority.FindStringSubmatchIndex(address)
	for i := 2; i < len(parts); i += 2 {
		if parts[i] < at && at < parts[i+1] {
			return true
		}
	}
	return false
}

var defaultPorts = map[string]string{"http": "80", "https": "443", "oci": "443", "ssh": "22"}

// DefaultPort is empty for a scheme that nothing is fetched by.
func DefaultPort(scheme string) string { return defaultPorts[scheme] }

// Host returns the host in lower case, with its port unless that is the default.
func Host(u *url.URL) string {
	return strings.TrimSuffix(strings.ToLower(u.Host), ":"+defaultPorts[u.Scheme])
}

// Requested returns a URL without login, query, fragment and default port. It returns
// "" for a malformed URL, and any other text as it is.
func Requested(address string) string {
	if address = strings.TrimSpace(address); !strings.Contains(address, "://") {
		return address
	}
	u, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return (&url.URL{Scheme: u.Scheme, Host: Host(u), Path: u.Path}).String()
}

// spellings returns the ways to write where address leads. Its user shows only to a pattern that asks for one.
func spellings(address string, withUser bool) []string {
	address = strings.TrimSpace(address)
	if !strings.Contains(address, "://") {
		if user, rest, found := strings.Cut(address, "@"); found && !withUser && strings.Contains(user, ".") &&
			!strings.ContainsAny(user, "/:") {
			return []string{rest}
		}
		return []string{address}
	}
	u, err := url.Parse(address)
	if err != nil {
		return nil
	}
	hosts := []string{u.Host, strings.ToLower(u.Host)}
	if port := defaultPorts[u.Scheme]; port != "" && cmp.Or(u.Port(), port) == port {
		hosts = append(hosts, Host(u), net.JoinHostPort(strings.ToLower(u.Hostname()), port))
	}
	users := []*url.Userinfo{nil}
	if withUser && u.User != nil {
		users = append(users, url.User(u.User.Username()))
	}
	var all []string
	for _, host := range slices.Compact(hosts) {
		for _, user := range users {
			bare := (&url.URL{Scheme: u.Scheme, User: user, Host: host, Path: strings.TrimSuffix(u.Path, "/")}).String()
			all = append(all, bare, bare+"/")
		}
	}
	return all
}
