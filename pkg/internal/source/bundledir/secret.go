package bundledir

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/base/redact"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// A secret file travels in a Secret, and leaves a placeholder in the Bundle and in the Content. A program
// that does not know this must fail on the placeholder, since it would otherwise prune the file's objects.
// Drover's first agent quotes an encoding that it does not know. Fleet ignores one, and fails on the content.
const (
	encodingSecret     = "in a Secret (upgrade the agent if it cannot read this)"
	placeholderContent = `}: {{ fail "Drover keeps this file in a Secret: build the Bundle again from its directory" }}`
)

// MaxSecretFiles bounds a Bundle's secret files, compressed, with its values. Kubernetes lets a Secret hold no more.
const MaxSecretFiles = 1 << 20

var (
	secretKind      = regexp.MustCompile(`\bkind["']?\s*:\s*(&\S+\s+)?["']?Secret(List)?\b`)
	secretData      = regexp.MustCompile(`\b(data|stringData)["']?\s*:`)
	secretGenerator = regexp.MustCompile(`(?i)\bsecretGenerator\b`)
	// literalData matches an entry of a template's data whose value is written out.
	literalData = regexp.MustCompile(`(?m)^(data|stringData):\s*\n(?:[ \t{].*\n)*? {1,4}[\w.-]+: +[^\s{|>][^{\n]*$`)
)

// declaresSecret goes by the text, so that it also holds for a template, a patch, a manifest within a
// string, and a file with a syntax error. A file that is taken for secret by mistake deploys all the same.
func declaresSecret(data []byte) bool {
	// Zero bytes come with an encoding that is refused, but perhaps only once the file has been stored.
	text := bytes.ReplaceAll(textOf(data), []byte{0}, nil)
	return secretKind.Match(text) && secretData.Match(text)
}

// secretFiles names the files that have Secret data. It is the one place that decides this.
func secretFiles(f files) sets.Set[string] {
	secret, patchable := sets.New[string](), sets.New[string]()
	for name, data := range f {
		// Nearly every published chart makes a Secret of the values that it is given, which are secret already.
		foreign := strings.HasPrefix(name, downloads+"/") && strings.Contains(string(data), "{{") && !literalData.Match(data)
		if foreign || !declaresSecret(data) {
			continue
		}
		secret.Insert(name)
		secret.Insert(templateInputs(f, name)...)
		patchable.Insert(withoutOverlay(name))
	}
	for name := range f {
		base, isPatch := patchTarget(withoutOverlay(name))
		if isRecord(name) || f.has(recordName(name)) || isPatch && patchable.Has(base) {
			secret.Insert(name)
		}
		if dir := path.Dir(name); kustomizationIn(f, dir) == name {
			secret.Insert(secretKustomizeInputs(f, dir)...)
		}
	}
	return secret
}

// withoutOverlay returns the name that a file has once its overlay is applied.
func withoutOverlay(name string) string {
	if parts := strings.SplitN(name, "/", 3); len(parts) == 3 && parts[0] == overlaysDir {
		return parts[2]
	}
	return name
}

// templateInputs returns the files that a template may take data from.
func templateInputs(f files, name string) (inputs []string) {
	at := strings.LastIndex("/"+name, "/templates/")
	if at < 0 {
		return nil
	}
	dir, text := path.Clean(name[:at]), string(f[name])
	// A subchart also takes values from the charts around it.
	for chart := dir; strings.Contains(text, "{{"); chart = path.Dir(path.Dir(chart)) {
		if defaults := path.Join(chart, "values.yaml"); f.has(defaults) {
			inputs = append(inputs, defaults)
		}
		if path.Base(path.Dir(chart)) != "charts" {
			break
		}
	}
	prefixes := filePrefixes(text)
	for file := range f.below(dir) {
		if !isChartSource(file) && hasAnyPrefix(file, prefixes) {
			inputs = append(inputs, path.Join(dir, file))
		}
	}
	return inputs
}

// Files are the files of a Bundle, or those that one cluster renders, with the secret ones among them.
type Files struct {
	all    files
	secret sets.Set[string]
}

// Open reads a Bundle's or a Content's resources. packed is what Split returned beside them, if anything.
func Open(resources []fleet.BundleResource, packed []byte) (Files, error) {
	whole, err := WithSecretFiles(resources, packed)
	if err != nil {
		return Files{}, err
	}
	all, err := decode(whole)
	if err != nil {
		return Files{}, fault.Permanent("%w", err)
	}
	secret := secretFiles(all)
	for _, r := range resources {
		if IsPlaceholder(r) {
			secret.Insert(r.Name)
		}
	}
	return Files{all: all, secret: secret}, nil
}

// Split returns the resources, with placeholders for the secret files, and those files packed for a
// Secret, or nil. The result depends on nothing but the files, so that its digest can stand for them.
func (f Files) Split() (resources []fleet.BundleResource, packed []byte) {
	resources = encodeUncompressed(f.all)
	return resources, f.takeSecret(resources)
}

// Resources returns all the files, as Load takes them.
func (f Files) Resources() []fleet.BundleResource { return encodeUncompressed(f.all) }

// Digest is equal for equal files. It has no key, so it may be stored only where the files may.
func (f Files) Digest() string {
	_, digest := Digest(f.Resources())
	return digest
}

