package bundledir

import (
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"

	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// The fields of a kustomization whose entries name files or directories, in lower case, since kustomize ignores case.
var (
	referenceKeys = []string{"resources", "bases", "components", "crds", "configurations", "patches", "patchesstrategicmerge"}
	pluginKeys    = []string{"generators", "transformers", "validators"}
)

// fieldsOf returns a kustomization's fields under lower-case keys. A broken one has none, and is reported where it is built.
func fieldsOf(f files, name string) map[string][]any {
	fields := map[string][]any{}
	documents, _ := values.Documents(name, f[name])
	for _, document := range documents {
		tree, _ := document.(values.Tree)
		for key, value := range tree {
			entries, isList := value.([]any)
			if !isList {
				entries = []any{value}
			}
			key = strings.ToLower(key)
			fields[key] = append(fields[key], entries...)
		}
	}
	return fields
}

// loadedFiles returns the files that value names, at any depth, in the fields through which kustomize loads one.
func loadedFiles(f files, from string, value any, isPath bool) (names []string) {
	switch v := value.(type) {
	case string:
		_, keyed, _ := strings.Cut(v, "=")
		for _, reference := range []string{v, keyed} {
			if name := resolve(from, reference); isPath && f.has(name) {
				names = append(names, name)
			}
		}
	case []any:
		for _, item := range v {
			names = append(names, loadedFiles(f, from, item, isPath)...)
		}
	case values.Tree:
		for key, item := range v {
			names = append(names, loadedFiles(f, from, item, isPathKey(key))...)
		}
	}
	return names
}

// pluginInputs returns the files that the plugins configured in data load for the kustomization from.
func pluginInputs(f files, from string, data []byte) []string {
	documents, _ := values.Documents(from, data) // an entry that is no YAML is a path
	return loadedFiles(f, from, documents, false)
}

// selectKustomization keeps the kustomization in dir, and all that it refers to.
func selectKustomization(f files, dir string, keep map[string]bool) {
	kustomizeWalk{files: f, reached: keep, seen: map[[2]string]bool{}}.visit(dir, "")
}

type kustomizeWalk struct {
	files   files
	reached map[string]bool
	seen    map[[2]string]bool
}

// visit follows a reference to a file or a directory. If that yields the configuration of
// plugins, user is the kustomization that runs them, to which their paths are relative.
func (w kustomizeWalk) visit(target, user string) {
	if w.seen[[2]string{target, user}] {
		return
	}
	w.seen[[2]string{target, user}] = true
	if w.files.has(target) {
		w.reach(target)
		if user != "" {
			w.reach(pluginInputs(w.files, user, w.files[target])...)
		}
		return
	}
	for _, base := range konfig.RecognizedKustomizationFileNames() {
		if name := path.Join(target, base); w.files.has(name) {
			w.reach(name)
			w.visitFields(name, user)
		}
	}
}

func (w kustomizeWalk) visitFields(from, user string) {
	for key, entries := range fieldsOf(w.files, from) {
		for _, entry := range entries {
			switch reference, isText := entry.(string); {
			case !isText:
				w.reach(loadedFiles(w.files, from, entry, false)...)
			case slices.Contains(referenceKeys, key):
				w.visit(resolve(from, reference), user)
			case slices.Contains(pluginKeys, key):
				w.reach(pluginInputs(w.files, from, []byte(reference))...)
				w.visit(resolve(from, reference), from)
			}
		}
	}
}

func (w kustomizeWalk) reach(names ...string) {
	for _, name := range names {
		w.reached[name] = true
	}
}

// secretKustomizeInputs returns the files from which the kustomization in dir generates or patches Secrets.
func secretKustomizeInputs(f files, dir string) (names []string) {
	from := kustomizationIn(f, dir)
	fields := fieldsOf(f, from)
	if len(fields) == 0 && secretGenerator.Match(f[from]) {
		return []string{from}
	}
	for _, generator := range fields["secretgenerator"] {
		names = append(append(names, from), loadedFiles(f, from, generator, false)...)
	}
	for _, entry := range slices.Concat(fields["patches"], fields["patchesjson6902"]) {
		patch, _ := entry.(values.Tree)
		if target, _ := patch["target"].(values.Tree); target["kind"] == "Secret" {
			names = append(append(names, from), loadedFiles(f, from, patch, false)...)
		}
	}
	for _, entry := range slices.Concat(fields["generators"], fields["transformers"]) {
		reference, _ := entry.(string)
		configs := files{from: []byte(reference)}
		reached := map[string]bool{}
		selectKustomization(f, resolve(from, reference), reached)
		for name := range reached {
			configs[name] = f[name]
		}
		for name, data := range configs {
			if secretGenerator.Match(data) || secretKind.Match(data) {
				names = append(append(names, name), pluginInputs(f, from, data)...)
			}
		}
	}
	return names
}
