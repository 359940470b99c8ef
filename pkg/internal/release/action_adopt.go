package release

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chart"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

// isAsDesired reports whether the latest revision, which another Helm wrote, may be stamped as the desired one.
func (op *operation) isAsDesired() (bool, error) {
	d, latest := op.desired, op.history.latest()
	enabled, err := d.loadEnabled(op.ctx, d.helmValues())
	return err == nil && latest.madeFrom(enabled, d.Values), err
}

// madeFrom reports whether a revision came from this chart, as loadEnabled returns it, and these values.
//
// A record lacks the templates of subcharts, and what was done after rendering. A takeover has to
// go by the rest. A release that was Drover's is deployed again wherever those may differ.
func (r *record) madeFrom(c Chart, values map[string]any) bool {
	wasOurs, rolledBack := r.revision().marks.Owner != "", strings.HasPrefix(r.Info.Description, "Rollback to ")
	if c.PostRender != nil || wasOurs && (rolledBack || len(c.Dependencies()) > 0) {
		return false
	}
	stored := r.unmanaged().Chart
	return stored.Name == c.Name() && stored.Version == c.Metadata.Version && stored.AppVersion == c.Metadata.AppVersion &&
		slices.EqualFunc(stored.Dependencies, c.Metadata.Dependencies, sameDependency) &&
		len(r.Chart.Templates) == len(c.Templates) && hasFiles(r.Chart.Templates, c.Templates) &&
		hasFiles(r.Chart.Files, c.Files) && (len(r.Chart.Files) == len(c.Files) || !readsFiles(c.Chart)) &&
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

// readsFiles reports whether a template could tell that a file is missing. A Content leaves out those that none can read.
func readsFiles(c *chart.Chart) bool {
	return slices.ContainsFunc(c.Templates, func(file *chart.File) bool { return bytes.Contains(file.Data, []byte("Files")) })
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

// adoptIfSame adopts the latest revision, which another Helm wrote, if it has the desired chart and values or the desired objects.
func (op *operation) adoptIfSame(chart Chart) (adopted bool, err error) {
	same, err := op.isAsDesired()
	if err != nil || !same && chart.PostRender == nil {
		return false, err
	}
	latest := op.history.latest()
	made, err := op.renderLike(latest, chart)
	switch {
	case fault.IsPermanent(err) && same:
		// A chart may no longer render, as after an upgrade of Kubernetes. Its release runs on, with an unsigned record.
	case fault.IsPermanent(err), err == nil && !same && !op.hasObjects(latest, made.items):
		return false, nil
	case err != nil:
		return false, err
	default:
		if err := op.verifyAgainst(latest, made); err != nil {
			return false, err
		}
	}
	return true, op.adopt(chart)
}

// adopt stamps the latest revision as the desired one.
func (op *operation) adopt(chart Chart) error {
	latest, adopted := op.history.latest(), op.stamp
	adopted.Adopted = true
	if mentionsLookup(chart.Chart) {
		adopted.Lookups = []string{anyPath}
		adopted.LookupDigest = op.desired.lookupDigest(adopted.Lookups)
	}
	latest.Stamp = &adopted
	latest.setOwner(op.owner)
	if err := op.history.save(latest); err != nil {
		return err
	}
	op.notice(ReasonAdopted, "Adopted release %s at revision %d, which is as declared", op.ref, latest.Version)
	return nil
}
