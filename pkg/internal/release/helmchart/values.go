package helmchart

import (
	"bytes"
	"encoding/base64"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// Values are what a HelmChart and its Config give Helm.
type Values struct {
	// Layers are the sources, lowest first.
	Layers []values.Layer
	// Final goes to Helm as it is: its numbers have the types that the Helm CLI gives them.
	Final values.Tree
	// Tracked changes exactly when an upgrade is due. It leaves out the content of Secrets
	// with ignoreUpdates and holds every key of the others, so it is as secret as they are.
	Tracked values.Tree
}

// stack collects the layers of values, lowest first.
type stack struct {
	all, tracked []values.Layer
	secrets      []any
}

// Values reads and merges every source of values. Its errors never quote a value.
func (in Inputs) Values() (Values, error) {
	var s stack
	for _, owner := range in.valuesOwners() {
		if err := s.add(in, owner.kind, owner.ValuesSources); err != nil {
			return Values{}, err
		}
	}

	entries, err := setEntries(in.Chart.Spec.Set)
	if err != nil {
		return Values{}, err
	}
	// The entries are tracked as they are written, so that how $$ is read never causes an upgrade by itself.
	arguments := make([]any, len(entries))
	for i, entry := range entries {
		if arguments[i] = fmt.Sprint(entry.typed, " ", entry.argument); !in.LiteralSet {
			entries[i].argument = asContainerArgument(entry.argument)
		}
	}
	final := values.ForHelm(values.Flatten(s.all))
	if err := applySet(entries, final); err != nil {
		return Values{}, err
	}
	return Values{
		Layers:  append(s.all, setLayers(entries, final, s.all)...),
		Final:   final,
		Tracked: values.Tree{"values": values.Flatten(s.tracked), "set": arguments, "secrets": s.secrets},
	}, nil
}

func (s *stack) add(in Inputs, kind string, sources helmv1.ValuesSources) error {
	if err := s.parse(values.Layer{Name: kind + " valuesContent"}, []byte(sources.ValuesContent), true); err != nil {
		return err
	}
	if sources.Values != nil {
		if err := s.parse(values.Layer{Name: kind + " values"}, sources.Values.Raw, true); err != nil {
			return err
		}
	}
	for _, spec := range sources.ValuesSecrets {
		if skipped(in.Chart.Name, spec) {
			continue
		}
		if err := s.addSecret(in, kind+" valuesSecrets", spec); err != nil {
			return err
		}
	}
	return nil
}

func (s *stack) addSecret(in Inputs, field string, spec helmv1.SecretSpec) error {
	tracked := values.Tree{}
	s.secrets = append(s.secrets, []any{spec.Name, fmt.Sprintf("%q", spec.Keys), tracked})
	secret, err := in.secret(field, spec.Name)
	switch {
	case spec.IgnoreUpdates && fault.IsWaiting(err):
		return nil
	case err != nil:
		return err
	case !spec.IgnoreUpdates:
		for key, data := range secret.Data {
			tracked[key] = base64.StdEncoding.EncodeToString(data)
		}
	}
	for _, key := range spec.Keys {
		data, found := secret.Data[key]
		if !found && !spec.IgnoreUpdates {
			return fault.Waiting("%s: Secret %q in namespace %q has no key %q; add it, or correct keys",
				field, spec.Name, in.Chart.Namespace, key)
		}
		layer := values.Layer{Name: fmt.Sprintf("%s (Secret %s, key %s)", field, spec.Name, key), Secret: true}
		if err := s.parse(layer, data, !spec.IgnoreUpdates); err != nil {
			return err
		}
	}
	return nil
}

func (s *stack) parse(layer values.Layer, data []byte, tracked bool) error {
	if len(data) == 0 {
		return nil
	}
	var err error
	if layer.Values, err = values.Parse(layer.Name, data); err != nil {
		return fault.Permanent("%w", err)
	}
	s.all = append(s.all, layer)
	if tracked {
		s.tracked = append(s.tracked, layer)
	}
	return nil
}

// skipped entries have nothing to read, or would feed the generated Secret back into itself.
func skipped(chartName string, spec helmv1.SecretSpec) bool {
	return spec.Name == "" || len(spec.Keys) == 0 || spec.Name == ValuesSecretName(chartName)
}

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

	name := ValuesSecretName(in.Chart.Name)
	if size := values.DataSize(data); size > corev1.MaxSecretSize {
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
