// Package preview works out, away from the server and with the server's own
// packages, which release a cluster gets, and renders it.
package preview

import (
	"cmp"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/policy"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/source"
	"github.com/drover-io/drover/pkg/internal/source/gitsource"
)

// indexAge makes one reading of an index serve a whole command.
const indexAge = time.Hour

// Previewer previews what one View declares.
type Previewer struct {
	// View is the world with the user's files applied, and Base the world as it is.
	View, Base *live.View
	// KubeVersion is what charts are told that they run on.
	KubeVersion string

	charts *source.Charts
	repos  *gitsource.Repos
	// stored holds deployments' values Secrets, by their digest.
	stored map[string]*corev1.Secret
	// running holds the files that deployments render.
	running map[runningKey]rendered
}

// New returns a Previewer of view, which is base or a fork of it.
func New(view, base *live.View, kubeVersion string) *Previewer {
	return &Previewer{
		View: view, Base: base, KubeVersion: kubeVersion,
		charts: source.NewCharts(source.Options{Patient: true}), repos: gitsource.New(gitsource.Options{}),
		stored: map[string]*corev1.Secret{}, running: map[runningKey]rendered{},
	}
}

// Before returns a Previewer of the world as it is, which shares p's downloads.
func (p *Previewer) Before() *Previewer {
	before := *p
	before.View = p.Base
	return &before
}

func (p *Previewer) offline() bool { return p.View.Client == nil }

func (p *Previewer) rules(namespace string) (policy.Rules, error) {
	policies, err := live.List[fleet.Policy](p.View, namespace)
	restrictions, errRestrictions := live.List[fleet.GitRepoRestriction](p.View, namespace)
	return policy.Combine(policies, restrictions), cmp.Or(err, errRestrictions)
}

// rancherCA is optional, so a user who may not read it goes without.
func (p *Previewer) rancherCA() []byte {
	return clients.RancherCA(func(namespace, name string) *corev1.Secret {
		secret, _ := live.Get[corev1.Secret](p.View, namespace, name)
		return secret
	})
}

// access returns a HelmOp's login. Without a cluster, a missing Secret means none.
func (p *Previewer) access(namespace string, download *fleet.BundleHelmOptions) (source.Access, error) {
	secret, err := live.Get[corev1.Secret](p.View, namespace, download.SecretName)
	if err != nil {
		return source.Access{}, err
	}
	if secret == nil && download.SecretName != "" && !p.offline() {
		return source.Access{}, fmt.Errorf("helmSecretName: Secret %q not found in namespace %q: create it there, or add it to the files", download.SecretName, namespace)
	}
	access, err := source.AccessFromSecret(cmp.Or(secret, &corev1.Secret{}).Data)
	if err != nil {
		return access, fmt.Errorf("helmSecretName %s/%s: %w", namespace, download.SecretName, err)
	}
	if len(access.CA) == 0 {
		access.CA = source.JoinPEM(download.CABundle, p.rancherCA())
	}
	access.InsecureSkipTLSVerify = download.InsecureSkipTLSVerify
	return access, nil
}
