package source

import (
	"context"
	"fmt"

	"github.com/drover-io/drover/pkg/internal/desired/chartref"
)

// fromLinkedRegistry follows an index that gives an oci:// reference in place of an archive, as Bitnami's does.
// The registry's manifest vouches for the chart. The index's digest is not used, since nothing says what it is of.
func (s webServer) fromLinkedRegistry(ctx context.Context, what string, listed release, fresh freshness) (*archive, error) {
	ref := Ref{Repo: listed.url}
	at, err := ref.Locate()
	if err != nil {
		return nil, fmt.Errorf("%s at an invalid OCI reference; correct the index", what)
	}
	if !at.Pinned() {
		ref.Version = listed.version
	}
	linked, err := s.charts.openAs(Linked, ref, s.accessTo(at))
	if err != nil {
		return nil, err
	}
	return ociRegistry{linked}.chart(ctx, fresh)
}

// accessTo returns the part of a repository's access that a registry named by its index may see.
func (s webServer) accessTo(registry chartref.Location) Access {
	access, target := s.access, *registry.URL
	if target.Scheme = "https"; access.PlainHTTP {
		target.Scheme = "http"
	}
	if s.withholds(Linked, &target) != nil && (access.Logins.Check == nil || access.Logins.Judge(Linked, registry.URL) != nil) {
		access.Username, access.Password, access.ClientCert, access.ClientKey = "", "", nil, nil
	}
	if s.outOfScope(Linked, &target) != nil && s.outOfScope(Linked, registry.URL) != nil {
		access.DockerConfig = nil
	}
	if len(access.LinkedDockerConfig) > 0 {
		access.DockerConfig = access.LinkedDockerConfig
	}
	access.PassCredentials, access.LinkedHosts, access.Logins = false, nil, Rule{}
	return access
}
