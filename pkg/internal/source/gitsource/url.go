package gitsource

import (
	"cmp"
	"net"
	"net/url"
	"path"
	"regexp"
	"strings"
	"unicode"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/policy"
	"github.com/drover-io/drover/pkg/internal/source"
)

// URL is the address of a remote repository. It never denotes a local path.
type URL struct {
	// Scheme is http, https or ssh.
	Scheme string
	Host   string
	Port   string
	// Path is relative, to the account's home, in the form user@host:path.
	Path string

	user, password string
}

var (
	scpForm      = regexp.MustCompile(`^(?:([^@/:\s]+)@)?(\[[0-9a-fA-F:.]+\]|[a-zA-Z0-9][a-zA-Z0-9._-]+):(?:([0-9]{1,5}):)?([^:\\].*)$`)
	defaultPorts = map[string]string{"http": "80", "https": "443", "ssh": "22"}
)

// ParseURL reads an HTTP(S) or SSH address, the latter also as user@host:path.
// Its errors do not quote the address, which may hold a password.
func ParseURL(raw string) (URL, error) {
	const forms = "use https://host/path, ssh://user@host/path or user@host:path"
	raw = strings.TrimSpace(raw)
	var u URL
	if strings.Contains(raw, "://") {
		parsed, err := url.Parse(raw)
		if err != nil {
			return URL{}, fault.Permanent("the repository URL is malformed: %s", forms)
		}
		u = URL{Scheme: parsed.Scheme, Host: parsed.Hostname(), Port: parsed.Port(), Path: parsed.Path}
		u.user = parsed.User.Username()
		u.password, _ = parsed.User.Password()
		if u.Scheme == "git+ssh" || u.Scheme == "ssh+git" {
			u.Scheme = "ssh"
		}
		if u.Scheme == "ssh" && strings.HasPrefix(u.Path, "/~") {
			u.Path = u.Path[1:]
		}
	} else if m := scpForm.FindStringSubmatch(raw); m != nil && m[2] != "file" {
		u = URL{Scheme: "ssh", user: m[1], Host: strings.Trim(m[2], "[]"), Port: m[3], Path: m[4]}
	} else {
		return URL{}, fault.Permanent("a repository that is not a URL is refused, since the server's disk is never read: %s", forms)
	}

	switch {
	case u.Scheme == "file":
		return URL{}, fault.Permanent("a file:// repository is refused, since the server's disk is never read: %s", forms)
	case defaultPorts[u.Scheme] == "":
		return URL{}, fault.Permanent("the scheme %q is unsupported: %s", u.Scheme, forms)
	case u.Host == "":
		return URL{}, fault.Permanent("the repository URL names no host: %s", forms)
	case strings.HasPrefix(u.Path, "-") || strings.ContainsFunc(u.Path+u.user, unicode.IsControl):
		return URL{}, fault.Permanent("the repository's path starts with a dash or holds a control character: %s", forms)
	case policy.Climbs(u.Path):
		return URL{}, fault.Permanent("the repository's path holds .., which is refused: write the path that it leads to")
	}
	u.Host = strings.ToLower(u.Host)
	u.Path = strings.TrimRight(u.Path, "/")
	u.Port = cmp.Or(u.Port, defaultPorts[u.Scheme])
	return u, nil
}

// String is the address without user and password, fit for messages.
func (u URL) String() string {
	host := strings.TrimSuffix(u.address(), ":"+defaultPorts[u.Scheme])
	return (&url.URL{Scheme: u.Scheme, Host: host, Path: u.Path}).String()
}

// allow applies a rule to each way in which the address is commonly written.
func (u URL) allow(rule source.Rule, role source.Role) error {
	err := rule.Allow(role, &url.URL{Scheme: u.Scheme, Host: u.address(), Path: u.Path})
	if err == nil || u.Scheme != "ssh" {
		return err
	}
	user := cmp.Or(u.user, "git")
	if strings.ContainsAny(user, "/:@#?") {
		return err // such a user could pose as a host
	}
	if rule.Check(role, "ssh://"+user+"@"+strings.TrimPrefix(u.String(), "ssh://")) == nil ||
		u.Port == defaultPorts["ssh"] && rule.Check(role, user+"@"+u.Host+":"+u.Path) == nil {
		return nil
	}
	return err
}

func (u URL) address() string { return net.JoinHostPort(u.Host, u.Port) }

// origin is the unit that credentials are given to.
func (u URL) origin() string { return u.Scheme + "://" + u.address() }

// submodule resolves an address from .gitmodules, which may be relative to u.
func (u URL) submodule(raw string) (URL, error) {
	if !strings.HasPrefix(raw, "./") && !strings.HasPrefix(raw, "../") {
		sub, err := ParseURL(raw)
		if err == nil && sub.origin() == u.origin() && sub.user == "" {
			sub.user, sub.password = u.user, u.password
		}
		return sub, err
	}
	u.Path = path.Join(u.Path, raw)
	if strings.HasPrefix(u.Path, "-") || strings.ContainsFunc(u.Path, unicode.IsControl) {
		return URL{}, fault.Permanent("the submodule's path starts with a dash or holds a control character")
	}
	if policy.Climbs(u.Path) {
		return URL{}, fault.Permanent("the submodule's path leads above the server's root")
	}
	return u, nil
}
