package desired

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"strings"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/chartref"
	"github.com/drover-io/drover/pkg/internal/desired/policy"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// Storage is a registry that holds the files of Bundles.
type Storage struct {
	// Secret is the name of the Secret that it was read from, and Version changes with that.
	Secret, Version string
	// Reference is the registry and a path below it, as oci://host/path.
	Reference string
	// Data holds the keys that have a meaning.
	Data map[string][]byte
}

// The keys of a Storage's Secret.
const (
	KeyReference     = "reference"
	KeyUsername      = "username"
	KeyPassword      = "password"
	KeyAgentUsername = "agentUsername"
	KeyAgentPassword = "agentPassword"
)

var contentsID = regexp.MustCompile(`^s-[0-9a-f]{61}$`)

// NewStorage takes the data of a Secret. Its errors quote no value, since an address may hold a login.
func NewStorage(data map[string][]byte) (*Storage, error) {
	s := &Storage{Data: map[string][]byte{}}
	for _, key := range []string{
		KeyReference, KeyUsername, KeyPassword, KeyAgentUsername, KeyAgentPassword,
		"basicHTTP", "insecureSkipTLS", "insecure", keyCACerts,
	} {
		if len(bytes.TrimSpace(data[key])) > 0 {
			s.Data[key] = data[key]
		}
	}
	given := strings.TrimSpace(values.Line(s.Data[KeyReference]))
	s.Reference = "oci://" + strings.TrimRight(strings.TrimPrefix(given, "oci://"), "/")
	at, err := chartref.Ref{Repo: s.Reference + "/id"}.Locate()
	switch {
	case given == "":
		return nil, fault.Permanent("the key %s is missing: give the registry and a path, as host/path", KeyReference)
	case err != nil || at.User != nil || !strings.HasSuffix(at.URL.Path, "/id") ||
		strings.Count(s.Reference, "//") > 1:
		return nil, fault.Permanent("the key %s must be a registry and a path in lower case, as host/path, "+
			"with no scheme, login or tag", KeyReference)
	}
	for _, pair := range [][2]string{{KeyUsername, KeyPassword}, {KeyAgentUsername, KeyAgentPassword}} {
		if (s.Data[pair[0]] == nil) != (s.Data[pair[1]] == nil) {
			return nil, fault.Permanent("the keys %s and %s go together: add the missing one, or remove both",
				pair[0], pair[1])
		}
	}
	return s, nil
}

// SharesPushLogin reports whether the login for pushing is the only one, and so also the one that clusters get.
func (s *Storage) SharesPushLogin() bool {
	return s.Data[KeyUsername] != nil && s.Data[KeyAgentUsername] == nil
}

// forPulling returns the data of the Secret beside a deployment.
func (s *Storage) forPulling() map[string][]byte {
	data := maps.Clone(s.Data)
	if !s.SharesPushLogin() {
		delete(data, KeyUsername)
		delete(data, KeyPassword)
	}
	return data
}

// Address is where the files with that ID are.
func (s *Storage) Address(id string) string { return s.Reference + "/" + id + ":latest" }

// ReadStorage returns the registry that new Bundles of a namespace are pushed to, or nil if they stay in the cluster.
// name is that of ociRegistrySecret, and may be empty.
func ReadStorage(r Reader, rules policy.Rules, namespace, name string) (*Storage, error) {
	s, err := readStorage(r, rules, namespace, cmp.Or(name, fleet.DefaultOCIStorageSecret))
	if s == nil && err == nil && name != "" {
		err = fmt.Errorf("ociRegistrySecret: %w", notFound("Secret", namespace, name))
	}
	return s, err
}

// StorageSecretsOf returns the Secrets that may name the registry of a Bundle's files, of which the first counts.
// Fleet leaves a copy beside the Bundle, named by the ID.
func StorageSecretsOf(spec *fleet.BundleSpec) []string {
	switch {
	case !InRegistry(spec):
		return nil
	case spec.ContentsSecretName != "":
		return []string{spec.ContentsSecretName}
	}
	return []string{spec.ContentsID, fleet.DefaultOCIStorageSecret}
}

// InRegistry reports whether a Bundle's files are in a registry.
func InRegistry(spec *fleet.BundleSpec) bool {
	return spec.ContentsID != "" && spec.HelmOpOptions == nil
}

// checkContentsID keeps an ID from being anything but a digest, since it becomes part of an address and of a name.
func checkContentsID(spec *fleet.BundleSpec) error {
	if InRegistry(spec) && !contentsID.MatchString(spec.ContentsID) {
		return fault.Permanent("contentsId %.80q is not the ID of files in a registry: it is s- and 61 hex digits",
			spec.ContentsID)
	}
	return nil
}

// ReadBundleStorage returns the registry that holds a Bundle's files.
func ReadBundleStorage(r Reader, b *fleet.Bundle) (*Storage, error) {
	if err := checkContentsID(&b.Spec); err != nil {
		return nil, err
	}
	rules, err := ReadRules(r, b.Namespace)
	if err != nil {
		return nil, err
	}
	names := StorageSecretsOf(&b.Spec)
	for _, name := range names {
		if s, err := readStorage(r, rules, b.Namespace, name); s != nil || err != nil {
			return s, err
		}
	}
	return nil, fault.Waiting("the Bundle's files are in a registry (contentsId), and no Secret %s in namespace %s "+
		"says in which: create it there", strings.Join(names, " or "), b.Namespace)
}

// readStorage returns nil if there is no such Secret.
func readStorage(r Reader, rules policy.Rules, namespace, name string) (*Storage, error) {
	secret, err := r.Secret(namespace, name)
	if secret == nil {
		return nil, err
	}
	var s *Storage
	if secret.Type != fleet.SecretTypeOCIStorage {
		// Its keys go to the clusters, so no other Secret may pass for one.
		err = fault.Permanent("its type must be %s", fleet.SecretTypeOCIStorage)
	} else if s, err = NewStorage(secret.Data); err == nil && len(rules.ChartRepoPatterns()) > 0 {
		err = policy.ChartLinks(rules.ChartRepoPatterns())("its reference", s.Reference)
	}
	if err != nil {
		return nil, fmt.Errorf("the Secret %q for OCI storage: %w", name, err)
	}
	s.Secret, s.Version = name, Login{Secret: secret}.Digest()
	if pem := readRancherCA(r); len(pem) > 0 && s.Data[keyCACerts] == nil {
		s.Data[keyCACerts] = pem
	}
	return s, nil
}
