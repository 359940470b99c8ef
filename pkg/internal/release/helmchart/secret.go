package helmchart

import (
	"bytes"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
)

// ValuesSecretType is the type of the Secret that ValuesSecretName names.
const ValuesSecretType corev1.SecretType = "helmcharts.helm.cattle.io/values"

// ValuesSecretName names the Secret that shows a HelmChart's inline layers.
func ValuesSecretName(chartName string) string { return "chart-values-" + chartName }

// valuesSecret holds each inline layer that is not empty, under helm-controller's keys.
func (in Inputs) valuesSecret() (*corev1.Secret, error) {
	data := map[string][]byte{}
	for _, owner := range in.valuesOwners() {
		addLayers(data, owner.kind, owner.ValuesSources)
	}
	if in.Chart.Spec.RepoCA != "" {
		data["RepoCA"] = []byte(in.Chart.Spec.RepoCA)
	}

	name, size := ValuesSecretName(in.Chart.Name), 0
	for _, value := range data {
		size += len(value)
	}
	if size > corev1.MaxSecretSize {
		return nil, fault.Permanent("the inline values of the HelmChart and its HelmChartConfig are %d bytes, "+
			"over the limit of 1 MiB for Secret %q: move some to valuesSecrets", size, name)
	}
	return &corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Namespace: in.Chart.Namespace, Name: name},
		Type:       ValuesSecretType,
		Data:       data,
	}, nil
}

func addLayers(data map[string][]byte, kind string, sources helmv1.ValuesSources) {
	if sources.ValuesContent != "" {
		data[kind+"ValuesContent"] = []byte(sources.ValuesContent)
	}
	if sources.Values == nil {
		return
	}
	raw := bytes.TrimSpace(sources.Values.Raw)
	if text := string(raw); text == "" || text == "{}" || text == "null" {
		return
	}
	if asYAML, err := yaml.JSONToYAML(raw); err == nil {
		raw = asYAML
	}
	data[kind+"Values"] = raw
}
