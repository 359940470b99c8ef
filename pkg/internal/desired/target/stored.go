package target

import (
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
	holders := []*fleet.HelmOptions{spec.Helm}
	keys := []string{topLevelKey}
	for i := range spec.Targets {
		key := spec.Targets[i].Name
		if uses[key] > 1 || !usableAsKey(key) {
			key = indexKey(i)
		}
		holders, keys = append(holders, spec.Targets[i].Helm), append(keys, key)
	}
	data := map[string][]byte{}
	for i, helm := range holders {
		if helm == nil {
			continue
		}
		tree, err := values.FromJSON(helm.Values)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", keys[i], err)
		}
		stored, err := values.ToJSON(tree)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", keys[i], err)
		}
		if stored != nil {
			data[keys[i]] = stored.Raw
		}
	}
	for _, helm := range holders {
		if helm != nil {
			helm.Values = nil
		}
	}
	var texts []string
	for _, options := range allOptions(spec) {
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

// allOptions returns the options of the top level, and then those of each target.
func allOptions(spec *fleet.BundleSpec) []*fleet.BundleDeploymentOptions {
	all := []*fleet.BundleDeploymentOptions{&spec.BundleDeploymentOptions}
	for i := range spec.Targets {
		all = append(all, &spec.Targets[i].BundleDeploymentOptions)
	}
	return all
}

func restorePatches(spec *fleet.BundleSpec, stored []byte) (err error) {
	var texts []string
	_ = json.Unmarshal(stored, &texts) // Restore reports a text that is missing.
	for _, options := range allOptions(spec) {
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
	if options.Helm == nil {
		options.Helm = &fleet.HelmOptions{}
	}
	options.Helm.Values, err = values.ToJSON(tree)
	return err
}

func indexKey(i int) string { return indexKeyPrefix + strconv.Itoa(i) }

func usableAsKey(name string) bool {
	return name != topLevelKey && name != fleet.KeySalt && name != fleet.KeySecretFiles && name != patch.Key &&
		!strings.HasPrefix(name, indexKeyPrefix) && len(validation.IsConfigMapKey(name)) == 0
}
