// Package credential runs the programs that an operator has listed as sources of short-lived logins.
//
// client-go's own runner will not do: it has no time limit, passes the program's output on to the log, renews a token
// only after its end, and sends it to any address.
package credential

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

const (
	// FileVariable names the file of providers where no flag does.
	FileVariable = "DROVER_CREDENTIAL_PROVIDERS"
	// ManualPage is where messages send the reader.
	ManualPage = "docs/guides/clusters.md"

	defaultTimeout  = 30 * time.Second
	maxTimeout      = 5 * time.Minute
	defaultLifetime = 5 * time.Minute
)

// Protocol says how a program is asked, and how it answers.
type Protocol string

// A Cluster needs the first, and a chart login the second.
const (
	ExecCredential Protocol = "ExecCredential"
	DockerHelper   Protocol = "DockerCredentialHelper"
)

// File is what the operator writes.
type File struct {
	Providers []Spec `json:"credentialProviders"`
}

// Spec is one entry of the file.
type Spec struct {
	Name     string   `json:"name"`
	Protocol Protocol `json:"protocol"`
	Command  string   `json:"command"`
	Args     []string `json:"args"`
	// Env is added to the process's own.
	Env map[string]string `json:"env"`
	// Workspaces are shell patterns for the namespaces that may use it.
	Workspaces []string `json:"workspaces"`
	// Addresses are where its logins may go: each a host, or a URL with all that lies below it.
	Addresses []string        `json:"addresses"`
	Timeout   metav1.Duration `json:"timeout"`
	// Lifetime is how long a login lasts that does not say so itself.
	Lifetime metav1.Duration `json:"lifetime"`
}

// Providers are those of one process. Nil has none.
type Providers struct {
	byName map[string]*Provider
	// lacking says how a provider is added to this process.
	lacking string
}

// Load reads a file of providers, and takes an empty path for none.
// remedy ends the error for a name that is not listed.
func Load(file, remedy string) (*Providers, error) {
	var data []byte
	var err error
	if file != "" {
		if data, err = os.ReadFile(file); err != nil {
			return nil, fmt.Errorf("reading the credential providers: %w", err)
		}
	}
	providers, err := Parse(data)
	if err != nil {
		return nil, fmt.Errorf("the credential providers in %s: %w", file, err)
	}
	providers.lacking = remedy
	return providers, nil
}

// FromEnvironment returns the providers of a command that downloads charts.
// A file that cannot be read matters only to a login that names a provider.
func FromEnvironment() *Providers {
	providers, err := Load(os.Getenv(FileVariable),
		"this command cannot ask the server's, so give it a file of your own in $"+FileVariable)
	if err != nil {
		return &Providers{lacking: "$" + FileVariable + ": " + err.Error()}
	}
	return providers
}

// Parse checks the content of a file of providers. It runs nothing, and does not look for the programs.
func Parse(data []byte) (*Providers, error) {
	var file File
	if err := yaml.UnmarshalStrict(data, &file); err != nil {
		return nil, err
	}
	providers := &Providers{byName: map[string]*Provider{}}
	for i, spec := range file.Providers {
		provider, err := newProvider(spec)
		if err == nil && providers.byName[spec.Name] != nil {
			err = errors.New("another provider has that name")
		}
		if err != nil {
			return nil, fmt.Errorf("credentialProviders[%d] (%s): %w", i, spec.Name, err)
		}
		providers.byName[spec.Name] = provider
	}
	return providers, nil
}

