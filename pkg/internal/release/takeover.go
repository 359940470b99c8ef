package release

import (
	"bytes"
	"context"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chart"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// hasDesiredChart reports whether a revision that another Helm wrote may be stamped as the desired one.
func hasDesiredChart(ctx context.Context, d *Desired, r *record) (bool, error) {
	c, err := d.Load(ctx)
	if err != nil {
		return false, &loadError{err}
	}
	c.Chart, err = d.enable(ctx, c.Chart)
	return err == nil && r.madeFrom(c, d.Values), err
}

// madeFrom reports whether a revision came from this chart, as Desired.enable returns it, and these values.
//
// A record lacks the templates of subcharts, and what was done after rendering. A takeover has to
// go by the rest. A release that was Drover's is deployed again wherever those may differ.
func (r *record) madeFrom(c Chart, values map[string]any) bool {
	// Only Helm's description tells a rollback from an upgrade.
	wasOurs, rolledBack := r.marks().Owner != "", strings.HasPrefix(r.Info.Description, "Rollback to ")
	if c.PostRender != nil || wasOurs && (rolledBack || len(c.Dependencies()) > 0) {
		return false
	}
	// A Content leaves out the files that no template can read, so a missing one counts only if a template could tell.
	stored := r.chartMetadata()
	return stored.Name == c.Name() && stored.Version == c.Metadata.Version &&
		stored.AppVersion == c.Metadata.AppVersion &&
		slices.EqualFunc(stored.Dependencies, c.Metadata.Dependencies, sameDependency) &&
		len(r.Chart.Templates) == len(c.Templates) && hasFiles(r.Chart.Templates, c.Templates) &&
		hasFiles(r.Chart.Files, c.Files) && (len(r.Chart.Files) == len(c.Files) || !templatesMention(c.Chart, "Files")) &&
		sameValues(withoutBlanks(r.Chart.Values), withoutBlanks(c.Values)) && sameValues(r.Config, values)
}

func sameDependency(a, b *chart.Dependency) bool {
	return a != nil && b != nil && a.Name == b.Name && a.Version == b.Version
}

// withoutBlanks leaves out nulls and empty maps, which Helm's versions merge into a chart's defaults differently.
func withoutBlanks(defaults map[string]any) map[string]any {
	kept := map[string]any{}
	for key, value := range defaults {
		if inner, isMap := value.(map[string]any); isMap {
			if inner = withoutBlanks(inner); len(inner) > 0 {
				kept[key] = inner
			}
		} else if value != nil {
			kept[key] = value
		}
	}
	return kept
}

func templatesMention(c *chart.Chart, word string) bool {
	return slices.ContainsFunc(c.Templates, func(f *chart.File) bool { return bytes.Contains(f.Data, []byte(word)) })
}

// hasFiles reports whether a has every file of b.
func hasFiles(a, b []*chart.File) bool {
	content := map[string][]byte{}
	for _, file := range a {
		if file != nil {
			content[file.Name] = file.Data
		}
	}
	return !slices.ContainsFunc(b, func(file *chart.File) bool {
		data, found := content[file.Name]
		return !found || !bytes.Equal(data, file.Data)
	})
}

// sameValues compares values as a record holds them.
func sameValues(stored, values map[string]any) bool {
	var decoded map[string]any
	data, err := json.Marshal(values)
	if err != nil || json.Unmarshal(data, &decoded) != nil {
		return false
	}
	return len(stored)+len(decoded) == 0 || reflect.DeepEqual(stored, decoded)
}

// hasObjects reports whether a record's manifest holds exactly the rendered objects, in any order. That is
// the only way to compare raw manifests and kustomize's output, of which a record keeps no source.
func hasObjects(op *operation, r *record, rendered []item) bool {
	recorded, err := op.resolver.parseStored(r.Manifest)
	return err == nil && reflect.DeepEqual(op.desired.withoutMarks(recorded), op.desired.withoutMarks(rendered))
}

// withoutMarks returns objects without what a deployer adds to each, which is not worth a revision.
func (d *Desired) withoutMarks(items []item) map[objectID]map[string]any {
	objects := map[objectID]map[string]any{}
	for _, i := range items {
		i = i.clone()
		for key := range d.ObjectLabels {
			unstructured.RemoveNestedField(i.Object, "metadata", "labels", key)
		}
		for key := range d.ObjectAnnotations {
			unstructured.RemoveNestedField(i.Object, "metadata", "annotations", key)
		}
		if i.kind() == kindCRD && d.AnnotateCRDs {
			unstructured.RemoveNestedField(i.Object, "metadata", "annotations", annotationPolicy)
			unstructured.RemoveNestedField(i.Object, "metadata", "annotations", annotationAddedPolicy)
		}
		if metadata, isMap := i.Object["metadata"].(map[string]any); isMap {
			i.Object["metadata"] = withoutBlanks(metadata)
		}
		objects[i.id()] = i.Object
	}
	return objects
}
