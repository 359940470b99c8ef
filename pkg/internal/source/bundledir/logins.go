package bundledir

import (
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/drover-io/drover/pkg/internal/desired/policy"
	"github.com/drover-io/drover/pkg/internal/desired/signature"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/source"
	"github.com/drover-io/drover/pkg/internal/source/gitsource"
)

// Downloads say how charts are fetched. The zero value fetches anonymously.
type Downloads struct {
	Charts *source.Charts
	Repos  *gitsource.Repos

	// Login serves every directory, unless there are LoginsByPath.
	Login Login
	// LoginsByPath are keyed by a Bundle's directory, or a pattern for it.
	LoginsByPath map[string]Login
	// URLRegex matches, from their start, the URLs that may get a login. Empty allows none.
	URLRegex string
	// Policy holds every address to the workspace's patterns.
	Policy policy.Rules
	// Keys, if set, must have signed whatever is fetched, unless the files that name it also give its digest.
	Keys *signature.Keys

	// Defaults fills in the workspace, the CA and the known hosts that a login lacks, and can turn checks off.
	Defaults             Login
	InsecureSkipHostKeys bool
}

// Login is access to charts, over HTTP, OCI or Git.
type Login struct {
	source.Access
	SSHKey, KnownHosts []byte
}

// ParseLoginsByPath reads secrets-path.yaml. Its errors quote no value.
func ParseLoginsByPath(name string, data []byte) (map[string]Login, error) {
	var entries map[string]struct {
		Username           string `json:"username"`
		Password           string `json:"password"`
		Provider           string `json:"credentialProvider"`
		CABundle           []byte `json:"caBundle"`
		SSHPrivateKey      []byte `json:"sshPrivateKey"`
		SSHKnownHosts      []byte `json:"sshKnownHosts"`
		InsecureSkipVerify bool   `json:"insecureSkipVerify"`
		BasicHTTP          bool   `json:"basicHTTP"`
	}
	if _, err := values.Parse(name, data); err != nil {
		return nil, err
	}
	if _, err := Decode(name, data, &entries); err != nil {
		return nil, fmt.Errorf("%s: each directory must map to username, password, credentialProvider, "+
			"insecureSkipVerify, basicHTTP, and in base64 caBundle, sshPrivateKey and sshKnownHosts", name)
	}
	logins := map[string]Login{}
	for dir, e := range entries {
		if _, err := path.Match(dir, ""); err != nil {
			return nil, fmt.Errorf("%s: a key is neither a directory nor a valid pattern", name)
		}
		logins[within(dir)] = Login{SSHKey: e.SSHPrivateKey, KnownHosts: e.SSHKnownHosts, Access: source.Access{
			Username: e.Username, Password: e.Password, CA: e.CABundle, Provider: e.Provider,
			InsecureSkipTLSVerify: e.InsecureSkipVerify, PlainHTTP: e.BasicHTTP,
		}}
	}
	return logins, nil
}

// loginFor picks a directory's login: by its exact name, or by the first pattern that matches.
func (d Downloads) loginFor(dir string) Login {
	login := d.Login
	if d.LoginsByPath != nil {
		var exact bool
		login, exact = d.LoginsByPath[within(dir)]
		for _, pattern := range slices.Sorted(maps.Keys(d.LoginsByPath)) {
			if matched, _ := path.Match(pattern, within(dir)); matched && !exact {
				login = d.LoginsByPath[pattern]
				break
			}
		}
	}
	if len(login.CA) == 0 {
		login.CA = d.Defaults.CA
	}
	if len(login.KnownHosts) == 0 {
		login.KnownHosts = d.Defaults.KnownHosts
	}
	login.Workspace = d.Defaults.Workspace
	login.PlainHTTP = login.PlainHTTP || d.Defaults.PlainHTTP
	login.InsecureSkipTLSVerify = login.InsecureSkipTLSVerify || d.Defaults.InsecureSkipTLSVerify
	return login
}

func (l Login) identifies() bool {
	return l.Username+l.Password+l.Provider != "" || len(l.SSHKey)+len(l.DockerConfig)+len(l.ClientKey) > 0
}

// anonymous keeps what verifies a server and drops what identifies the client.
func (l Login) anonymous() Login {
	return Login{
		KnownHosts: l.KnownHosts,
		Access:     source.Access{CA: l.CA, InsecureSkipTLSVerify: l.InsecureSkipTLSVerify, PlainHTTP: l.PlainHTTP},
	}
}
