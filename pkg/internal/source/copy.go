package source

import (
	"slices"

	"github.com/mitchellh/copystructure"
	"helm.sh/helm/v3/pkg/chart"
)

// Copy returns a chart that shares only the bytes of its files with c. Helm changes a chart
// as it installs it (a disabled subchart is removed for good), so each use needs its own.
func Copy(c *chart.Chart) *chart.Chart { return ToPortable(c).Restore() }

// Portable is a chart in a form that can pass to another process. Helm's own type keeps its subcharts in a private field.
type Portable struct {
	Chart     *chart.Chart
	Subcharts []Portable
	// ListsDependencies tells an empty list of dependencies from none, as Helm does and encoding does not.
	ListsDependencies bool
}

// ToPortable shares everything with c.
func ToPortable(c *chart.Chart) Portable {
	p := Portable{Chart: c, ListsDependencies: c.Metadata != nil && c.Metadata.Dependencies != nil}
	for _, subchart := range c.Dependencies() {
		p.Subcharts = append(p.Subcharts, ToPortable(subchart))
	}
	return p
}

// Restore returns a chart that shares only the bytes of its files with p.
func (p Portable) Restore() *chart.Chart {
	c := p.Chart
	copied := &chart.Chart{
		Templates: copyFiles(c.Templates),
		Files:     copyFiles(c.Files),
		Schema:    c.Schema,
		Values:    deepCopy(c.Values),
		Metadata:  deepCopy(c.Metadata),
		Lock:      deepCopy(c.Lock),
	}
	if p.ListsDependencies && copied.Metadata.Dependencies == nil {
		copied.Metadata.Dependencies = []*chart.Dependency{}
	}
	for _, subchart := range p.Subcharts {
		copied.AddDependency(subchart.Restore())
	}
	return copied
}

// deepCopy cannot fail, since a chart holds only what YAML decodes to.
func deepCopy[T any](value T) T { return copystructure.Must(copystructure.Copy(value)).(T) }

// copyFiles shares the files' bytes, which copystructure would copy one at a time.
func copyFiles(files []*chart.File) []*chart.File {
	copied := slices.Clone(files)
	for i, file := range files {
		if file != nil {
			copied[i] = new(*file)
		}
	}
	return copied
}
