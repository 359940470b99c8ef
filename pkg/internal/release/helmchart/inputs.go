// Package helmchart turns a HelmChart and its HelmChartConfig into a values Secret and a release.
//
// It takes two steps, which the server and the CLI share: Read fetches what the two objects
// refer to, and ReleaseFor is a pure function of the result.
package helmchart

import (
	"fmt"
	"net/url"
	"os"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/third_party/forked/golang/netutil"
	"k8s.io/client-go/rest"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/policy"
)

// Inputs are everything that decides a HelmChart's release.
type Inputs struct {
	Chart *helmv1.HelmChart
	// Config is nil if there is none.
	Config *helmv1.HelmChartConfig
	// Secrets holds the Secrets of values and logins by name. One that does not exist is nil.
	Secrets map[string]*corev1.Secret
	// CAConfigMap is the one that repoCAConfigMap names, or nil.
	CAConfigMap *corev1.ConfigMap
	Cluster     Cluster
	// Verification has the keys that must have signed the chart, and Rules say whether it needs any.
	Verification desired.Verification
	Rules        policy.Rules
	// LiteralSet leaves $$ in set as it is. It describes a revision that Drover's first release deployed.
	LiteralSet bool
}

// Read fetches the Secrets and the ConfigMap that a HelmChart and its Config use. A missing one is
// not an error yet, since some are optional. With an error, the result holds what was read before it.
func Read(r desired.Reader, cluster Cluster, chart *helmv1.HelmChart, config *helmv1.HelmChartConfig) (Inputs, error) {
	in := Inputs{Chart: chart, Config: config, Cluster: cluster, Secrets: map[string]*corev1.Secret{}}
	// A server without Fleet's API has no Policies, and a user of the command line need not be able to read them.
	policies, _ := r.Policies(chart.Namespace)
	in.Rules, in.Verification = policy.Combine(policies, nil), desired.ReadVerification(r, chart)
	var err error
	for _, ref := range in.secretRefs() {
		if in.Secrets[ref.name], err = r.Secret(chart.Namespace, ref.name); err != nil {
			return in, fmt.Errorf("%s: reading Secret %q: %w", ref.field, ref.name, err)
		}
	}
	if name := nameOf(chart.Spec.RepoCAConfigMap); name != "" && chart.Spec.ChartContent == "" {
		if in.CAConfigMap, err = r.ConfigMap(chart.Namespace, name); err != nil {
			return in, fmt.Errorf("repoCAConfigMap: reading ConfigMap %q: %w", name, err)
		}
	}
	return in, nil
}

type secretRef struct {
	field, name   string
	ignoreUpdates bool
}

func (in Inputs) secretRefs() (refs []secretRef) {
	for _, owner := range in.valuesOwners() {
		for _, spec := range owner.ValuesSecrets {
			if !skipped(in.Chart.Name, spec) {
				refs = append(refs, secretRef{owner.kind + " valuesSecrets", spec.Name, spec.IgnoreUpdates})
			}
		}
	}
	spec := in.Chart.Spec
	if name := nameOf(spec.AuthSecret); name != "" && usesAuthSecret(spec) {
		refs = append(refs, secretRef{field: "authSecret", name: name})
	}
	if name := nameOf(spec.DockerRegistrySecret); name != "" && usesRegistrySecret(spec) {
		refs = append(refs, secretRef{field: "dockerRegistrySecret", name: name})
	}
	return refs
}

// valuesOwner is the HelmChart or its Config, which declare values in the same way.
type valuesOwner struct {
	kind string
	helmv1.ValuesSources
}

// valuesOwners returns the HelmChart and then its Config, whose values win.
func (in Inputs) valuesOwners() []valuesOwner {
	owners := []valuesOwner{{"HelmChart", in.Chart.Spec.ValuesSources}}
	if in.Config != nil {
		owners = append(owners, valuesOwner{"HelmChartConfig", in.Config.Spec.ValuesSources})
	}
	return owners
}

func (in Inputs) secret(field, name string) (*corev1.Secret, error) {
	if secret := in.Secrets[name]; secret != nil {
		return secret, nil
	}
	return nil, in.notFound(field, "Secret", name)
}

func (in Inputs) notFound(field, kind, name string) error {
	return fault.Waiting("%s: %s %q not found in namespace %q; create it there", field, kind, name, in.Chart.Namespace)
}

// WatchedSecrets names the Secrets whose change can change the outcome. Of in, it needs only Chart and Config.
func (in Inputs) WatchedSecrets() (names []string) {
	for _, ref := range in.secretRefs() {
		if !ref.ignoreUpdates {
			names = append(names, ref.name)
		}
	}
	if name := desired.VerifySecretOf(in.Chart); name != "" {
		names = append(names, name)
	}
	return names
}

func nameOf(ref *corev1.LocalObjectReference) string {
	if ref == nil {
		return ""
	}
	return ref.Name
}

// Cluster describes the cluster that holds a HelmChart, whose API server may serve the chart itself.
type Cluster struct {
	// APIServer is the host:port that %{KUBERNETES_API}% stands for.
	APIServer string
	// CA is trusted beside the system's roots, unless the HelmChart supplies a CA.
	CA []byte
}

func ClusterOf(config *rest.Config) (cluster Cluster, err error) {
	cluster = Cluster{APIServer: hostPort(config.Host), CA: config.CAData}
	if len(cluster.CA) == 0 && config.CAFile != "" {
		if cluster.CA, err = os.ReadFile(config.CAFile); err != nil {
			return cluster, fmt.Errorf("reading the cluster's CA: %w", err)
		}
	}
	return cluster, nil
}

// hostPort returns the host:port of a kubeconfig's server, or "" if it has none.
func hostPort(server string) string {
	if !strings.Contains(server, "://") {
		server = "https://" + server
	}
	u, err := url.Parse(server)
	if err != nil || u.Host == "" {
		return ""
	}
	return netutil.CanonicalAddr(u)
}
