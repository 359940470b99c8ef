package bundledir

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"helm.sh/helm/v3/pkg/chart"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/source"
)

const (
	chartFile = "Chart.yaml"
	// downloads is where a Bundle holds the charts that were fetched for it.
	downloads = ".chart"
	// fleetKustomization is the one name under which Fleet finds a kustomization by itself.
	fleetKustomization = "kustomization.yaml"
)

// fleetFiles are the names of a directory's options, in order of preference.
var fleetFiles = []string{"fleet.yaml", "fleet.yml"}

// Rendering is a Bundle's files in the form that Helm installs.
type Rendering struct {
	Chart *chart.Chart
	// PostRender turns Helm's output into the release's manifest. It is nil for a plain chart.
	PostRender func(manifests []byte) ([]byte, error)
	// PostRenderHooks gives PostRender the chart's hooks too, and takes the hooks from what it returns.
	PostRenderHooks bool
	// Kustomization is the file that PostRender builds, as messages name it, or empty.
	Kustomization string
}

// renderingOf picks the style that one cluster's options ask for: Helm, kustomize,
// both, or raw manifests. It reads neither disk nor network.
func renderingOf(bundleName, commit string, resources []fleet.BundleResource, selection Selection) (Rendering, error) {
	f, err := decode(resources)
	if err != nil {
		return Rendering{}, err
	}
	s, err := styleOf(f, selection)
	if err != nil {
		return Rendering{}, err
	}
	r, err := s.render(f, "")
	if err != nil {
		return Rendering{}, err
	}
	if s.chartDir == "" {
		version := syntheticVersion(commit, resources)
		r.Chart.Metadata = &chart.Metadata{APIVersion: chart.APIVersionV2, Name: bundleName, Version: version}
	}
	return r, nil
}

var buildMetadata = regexp.MustCompile(`^[0-9A-Za-z-]+$`)

func syntheticVersion(commit string, resources []fleet.BundleResource) string {
	if short := commit[:min(12, len(commit))]; buildMetadata.MatchString(short) {
		return "v0.0.0+git-" + short
	}
	// The version is shown, and would let its readers test guesses at what was encrypted.
	decrypted := DecryptedIn(resources).records
	name, _ := Digest(slices.DeleteFunc(slices.Clone(resources), func(r fleet.BundleResource) bool {
		_, secret := decrypted[r.Name]
		return secret
	}))
	return "v0.0.0+" + name
}

// style says how a Bundle is rendered. With neither directory it is raw.
type style struct {
	chartDir, kustomizeDir string
	// overlays are joined by newlines, which keeps a style comparable.
	overlays string
}

func (s style) raw() bool { return s.chartDir == "" && s.kustomizeDir == "" }

func (s style) overlayNames() []string {
	return strings.FieldsFunc(s.overlays, func(r rune) bool { return r == '\n' })
}

// within reads a directory option, in which a leading slash means the Bundle's root.
func within(dir string) string { return path.Clean(strings.TrimLeft(dir, "/")) }

func styleOf(f files, selection Selection) (style, error) {
	var s style
	err := formatOf(f).check()
	if err != nil {
		return style{}, err
	}
	if s.chartDir, err = findChart(f, selection.Chart); err != nil {
		return style{}, err
	}
	// A directory that is named and missing is an error: falling back to raw
	// would deploy bases, patches and overlays all at once.
	switch {
	case within(selection.KustomizeDir) != ".":
		if s.kustomizeDir = within(selection.KustomizeDir); kustomizationIn(f, s.kustomizeDir) == "" {
			return style{}, fmt.Errorf("kustomize.dir %q holds no kustomization.yaml: "+
				"it must be a directory within the Bundle", selection.KustomizeDir)
		}
	case f.has(fleetKustomization), formatOf(f) == formatCurrent && kustomizationIn(f, ".") != "":
		s.kustomizeDir = "."
	}
	if s.raw() {
		s.overlays = selection.Overlays
	}
	return s, nil
}

func chartOf(helm *fleet.HelmOptions) source.Ref {
	if helm == nil {
		return source.Ref{}
	}
	return source.Ref{Repo: helm.Repo, Chart: helm.Chart, Version: helm.Version}
}

