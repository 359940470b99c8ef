package source

import (
	"maps"
	"slices"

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
		Templates: copyEach(c.Templates),
		Files:     copyEach(c.Files),
		Schema:    c.Schema,
		Values:    copyTable(c.Values),
	}
	if c.Metadata != nil {
		metadata := *c.Metadata
		metadata.Sources = slices.Clone(metadata.Sources)
		metadata.Keywords = slices.Clone(metadata.Keywords)
		metadata.Annotations = maps.Clone(metadata.Annotations)
		metadata.Maintainers = copyEach(metadata.Maintainers)
		metadata.Dependencies = copyDependencies(metadata.Dependencies)
		if p.ListsDependencies && metadata.Dependencies == nil {
			metadata.Dependencies = []*chart.Dependency{}
		}
		copied.Metadata = &metadata
	}
	if c.Lock != nil {
		lock := *c.Lock
		lock.Dependencies = copyDependencies(lock.Dependencies)
		copied.Lock = &lock
	}
	for _, subchart := range p.Subcharts {
		copied.AddDependency(subchart.Restore())
	}
	return copied
}

func copyEach[T any](items []*T) []*T {
	copied, backing := slices.Clone(items), make([]T, len(items))
	for i, item := range items {
		if item != nil {
			backing[i] = *item
			copied[i] = &backing[i]
		}
	}
	return copied
}

func copyDependencies(dependencies []*chart.Dependency) []*chart.Dependency {
	copied := copyEach(dependencies)
	for _, dependency := range copied {
		if dependency != nil {
			dependency.Tags = slices.Clone(dependency.Tags)
			dependency.ImportValues = copyList(dependency.ImportValues)
		}
	}
	return copied
}

func copyTable(table map[string]any) map[string]any {
	copied := maps.Clone(table)
	for key, value := range copied {
		switch value := value.(type) {
		case map[string]any:
			copied[key] = copyTable(value)
		case []any:
			copied[key] = copyList(value)
		}
	}
	return copied
}

func copyList(list []any) []any {
	copied := slices.Clone(list)
	for i, value := range copied {
		switch value := value.(type) {
		case map[string]any:
			copied[i] = copyTable(value)
		case []any:
			copied[i] = copyList(value)
		}
	}
	return copied
}