// SplitBundle is Split for a Bundle that is about to be stored. The other resources stay as they are written.
func SplitBundle(resources []fleet.BundleResource) (rest []fleet.BundleResource, packed []byte, err error) {
	f, err := Open(resources, nil)
	if err != nil {
		return nil, nil, err
	}
	rest = slices.Clone(resources)
	return rest, f.takeSecret(rest), nil
}

// takeSecret replaces the secret files among resources by placeholders, and returns them packed.
func (f Files) takeSecret(resources []fleet.BundleResource) []byte {
	taken := files{}
	for i, r := range resources {
		if name := resourceName(r, i); f.secret.Has(name) {
			taken[name] = f.all[name]
			resources[i] = fleet.BundleResource{Name: name, Encoding: encodingSecret, Content: placeholderContent}
		}
	}
	if len(taken) == 0 {
		return nil
	}
	return naming.Gzip(contentJSON(encodeUncompressed(taken)))
}

// resourceName is the name that decode gives the resource at index i.
func resourceName(r fleet.BundleResource, i int) string {
	if r.Name == "" {
		return fmt.Sprintf("manifests/file%03d.yaml", i)
	}
	return within(r.Name)
}

// IsPlaceholder reports whether a resource stands for a file that is in a Secret.
func IsPlaceholder(r fleet.BundleResource) bool { return r.Encoding == encodingSecret }

// PlainSecretFiles returns packed files without their compression, which differs between versions of Go.
func PlainSecretFiles(packed []byte) ([]byte, error) {
	if len(packed) == 0 {
		return nil, nil
	}
	plain, err := gunzip(packed, maxUnpacked)
	if err != nil {
		return nil, fault.Permanent("the Secret with the Bundle's files is damaged: %w", err)
	}
	return plain, nil
}

func unpackSecretFiles(packed []byte) ([]fleet.BundleResource, error) {
	plain, err := PlainSecretFiles(packed)
	if len(plain) == 0 {
		return nil, err
	}
	var document contentDocument
	if json.Unmarshal(plain, &document) != nil {
		// The decoder's own message can quote the content.
		return nil, fault.Permanent("the Secret with the Bundle's files is damaged: it holds no list of files")
	}
	return document.Resources, nil
}

// WithSecretFiles returns resources with each placeholder replaced by its file from packed.
func WithSecretFiles(resources []fleet.BundleResource, packed []byte) ([]fleet.BundleResource, error) {
	if !slices.ContainsFunc(resources, IsPlaceholder) {
		return resources, nil
	}
	secret, err := unpackSecretFiles(packed)
	if err != nil {
		return nil, err
	}
	byName := map[string]fleet.BundleResource{}
	for _, r := range secret {
		byName[r.Name] = r
	}
	whole := slices.Clone(resources)
	for i, r := range whole {
		if !IsPlaceholder(r) {
			continue
		}
		var found bool
		if whole[i], found = byName[r.Name]; !found {
			return nil, fault.Permanent("the file %s is not in the Bundle's Secret: write the Bundle again from its directory, "+
				"with a GitRepo or \"drover apply\"", r.Name)
		}
	}
	return whole, nil
}

// only returns the named files, with the records of those that were decrypted.
func (f Files) only(keep map[string]bool) Files {
	all := files{}
	for name := range keep {
		for _, kept := range []string{name, recordName(name)} {
			if f.all.has(kept) {
				all[kept] = f.all[kept]
			}
		}
	}
	return Files{all: all, secret: f.secret}
}

// SecretValues returns the Secret data in packed files, for masking it in messages. Names and other
// settings in those files are left out, since messages would be of no use without them.
func SecretValues(packed []byte) (found redact.Values) {
	resources, _ := unpackSecretFiles(packed) // damage is reported where they are rendered
	f, _ := decode(resources)
	for _, name := range f.names() {
		if isManifest(name) || path.Base(name) == "Kustomization" {
			documents, _ := values.Documents(name, f[name]) // a template's data comes from elsewhere
			found = append(found, dataIn(documents)...)
			continue
		}
		if isTemplate(name, f[name]) || isRecord(name) {
			continue
		}
		text := string(f[name])
		found = append(found, text)
		if path.Ext(name) == ".env" {
			found = append(found, assigned(strings.Split(text, "\n"))...)
		}
	}
	return found
}

// dataIn finds the data of Secrets, of their patches and of their generators.
func dataIn(node any) (found redact.Values) {
	switch v := node.(type) {
	case []any:
		for _, item := range v {
			found = append(found, dataIn(item)...)
		}
	case values.Tree:
		if kind, _ := v["kind"].(string); kind == "ConfigMap" {
			return nil
		}
		return slices.Concat(redact.FromSecret(v), assigned(redact.FromTree(v["literals"])),
			dataIn(v["items"]), dataIn(v["secretGenerator"]))
	}
	return found
}

// assigned returns the values of entries in the form key=value.
func assigned(entries []string) (found redact.Values) {
	for _, entry := range entries {
		if _, value, isPair := strings.Cut(entry, "="); isPair {
			found = append(found, strings.TrimSpace(value))
		}
	}
	return found
}
