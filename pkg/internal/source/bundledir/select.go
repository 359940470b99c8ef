package bundledir

import (
	"bytes"
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/source"
)

// Selection is the part of a cluster's options that decides which files it renders. It can be a map's key.
// Its exported fields say how they are rendered, and are all that a child process gets.
type Selection struct {
	Chart        source.Ref
	KustomizeDir string
	// Overlays are joined by newlines.
	Overlays string
	// A chart that passes its values through tpl runs the templates in them, and those can read its files.
	valuesReadFiles, unknownValues bool
}

// SelectionOf takes merged options, with their values.
func SelectionOf(options fleet.BundleDeploymentOptions) Selection {
	s := Selection{Chart: chartOf(options.Helm), KustomizeDir: cmp.Or(options.Kustomize, &fleet.KustomizeOptions{}).Dir}
	s.Overlays = strings.Join(cmp.Or(options.YAML, &fleet.YAMLOptions{}).Overlays, "\n")
	if helm := options.Helm; helm != nil {
		s.valuesReadFiles = helm.Values != nil && bytes.Contains(helm.Values.Raw, []byte(".Files"))
		s.unknownValues = len(helm.ValuesFrom) > 0
	}
	return s
}

// SelectionWith is SelectionOf for a stored deployment, whose values are kept apart from its options.
func SelectionWith(options fleet.BundleDeploymentOptions, given values.Tree) Selection {
	helm := *cmp.Or(options.Helm, &fleet.HelmOptions{})
	helm.Values, _ = values.ToJSON(given) // Values that were parsed always encode.
	options.Helm = &helm
	return SelectionOf(options)
}

// Select returns the files that one cluster renders. Load makes of them what it makes of all the
// files, errors included. Wherever it cannot be told whether a file is read, the file stays.
func (f Files) Select(selection Selection) (Files, error) {
	s, err := styleOf(f.all, selection)
	if err != nil {
		return Files{}, fault.Permanent("%w", err)
	}
	keep := map[string]bool{formatFile: true, valuesRecord: true}
	if s.raw() {
		selectRaw(withoutHidden(f.all), s.overlayNames(), keep)
	}
	if s.chartDir != "" {
		selectChart(f.all, s.chartDir, selection, keep)
	}
	if s.kustomizeDir != "" {
		selectKustomization(f.all, s.kustomizeDir, keep)
	}
	return f.only(keep), nil
}

// selectRaw keeps each manifest in the last version that an overlay gives it, with the patches that follow that.
func selectRaw(all files, overlays []string, keep map[string]bool) {
	laid, parts := files{}, map[string][]string{}
	for name, data := range all {
		if !strings.HasPrefix(name, overlaysDir+"/") {
			laid[name], parts[name] = data, []string{name}
		}
	}
	for _, overlay := range overlays {
		root := path.Join(overlaysDir, overlay)
		layer := all.below(root)
		for _, name := range layer.names() {
			switch base, isPatch := patchTarget(name); {
			case !isPatch:
				laid[name], parts[name] = layer[name], []string{path.Join(root, name)}
			case laid.has(base):
				parts[base] = append(parts[base], path.Join(root, name))
			default:
				// Rendering reports it.
				keep[path.Join(root, name)] = true
			}
		}
	}
	for name, data := range laid {
		rendered, templated := rawUse(laid, name)
		if rendered && (templated || len(parts[name]) > 1 || mayHoldObjects(name, data)) {
			for _, part := range parts[name] {
				keep[part] = true
			}
		}
	}
}

var plainlyAnObject = regexp.MustCompile(`(?m)^apiVersion: .*\nkind: `)

// mayHoldObjects parses only the few files that do not start an object in the usual way.
func mayHoldObjects(name string, data []byte) bool {
	if plainlyAnObject.Match(data) || checkUsable(name, data) != nil {
		return true
	}
	found, err := manifestsIn(name, data)
	return err != nil || len(found) > 0
}

// Selector works out which files of one version of a Bundle each cluster is given, once for each Selection.
// It is not safe for concurrent use.
type Selector struct {
	// packed are the secret files from the Bundle's Secret, and salt is the key for digests of any secret files.
	packed, salt []byte
	// Pulled are the resources of a Bundle whose files are in a registry. They are needed only if some are secret.
	Pulled    []fleet.BundleResource
	described map[Selection]description
	opened    *Files
	// decryptedValues is nil until it is asked for.
	decryptedValues *[][]string
}

type description struct {
	files *desired.Files
	err   error
}

func NewSelector(b *fleet.Bundle, in *desired.BundleInputs) *Selector {
	s := &Selector{packed: in.SecretFiles, salt: in.Salt, described: map[Selection]description{}}
	if s.salt == nil {
		// Whoever can learn this key can read the Bundle, which then has the files in plain.
		s.salt = []byte(naming.Hash(string(b.UID)))
	}
	return s
}

func (s *Selector) resources(b *fleet.Bundle) []fleet.BundleResource {
	if desired.InRegistry(&b.Spec) {
		return s.Pulled
	}
	return b.Spec.Resources
}

// Select returns the files themselves.
func (s *Selector) Select(b *fleet.Bundle, selection Selection) (Files, error) {
	if s.opened == nil {
		opened, err := Open(s.resources(b), s.packed)
		if err != nil {
			return Files{}, err
		}
		s.opened = &opened
	}
	return s.opened.Select(selection)
}

