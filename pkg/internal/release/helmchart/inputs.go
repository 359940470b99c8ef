// Package helmchart works out what a HelmChart and its HelmChartConfig ask for: the chart,
// the values and the options of one release. It has no client, so the server and the CLI share it.
package helmchart

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
)

// Inputs are a HelmChart and the means to read what it refers to.
type Inputs struct {
	Chart *helmv1.HelmChart
	// Config is nil if there is none.
	Config *helmv1.HelmChartConfig
	// Secret and ConfigMap read from the HelmChart's namespace. For an object
	// that does not exist they return nil, or the API's not-found error.
	Secret    func(name string) (*corev1.Secret, error)
	ConfigMap func(name string) (*corev1.ConfigMap, error)
	// APIServer is the host:port that %{KUBERNETES_API}% stands for.
	APIServer string
	// ClusterCA is trusted beside the system's roots, unless the HelmChart supplies a CA.
	ClusterCA []byte
	// LiteralSet leaves $$ in set as it is. It describes a revision that Drover's first release deployed.
	LiteralSet bool
}

// Namespace is where the chart's release goes.
func Namespace(chart *helmv1.HelmChart) string {
	return cmp.Or(chart.Spec.TargetNamespace, chart.Namespace)
}

// Secrets names each Secret whose change can change the outcome, in the HelmChart's namespace.
func Secrets(chart *helmv1.HelmChart) []string {
	names := WatchedSecrets(chart.Name, chart.Spec.ValuesSources)
	for _, ref := range []*corev1.LocalObjectReference{chart.Spec.AuthSecret, chart.Spec.DockerRegistrySecret} {
		if name := nameOf(ref); name != "" {
			names = append(names, name)
		}
	}
	return names
}

// WatchedSecrets names the Secrets of values whose change starts an upgrade.
func WatchedSecrets(chartName string, sources helmv1.ValuesSources) []string {
	var names []string
	for _, spec := range sources.ValuesSecrets {
		if !skipped(chartName, spec) && !spec.IgnoreUpdates {
			names = append(names, spec.Name)
		}
	}
	return names
}

func nameOf(ref *corev1.LocalObjectReference) string {
	if ref == nil {
		return ""
	}
	return ref.Name
}

// read returns a waiting error for an object that does not exist.
func read[T any](get func(string) (*T, error), field, kind, namespace, name string) (*T, error) {
	var (
		object *T
		err    error
	)
	if get != nil {
		object, err = get(name)
	}
	switch {
	case err != nil && !apierrors.IsNotFound(err):
		return nil, fmt.Errorf("%s: reading %s %q: %w", field, kind, name, err)
	case err != nil || object == nil:
		return nil, fault.Waiting("%s: %s %q not found in namespace %q; create it there", field, kind, name, namespace)
	}
	return object, nil
}

func (in Inputs) secret(field, name string) (*corev1.Secret, error) {
	return read(in.Secret, field, "Secret", in.Chart.Namespace, name)
}
