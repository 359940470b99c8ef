package target

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/patch"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

const (
	topLevelKey    = "values.yaml"
	indexKeyPrefix = "target-index."
)

// SplitValues moves helm.values out of spec, and returns them as the data of a
// Bundle's values Secret. A target's values are stored under its name, as Fleet
// stores them, or under its index where the name is shared or cannot be a key.
// The text of patches with Secret data goes along. After an error spec is unchanged.
func SplitValues(spec *fleet.BundleSpec) (map[string][]byte, error) {
	uses := map[string]int{}
	for i := range spec.Targets {
		uses[spec.Targets[i].Name]++
	}
	keys := []string{topLevelKey}
	for i := range spec.Targets {
		key := spec.Targets[i].Name
		if uses[key] > 1 || !usableAsKey(key) {
			key = indexKey(i)
		}
		keys = append(keys, key)
	}
	data := map[string][]byte{}
	for i, options := range AllOptions(spec) {
		tree, err := values.FromJSON(cmp.Or(options.Helm, &fleet.HelmOptions{}).Values)
		if len(tree) > 0 {
			data[keys[i]], err = json.Marshal(tree)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", keys[i], err)
		}
	}
	var texts []string
	for _, options := range AllOptions(spec) {
		if options.Helm != nil {
			options.Helm.Values = nil
		}
		hidden, own := patch.Hide(options.Patches)
		options.Patches, texts = hidden, append(texts, own...)
	}
	if len(texts) > 0 {
		data[patch.Key], _ = json.Marshal(texts) // Strings always encode.
	}
	return data, nil
}

// WithValues is the reverse of SplitValues, on a copy of spec.
func WithValues(spec *fleet.BundleSpec, data map[string][]byte) (*fleet.BundleSpec, error) {
	out := spec.DeepCopy()
	if err := restoreValues(&out.BundleDeploymentOptions, topLevelKey, data); err != nil {
		return nil, err
	}
	for i := range out.Targets {
		key := indexKey(i)
		if _, byIndex := data[key]; !byIndex && usableAsKey(out.Targets[i].Name) {
			key = out.Targets[i].Name
		}
		if err := restoreValues(&out.Targets[i].BundleDeploymentOptions, key, data); err != nil {
			return nil, err
		}
	}
	return out, restorePatches(out, data[patch.Key])
}

func restorePatches(spec *fleet.BundleSpec, stored []byte) (err error) {
	var texts []string
	_ = json.Unmarshal(stored, &texts) // Restore reports a text that is missing.
	for _, options := range AllOptions(spec) {
		if options.Patches, texts, err = patch.Restore(options.Patches, texts); err != nil {
			return err
		}
	}
	return nil
}

func restoreValues(options *fleet.BundleDeploymentOptions, key string, data map[string][]byte) error {
	tree, err := values.Parse("key "+key+" of the values Secret", data[key])
	if err != nil || len(tree) == 0 {
		return err
	}
	options.Helm = cmp.Or(options.Helm, &fleet.HelmOptions{})
	options.Helm.Values, err = values.ToJSON(tree)
	return err
}

func indexKey(i int) string { return indexKeyPrefix + strconv.Itoa(i) }

func usableAsKey(name string) bool {
	return name != topLevelKey && name != fleet.KeySalt && name != fleet.KeySecretFiles && name != patch.Key &&
		!strings.HasPrefix(name, indexKeyPrefix) && len(validation.IsConfigMapKey(name)) == 0
}