// DecryptedValues returns the paths of the values that were encrypted, in a Bundle as it is built or as it is stored.
func (s *Selector) DecryptedValues(b *fleet.Bundle) [][]string {
	if s.decryptedValues == nil {
		// Files that cannot be read are reported for each cluster.
		whole, _ := WithSecretFiles(s.resources(b), s.packed)
		s.decryptedValues = new(DecryptedIn(whole).ValuePaths)
	}
	return *s.decryptedValues
}

// DropFiles frees the decoded files, so that a Selector that is kept does not hold the Bundle in memory a second time.
func (s *Selector) DropFiles() { s.opened = nil }

// FilesFor describes the files of a cluster with these options.
func (s *Selector) FilesFor(b *fleet.Bundle, options fleet.BundleDeploymentOptions) (*desired.Files, error) {
	selection := SelectionOf(options)
	d, known := s.described[selection]
	if !known {
		d.files, d.err = s.describe(b, selection)
		s.described[selection] = d
	}
	return d.files, d.err
}

func (s *Selector) describe(b *fleet.Bundle, selection Selection) (*desired.Files, error) {
	inRegistry := desired.RevisionFiles{Content: b.Spec.ContentsID, Selected: true, InRegistry: true}
	if desired.InRegistry(&b.Spec) && s.Pulled == nil && s.packed == nil {
		return &desired.Files{RevisionFiles: inRegistry, Digest: b.Spec.ContentsID}, nil
	}
	chosen, err := s.Select(b, selection)
	if err != nil {
		return nil, err
	}
	resources, packed := chosen.Split()
	described := &desired.Files{Digest: chosen.Digest(), NewFormat: formatOf(chosen.all) == formatCurrent}
	described.Content, _ = Digest(resources)
	described.Selected, described.Decrypted = true, slices.ContainsFunc(chosen.all.names(), isRecord)
	if desired.InRegistry(&b.Spec) {
		described.RevisionFiles = inRegistry
	}
	if packed == nil {
		return described, nil
	}
	if len(packed)+len(s.salt) > MaxSecretFiles {
		return nil, fault.Permanent("the files with Secret data take %d bytes once compressed, and a Secret holds 1 MiB: "+
			"split the Bundle", len(packed))
	}
	plain, err := PlainSecretFiles(packed)
	if err != nil {
		return nil, err
	}
	described.SecretFiles = naming.FilesDigest(s.salt, plain)
	described.SecretData = map[string][]byte{fleet.KeySecretFiles: packed, fleet.KeySalt: s.salt}
	return described, nil
}

// maxPackedSubchart bounds how much of a packed subchart is searched. A larger one is taken to read any file.
const maxPackedSubchart = 16 << 20

var (
	// filesUse matches a use of .Files, with the name or pattern that it asks for if that is a plain string.
	filesUse = regexp.MustCompile(`[."]Files\b(?:\.(?:Get|GetBytes|GetString|Lines|Glob)\s+"([^"\\]*)")?`)
	callsTpl = regexp.MustCompile(`\btpl\b`)
)

// isChartSource reports a file that Helm reads by itself. Templates reach the others through .Files alone.
func isChartSource(name string) bool {
	top, _, nested := strings.Cut(name, "/")
	if nested {
		return top == "templates" || top == "charts" || top == "crds"
	}
	return slices.Contains([]string{
		chartFile, "Chart.lock", "values.yaml", "values.schema.json", "requirements.yaml", "requirements.lock", ".helmignore",
	}, name)
}

// filePrefixes returns how the names of the files that text reads begin. A name that is computed can be any.
func filePrefixes(text string) (prefixes []string) {
	if !strings.Contains(text, "Files") {
		return nil
	}
	for _, use := range filesUse.FindAllStringSubmatch(text, -1) {
		name := use[1]
		if wildcard := strings.IndexAny(name, "*?[{"); wildcard >= 0 {
			name = name[:wildcard]
		}
		prefixes = append(prefixes, name)
	}
	return prefixes
}

func hasAnyPrefix(name string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// selectChart keeps a chart without the files that no template can read, such as a README
// or another target's kustomization. A downloaded chart stays as it was published.
func selectChart(all files, dir string, selection Selection, keep map[string]bool) {
	var prefixes []string
	if selection.valuesReadFiles || strings.HasPrefix(dir, downloads+"/") {
		prefixes = append(prefixes, "")
	}
	rest := all.below(dir)
	// A file that is read may be passed through tpl, and read others in turn.
	for found := true; found; {
		found = false
		for name, data := range rest {
			if isOwn(name) || !isChartSource(name) && !hasAnyPrefix(name, prefixes) {
				continue
			}
			delete(rest, name)
			keep[path.Join(dir, name)], found = true, true
			if slices.Contains(prefixes, "") {
				continue
			}
			text, readable := searchable(name, data)
			if !readable || selection.unknownValues && callsTpl.MatchString(text) {
				prefixes = append(prefixes, "")
			}
			prefixes = append(prefixes, filePrefixes(text)...)
		}
	}
}

// searchable returns the text in a chart's file. A subchart's named templates can run with its parent's files.
func searchable(name string, data []byte) (text string, readable bool) {
	if !strings.HasPrefix(name, "charts/") || path.Ext(name) != ".tgz" {
		return string(textOf(data)), true
	}
	archive, err := gunzip(data, maxPackedSubchart)
	// The name in a tar header ends with a zero byte, and an archive within this one cannot be searched.
	return string(archive), err == nil && !bytes.Contains(archive, []byte(".tgz\x00"))
}
