package source

import (
	"crypto/tls"
	"crypto/x509"
	"slices"
	"strconv"
	"strings"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/signature"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// Access is all that a download may use to prove and check identities.
// The zero value is anonymous and trusts the system's roots.
type Access struct {
	// Username and Password are for the source's own origin. They win over DockerConfig.
	Username, Password string
	// Provider names a credential provider, which must be listed for Workspace. Its login goes to its own addresses.
	Provider, Workspace string
	// CA is PEM, trusted beside the system's roots.
	CA []byte
	// OnlyCA trusts CA in place of the system's roots.
	OnlyCA bool
	// ClientCert and ClientKey are PEM, shown to the source's own origin.
	ClientCert, ClientKey []byte
	// DockerConfig is a Docker config.json. A host without an entry is asked anonymously.
	DockerConfig []byte
	// LinkedDockerConfig takes its place for a registry that a repository's index names. The repository never sees it.
	LinkedDockerConfig []byte

	InsecureSkipTLSVerify bool
	// PlainHTTP reaches an OCI registry without TLS.
	PlainHTTP bool
	// PassCredentials also sends a repository's login to the hosts that its index links to.
	PassCredentials bool
	// LinkedHosts are the only ones of those that get it otherwise, each as host or host:port.
	LinkedHosts []string
	// FromSecretKeys says that AccessFromSecret made this, so that a message names a key and not a HelmChart's field.
	FromSecretKeys bool

	// Keys, if set, must have signed the chart.
	Keys *signature.Keys
	// Digests, if set, are those that the chart must have, wherever its tag has moved.
	Digests fleet.ChartDigests

	// Addresses is asked before every request. What it refuses is not fetched.
	Addresses Rule
	// Logins, if set, decides alone which addresses outside the source's own path get the login:
	// those on its own host, and those that its index links to.
	Logins Rule
}

// String keeps credentials out of anything that prints an Access.
func (Access) String() string { return "source.Access{...}" }

// GoString does the same for %#v.
func (a Access) GoString() string { return a.String() }

// AccessFromSecret reads the keys username, password, cacerts (or ca.crt), tls.crt, tls.key,
// basicHTTP, insecureSkipVerify, linkedHosts, credentialProvider and .dockerconfigjson (or .dockercfg).
// Nil data is anonymous. Errors name keys and never values; the caller adds the Secret's name, and the Workspace.
func AccessFromSecret(data map[string][]byte) (Access, error) {
	access := Access{
		Username:     values.Line(data["username"]),
		Password:     values.Line(data["password"]),
		Provider:     ProviderIn(data),
		CA:           values.JoinPEM(data["cacerts"], data["ca.crt"]),
		ClientCert:   data["tls.crt"],
		ClientKey:    data["tls.key"],
		DockerConfig: data[".dockerconfigjson"],

		LinkedHosts:    strings.Fields(strings.ReplaceAll(values.Line(data[keyLinkedHosts]), ",", " ")),
		FromSecretKeys: true,
	}
	if slices.ContainsFunc(access.LinkedHosts, func(host string) bool { return strings.ContainsAny(host, "/*@") }) {
		return Access{}, fault.Permanent("the key %s must list hosts, each as host or host:port, with commas between them",
			keyLinkedHosts)
	}
	if len(access.DockerConfig) == 0 {
		access.DockerConfig = data[".dockercfg"]
	}
	_, hasUsername := data["username"]
	_, hasPassword := data["password"]
	if hasUsername != hasPassword {
		return Access{}, fault.Permanent("the keys username and password go together: add the missing one, or remove both")
	}
	if access.Provider != "" && (hasUsername || len(access.DockerConfig) > 0) {
		return Access{}, fault.Permanent("the key %s takes the place of a login: remove one of them",
			fleet.KeyCredentialProvider)
	}
	var err error
	if access.PlainHTTP, err = boolKey(data, "basicHTTP"); err != nil {
		return Access{}, err
	}
	if access.InsecureSkipTLSVerify, err = boolKey(data, "insecureSkipVerify"); err != nil {
		return Access{}, err
	}
	if err := access.Validate(); err != nil {
		return Access{}, err
	}
	return access, nil
}

// ProviderIn returns the credential provider that the data of a login's Secret names, or "".
func ProviderIn(data map[string][]byte) string {
	return strings.TrimSpace(values.Line(data[fleet.KeyCredentialProvider]))
}

// Validate returns a permanent error if a certificate, key or Docker configuration cannot be read.
func (a Access) Validate() error {
	if _, err := parseDockerConfig(a.DockerConfig); err != nil {
		return err
	}
	if err := addCA(x509.NewCertPool(), a.CA); err != nil {
		return err
	}
	_, err := a.clientCertificates()
	return err
}

func addCA(pool *x509.CertPool, ca []byte) error {
	if len(ca) > 0 && !pool.AppendCertsFromPEM(values.JoinPEM(ca)) {
		return fault.Permanent("the CA bundle holds no certificate: it must be PEM, starting with -----BEGIN CERTIFICATE-----")
	}
	return nil
}

func (a Access) clientCertificates() ([]tls.Certificate, error) {
	if len(a.ClientCert) == 0 && len(a.ClientKey) == 0 {
		return nil, nil
	}
	pair, err := tls.X509KeyPair(values.DecodeText(a.ClientCert), values.DecodeText(a.ClientKey))
	if err != nil {
		return nil, fault.Permanent("tls.crt and tls.key are not a PEM certificate and its key: %w", err)
	}
	return []tls.Certificate{pair}, nil
}

func boolKey(data map[string][]byte, key string) (bool, error) {
	text := strings.TrimSpace(values.Line(data[key]))
	if text == "" {
		return false, nil
	}
	value, err := strconv.ParseBool(text)
	if err != nil {
		return false, fault.Permanent("the key %s must be true or false", key)
	}
	return value, nil
}