func newProvider(spec Spec) (*Provider, error) {
	badPattern := func(pattern string) bool {
		_, err := path.Match(pattern, "")
		return err != nil || pattern == ""
	}
	switch {
	case len(validation.IsDNS1123Subdomain(spec.Name)) > 0:
		return nil, errors.New("name must be made of lower-case letters, digits, dashes and dots")
	case spec.Protocol != ExecCredential && spec.Protocol != DockerHelper:
		return nil, fmt.Errorf("protocol must be %s, for Clusters, or %s, for charts", ExecCredential, DockerHelper)
	case spec.Command == "":
		return nil, errors.New("command is missing")
	case len(spec.Workspaces) == 0 || slices.ContainsFunc(spec.Workspaces, badPattern):
		return nil, errors.New(`workspaces must list the namespaces that may use it, by name or as "team-*"`)
	case len(spec.Addresses) == 0:
		return nil, errors.New("addresses must list where its logins may be sent")
	case spec.Timeout.Duration < 0 || spec.Timeout.Duration > maxTimeout:
		return nil, fmt.Errorf("timeout must lie between zero and the limit of %s", maxTimeout)
	case spec.Lifetime.Duration < 0:
		return nil, errors.New("lifetime is negative")
	}
	spec.Timeout.Duration = cmp.Or(spec.Timeout.Duration, defaultTimeout)
	spec.Lifetime.Duration = cmp.Or(spec.Lifetime.Duration, defaultLifetime)
	p := &Provider{spec: spec, now: time.Now, cached: map[string]*cached{}}
	for i, address := range spec.Addresses {
		if address = strings.TrimPrefix(address, "oci://"); !strings.Contains(address, "://") {
			address = "https://" + address
		}
		u, err := url.Parse(address)
		if err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Hostname() == "" || u.User != nil ||
			strings.ContainsAny(address, "*?#") {
			return nil, fmt.Errorf("addresses[%d] must be a host or an https://, http:// or oci:// URL, "+
				"without a wildcard, a login or a query", i)
		}
		p.addresses = append(p.addresses, u)
	}
	return p, nil
}

// For returns the provider that an object of a workspace names.
func (p *Providers) For(name, workspace string, protocol Protocol) (*Provider, error) {
	p = cmp.Or(p, &Providers{})
	provider := p.byName[name]
	// One message for both, so that a tenant learns nothing of the others' providers.
	if provider == nil || workspace == "" || !slices.ContainsFunc(provider.spec.Workspaces, func(pattern string) bool {
		matches, _ := path.Match(pattern, workspace) // newProvider has checked it.
		return matches
	}) {
		return nil, fault.Permanent("no credential provider %.80q is listed for namespace %q: %s (%s)",
			name, workspace, cmp.Or(p.lacking, "this command runs none"), ManualPage)
	}
	if provider.spec.Protocol != protocol {
		return nil, fault.Permanent("credential provider %q speaks %s, and this needs one that speaks %s",
			name, provider.spec.Protocol, protocol)
	}
	return provider, nil
}

func (p *Provider) Name() string { return p.spec.Name }

// Lists reports whether a URL is, or lies below, one of the provider's addresses.
func (p *Provider) Lists(u *url.URL) bool {
	// Servers differ in how they resolve dot segments, so a path with any lies below nothing.
	segments := strings.FieldsFunc(u.Path, func(r rune) bool { return r == '/' || r == '\\' || r == ';' })
	return !slices.Contains(segments, "..") && slices.ContainsFunc(p.addresses, func(listed *url.URL) bool {
		return origin(listed) == origin(u) && strings.HasPrefix(u.Path+"/", strings.TrimSuffix(listed.Path, "/")+"/")
	})
}

// ListsHost is Lists for the scheme, host and port alone.
func (p *Provider) ListsHost(u *url.URL) bool {
	return slices.ContainsFunc(p.addresses, func(listed *url.URL) bool { return origin(listed) == origin(u) })
}

// NotListed returns the error for a URL that the provider's logins must not go to.
func (p *Provider) NotListed(u *url.URL) error {
	return fault.Permanent("credential provider %q does not list %s%s among its addresses, "+
		"so its login is not sent there",
		p.spec.Name, origin(u), u.EscapedPath())
}

func origin(u *url.URL) string {
	usualPort := map[string]string{"https": ":443", "http": ":80"}[u.Scheme]
	return u.Scheme + "://" + strings.TrimSuffix(strings.ToLower(u.Host), usualPort)
}