func downloadDir(ref source.Ref) string {
	return fmt.Sprintf("%s/%x", downloads, sha256.Sum256([]byte(ref.Chart+":"+ref.Repo+":"+ref.Version)))
}

func findChart(f files, ref source.Ref) (string, error) {
	fetched := downloadDir(ref)
	if f.has(path.Join(fetched, chartFile)) {
		return fetched, nil
	}
	for _, name := range f.below(fetched).names() {
		if dir, base, _ := strings.Cut(name, "/"); base == chartFile {
			return path.Join(fetched, dir), nil
		}
	}
	dir := within(ref.Chart)
	switch {
	case f.has(path.Join(dir, chartFile)):
		return dir, nil
	case dir == "." && ref.Repo == "":
		return "", nil
	case ref.Repo == "" && !strings.Contains(ref.Chart, ":"):
		return "", fmt.Errorf("helm.chart %q holds no %s: name a chart's directory, or add helm.repo", ref.Chart, chartFile)
	}
	return "", fmt.Errorf("the chart %s is not among the Bundle's resources: "+
		"a GitRepo or drover apply downloads it for each target that names it, "+
		"and a HelmOp deploys one without resources", ref)
}

// render leaves a synthetic chart without metadata. Errors name files under dir.
func (s style) render(f files, dir string) (Rendering, error) {
	hooks := formatOf(f) != formatFirst
	if s.raw() {
		r, err := renderRaw(withoutHidden(f), s.overlayNames(), dir, formatOf(f))
		r.PostRenderHooks = hooks
		return r, err
	}
	r := Rendering{Chart: &chart.Chart{}}
	if s.kustomizeDir != "" {
		k, err := newKustomizer(f, s.kustomizeDir, dir, s.chartDir != "")
		if err != nil {
			return Rendering{}, err
		}
		r.PostRender, r.PostRenderHooks, r.Kustomization = k.build, hooks, k.shown
	}
	if s.chartDir == "" {
		return r, nil
	}
	own, shown := f.below(s.chartDir), path.Join(dir, s.chartDir)
	maps.DeleteFunc(own, func(name string, _ []byte) bool { return isOwn(name) })
	unusable, err := checkChartFiles(own, shown)
	if err != nil {
		return Rendering{}, err
	}
	if len(unusable) > 0 {
		r.PostRender, r.PostRenderHooks = refusingOutputOf(unusable, r.PostRender), hooks
	}
	r.Chart, err = loadChart(own, shown)
	return r, err
}

// loadChart goes through an archive so that a chart from Git meets the same
// limits as a downloaded one, packed subcharts included.
func loadChart(f files, dir string) (*chart.Chart, error) {
	var packed bytes.Buffer
	zipper, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed) // the level is valid
	archive := tar.NewWriter(zipper)
	for _, name := range f.names() {
		data := decodeTemplate(name, f[name])
		if err := archive.WriteHeader(&tar.Header{Name: "chart/" + name, Mode: 0o644, Size: int64(len(data))}); err != nil {
			return nil, fmt.Errorf("%s: %w", path.Join(dir, name), err)
		}
		if _, err := archive.Write(data); err != nil {
			return nil, err
		}
	}
	if err := errors.Join(archive.Close(), zipper.Close()); err != nil {
		return nil, err
	}
	loaded, err := source.LoadArchive(packed.Bytes())
	if err == nil {
		return loaded, nil
	}
	for _, name := range []string{chartFile, "values.yaml"} {
		if _, syntax := values.Parse(path.Join(dir, name), f[name]); syntax != nil {
			return nil, syntax
		}
	}
	return nil, fmt.Errorf("%s: %w", path.Join(dir, chartFile), err)
}

// decodeTemplate decodes a template that was saved as UTF-16, which Helm cannot
// read. Everything else stays byte for byte what Helm would get.
func decodeTemplate(name string, data []byte) []byte {
	if !utf8.Valid(data) && strings.Contains("/"+name, "/templates/") {
		return textOf(data)
	}
	return data
}
