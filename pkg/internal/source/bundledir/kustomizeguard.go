package bundledir

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/provider"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// guard follows a kustomization's references before kustomize does. Kustomize
// has no switch against remote ones: it downloads URLs and runs git, whatever
// file system it is given. On its way the guard normalises the YAML files.
type guard struct {
	files      files
	shownUnder string
	// generated is Helm's output, which does not exist yet.
	generated string
	seen      map[guardVisit]bool
	ownSchema bool
	// runner is the kustomization whose plugins are being checked. Their paths are relative to it.
	runner string
	// onReference, if set, is called with each local reference before the guard looks for the file.
	onReference func(from, reference string) error
}

func newGuard(f files, shownUnder, generated string) *guard {
	return &guard{files: maps.Clone(f), shownUnder: shownUnder, generated: generated, seen: map[guardVisit]bool{}}
}

type guardVisit struct {
	dir string
	// runner is empty unless the directory configures plugins.
	runner string
}

const maxKustomizeDepth = 128

// remoteForm covers what kustomize's loader takes for a URL or a Git repository.
var remoteForm = regexp.MustCompile(`(?i)^([a-z][a-z0-9+.-]*://|https?:|git::|github\.com[/:]|[a-z][a-z0-9-]*@.*[/:])`)

func (g *guard) show(name string) string { return path.Join(g.shownUnder, relativeName(name)) }

func (g *guard) local(from, reference string) error {
	if !remoteForm.MatchString(reference) {
		return nil
	}
	// The address is cut short of any password or token.
	address, _, _ := strings.Cut(reference[strings.LastIndex(reference, "@")+1:], "?")
	return fmt.Errorf("%s: the remote reference %q is unsupported: "+
		"copy the files into the repository, or add them as a submodule", g.show(from), address)
}

// reference checks that a reference is local, and that a file which it names is what it seems.
func (g *guard) reference(from, reference string) error {
	if err := g.local(from, reference); err != nil || reference == "" {
		return err
	}
	if g.onReference != nil {
		if err := g.onReference(from, reference); err != nil {
			return err
		}
	}
	name := resolve(from, reference)
	return checkUsable(g.show(name), g.files[name])
}

// resolve returns the name, among the Bundle's files, of what the file from refers to.
func resolve(from, reference string) string {
	if path.IsAbs(reference) {
		return within(reference)
	}
	return storedName(path.Join(path.Dir(relativeName(from)), reference))
}

// clean normalises a YAML file in place, and refuses one that is broken or expands without bound.
func (g *guard) clean(name string) error {
	if _, err := values.Documents(g.show(name), g.files[name]); err != nil {
		return err
	}
	g.files[name] = textOf(g.files[name])
	return nil
}

func (g *guard) parse(name string) (*types.Kustomization, error) {
	if err := cmp.Or(checkUsable(g.show(name), g.files[name]), g.clean(name)); err != nil {
		return nil, err
	}
	k := &types.Kustomization{}
	if err := k.Unmarshal(g.files[name]); err != nil {
		return nil, fmt.Errorf("%s: %w", g.show(name), err)
	}
	return k, nil
}

