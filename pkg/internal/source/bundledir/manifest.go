package bundledir

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// FromManifest reads finished Bundles, and applies the Options that do not concern directories.
func FromManifest(name string, data []byte, o Options) Result {
	b := &builder{Options: o, warned: map[Warning]bool{}}
	documents, err := splitDocuments(name, data)
	if err != nil {
		b.fail(err)
	}
	for _, document := range documents {
		if bundle, err := b.manifest(name, document); err != nil {
			b.fail(err)
		} else {
			b.result.Bundles = append(b.result.Bundles, Built{Bundle: bundle, Source: name})
		}
	}
	b.dropClashes()
	return b.result
}

var documentStart = regexp.MustCompile(`(?m)^---(\s|$)`)

// splitDocuments returns the text of each document, after as many empty lines as keep its line numbers.
func splitDocuments(name string, data []byte) ([][]byte, error) {
	all, err := filledDocuments(name, data)
	if err != nil {
		return nil, err
	}
	if len(all) <= 1 {
		return [][]byte{data}, nil
	}
	data, _ = values.Normalize(data) // Documents has done the same
	var documents [][]byte
	from := 0
	for _, next := range append(documentStart.FindAllIndex(data, -1), []int{len(data)}) {
		if text := data[from:next[0]]; len(documentNodes(text)) > 0 {
			documents = append(documents, append(bytes.Repeat([]byte("\n"), bytes.Count(data[:from], []byte("\n"))), text...))
		}
		from = next[0]
	}
	if len(documents) != len(all) {
		return nil, fmt.Errorf("%s holds several documents: put a line of --- between them", name)
	}
	return documents, nil
}

func (b *builder) manifest(name string, data []byte) (*fleet.Bundle, error) {
	var given fleet.Bundle
	warnings, err := Decode(name, data, &given)
	if err != nil {
		return nil, err
	}
	if given.Kind != "" && given.Kind != "Bundle" || len(given.Spec.Resources) == 0 {
		return nil, fmt.Errorf("%s is not a Bundle with spec.resources; a file in the format of fleet.yaml goes to --bundle-file", name)
	}
	if given.Spec.ValuesHash != "" {
		return nil, fmt.Errorf("%s has a spec.valuesHash, so its values are in a Secret and not in the file: "+
			"put them under helm.values, and remove the hash", name)
	}
	if _, err := decode(given.Spec.Resources); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	b.result.Warnings = append(b.result.Warnings, warnings...)

	meta, err := b.metadata(&FleetFile{Labels: given.Labels, Annotations: given.Annotations}, cmp.Or(given.Name, b.Name))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	spec := given.Spec
	spec.Targets = append(spec.Targets, b.Targets...)
	spec.TargetRestrictions = append(spec.TargetRestrictions, b.TargetRestrictions...)
	b.impose(&spec)
	return newBundle(meta, spec), nil
}

func newBundle(meta metav1.ObjectMeta, spec fleet.BundleSpec) *fleet.Bundle {
	kind := metav1.TypeMeta{APIVersion: fleet.GroupVersion.String(), Kind: "Bundle"}
	return &fleet.Bundle{TypeMeta: kind, ObjectMeta: meta, Spec: spec}
}

// Tree returns the Bundle in a form that a YAML encoder writes without loss.
// Going through JSON text would fail on some control characters in its files.
func (b Built) Tree() (values.Tree, error) {
	data, err := json.Marshal(b.Bundle)
	if err != nil {
		return nil, err
	}
	return values.Parse(b.Source, data)
}