// kustomization checks a directory. With plugins set, its output configures
// generators or transformers.
func (g *guard) kustomization(dir string, plugins bool) error {
	visit := guardVisit{dir: dir}
	if plugins {
		visit.runner = g.runner
	}
	if g.seen[visit] {
		return nil
	}
	// A link to a directory above lets a kustomization refer to itself under ever longer names.
	if g.seen[visit] = true; strings.Count(dir, "/") > maxKustomizeDepth {
		return fmt.Errorf("%.200s: kustomizations form a loop, or lie deeper than the limit of %d directories",
			g.show(dir), maxKustomizeDepth)
	}
	if len(g.seen) > maxFiles {
		return fmt.Errorf("%s: more than the limit of %d kustomizations", g.show(dir), maxFiles)
	}
	name := kustomizationIn(g.files, dir)
	k, err := g.parse(name)
	if err != nil {
		return err
	}
	k.FixKustomization()
	g.ownSchema = g.ownSchema || len(k.OpenAPI) > 0

	if len(k.HelmCharts) > 0 {
		return fmt.Errorf("%s: helmCharts is unsupported: "+
			"name the chart under helm in fleet.yaml, and its output reaches this kustomization", g.show(name))
	}
	// A patch could write a URL into a plugin's configuration after it has been checked.
	if plugins && !reflect.DeepEqual(k, &types.Kustomization{TypeMeta: k.TypeMeta, MetaData: k.MetaData, Resources: k.Resources}) {
		return fmt.Errorf("%s: a kustomization of generators or transformers may only list resources", g.show(name))
	}
	if err := g.dataFiles(name, k); err != nil {
		return err
	}
	for _, entry := range slices.Concat(k.Resources, k.Components) {
		if err := g.entry(name, entry, plugins); err != nil {
			return err
		}
	}
	for _, entry := range slices.Concat(k.Generators, k.Transformers, k.Validators) {
		g.runner = name
		if configs, _ := provider.NewDefaultDepProvider().GetResourceFactory().SliceFromBytes(bounded(entry)); len(configs) > 0 {
			err = g.pluginConfigs(name, []byte(entry))
		} else {
			err = g.entry(name, entry, true)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// bounded returns inline YAML, or nothing if it is broken or expands without bound.
func bounded(text string) []byte {
	if _, err := values.Documents("", []byte(text)); err != nil {
		return nil
	}
	return []byte(text)
}

// entry checks a reference to a file of objects or to another kustomization.
func (g *guard) entry(from, reference string, plugins bool) error {
	if err := g.reference(from, reference); err != nil {
		return err
	}
	switch name := resolve(from, reference); {
	case name == g.generated && !plugins:
		return nil
	case name == g.generated:
		return fmt.Errorf("%s: %s holds the chart's output, and cannot configure a generator or a transformer",
			g.show(from), helmOutput)
	case g.files.has(name):
		if err := g.clean(name); err != nil {
			return err
		}
		if plugins {
			return g.pluginConfigs(name, g.files[name])
		}
		return checkObjects(g.show(name), g.files[name])
	case kustomizationIn(g.files, name) != "":
		return g.kustomization(name, plugins)
	}
	return fmt.Errorf("%s: %.200q is neither a file of the Bundle nor a directory with a kustomization.yaml",
		g.show(from), reference)
}

// dataFiles checks the references to files that are not lists of objects.
func (g *guard) dataFiles(from string, k *types.Kustomization) error {
	yamlFiles := slices.Concat(k.Crds, k.Configurations, []string{k.OpenAPI["path"]})
	var inline, verbatim []string
	for _, patch := range slices.Concat(k.Patches, k.PatchesJson6902) { //nolint:staticcheck // old fields still load files
		yamlFiles, inline = append(yamlFiles, patch.Path), append(inline, patch.Patch)
	}
	for _, patch := range k.PatchesStrategicMerge { //nolint:staticcheck // as above
		yamlFiles, inline = append(yamlFiles, string(patch)), append(inline, string(patch))
	}
	for _, replacement := range k.Replacements {
		yamlFiles = append(yamlFiles, replacement.Path)
	}
	for _, generator := range k.ConfigMapGenerator {
		verbatim = slices.Concat(verbatim, generator.FileSources, generator.EnvSources)
	}
	for _, generator := range k.SecretGenerator {
		verbatim = slices.Concat(verbatim, generator.FileSources, generator.EnvSources)
	}

	for _, reference := range slices.Concat(yamlFiles, verbatim) {
		if err := g.fileSource(from, reference); err != nil {
			return err
		}
	}
	for _, patch := range inline {
		if _, err := values.Documents(g.show(from)+": an inline patch", []byte(patch)); err != nil {
			return err
		}
	}
	for _, reference := range yamlFiles {
		if name := resolve(from, reference); g.files.has(name) {
			if err := g.clean(name); err != nil {
				return err
			}
		}
	}
	return nil
}

// fileSource checks a path, which a generator may give as key=path.
func (g *guard) fileSource(from, reference string) error {
	if _, file, keyed := strings.Cut(reference, "="); keyed && !strings.Contains(reference, "\n") {
		if err := g.reference(from, file); err != nil {
			return err
		}
	}
	return g.reference(from, reference)
}

// isPathKey reports a field through which built-in plugins load files.
func isPathKey(key string) bool {
	keys := []string{"path", "paths", "files", "env", "envs", "targetFilePath"}
	return slices.ContainsFunc(keys, func(k string) bool { return strings.EqualFold(k, key) })
}

// pluginConfigs reads with kustomize's own parser, so that both see the same fields.
func (g *guard) pluginConfigs(from string, data []byte) error {
	configs, err := provider.NewDefaultDepProvider().GetResourceFactory().SliceFromBytes(data)
	if err != nil {
		return fmt.Errorf("%s: %w", g.show(from), err)
	}
	for _, config := range configs {
		gvk := config.GetGvk()
		if gvk.Group != "" || gvk.Version != "builtin" || gvk.Kind == "HelmChartInflationGenerator" {
			return fmt.Errorf("%s: the plugin %s is unsupported: "+
				"only kustomize's built-in generators and transformers run", g.show(from), gvk.Kind)
		}
		fields, err := config.Map()
		if err != nil {
			return fmt.Errorf("%s: %w", g.show(from), err)
		}
		if err := g.pluginField(from, fields, false); err != nil {
			return err
		}
	}
	return nil
}

func (g *guard) pluginField(from string, value any, isPath bool) error {
	switch v := value.(type) {
	case string:
		if isPath {
			return cmp.Or(g.local(from, v), g.fileSource(g.runner, v))
		}
	case []any:
		for _, item := range v {
			if err := g.pluginField(from, item, isPath); err != nil {
				return err
			}
		}
	case map[string]any:
		for key, item := range v {
			if err := g.pluginField(from, item, isPathKey(key)); err != nil {
				return err
			}
		}
	case map[any]any:
		return fmt.Errorf("%s: a plugin's configuration has a key that is not text", g.show(from))
	}
	return nil
}
