package bundledir

import (
	"bytes"
	"cmp"
	"context"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io/fs"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"helm.sh/helm/v3/pkg/chart/loader"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/credential"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/chartref"
	"github.com/drover-io/drover/pkg/internal/desired/policy"
	"github.com/drover-io/drover/pkg/internal/source"
	"github.com/drover-io/drover/pkg/internal/source/gitsource"
)

// downloadError marks the one kind of failure that a retry may fix.
type downloadError struct{ error }

func (e downloadError) Unwrap() error { return e.error }

// downloader fetches the charts of one build.
type downloader struct {
	Downloads
	allowed     policy.Pattern
	firstFormat bool
	// began is when the build did. A version is resolved from an index no older.
	began time.Time
	// trees are the commits of the charts in Git. Their files are downloaded as they are read.
	trees []*gitsource.Tree
}

func newDownloader(d Downloads) (*downloader, error) {
	if d.Charts == nil {
		d.Charts = source.NewCharts(source.Options{Patient: true, Providers: credential.FromEnvironment()})
	}
	if d.Repos == nil {
		d.Repos = gitsource.New(gitsource.Options{})
	}
	allowed, err := compileURLRegex(d.URLRegex)
	return &downloader{Downloads: d, allowed: allowed, began: time.Now()}, err
}

// compileURLRegex anchors a helmRepoURLRegex at the start. Empty matches nothing.
func compileURLRegex(expression string) (policy.Pattern, error) {
	if expression == "" {
		return policy.Pattern{}, nil
	}
	pattern, err := policy.Compile(expression, policy.AtStart)
	if err != nil {
		return pattern, fmt.Errorf("helmRepoURLRegex is not a regular expression: %w", err)
	}
	return pattern, nil
}

func (d *downloader) permitted(address string) bool { return d.allowed.Matches(address) }

// with runs fetch with the login if the address may have it, and else anonymously.
func (d *downloader) with(login Login, address string, fetch func(Login) error) error {
	withheld := login.identifies() && !d.permitted(address)
	if withheld {
		login = login.anonymous()
	} else if login.identifies() {
		login.Logins = source.Rule{ID: d.URLRegex, Check: func(_ source.Role, linked string) error {
			if !d.permitted(linked) {
				return fmt.Errorf("it does not match helmRepoURLRegex `%s`", d.URLRegex)
			}
			return nil
		}}
	}
	err := fetch(login)
	switch {
	case err == nil:
		return nil
	case withheld:
		err = fmt.Errorf("%w (no credentials were sent, because helmRepoURLRegex does not allow this URL: it is `%s`)",
			err, d.URLRegex)
	}
	return retryable(err)
}

// retryable makes err transient, even if its source calls it permanent: a chart may yet be published, or a login be granted.
func retryable(err error) error {
	return downloadError{fault.After(errors.New(err.Error()), fault.Delay(err))}
}

// embed adds each chart that the Bundle names and does not hold, and the
// dependencies that its charts lack.
func (d *downloader) embed(ctx context.Context, l location, spec *fleet.BundleSpec, f files) error {
	top := chartOf(spec.Helm)
	login := d.loginFor(l.show(l.dir))
	ctx = source.WithWarnings(ctx, func(message string) { l.warnAbout(l.optionsFile(), message) })
	update := spec.Helm == nil || !spec.Helm.DisableDependencyUpdate

	refs := []source.Ref{top}
	for i, helm := range helmBlocks(spec) {
		if i != topLevel && chartOf(helm) != (source.Ref{}) {
			// Written out, so that no mix of several customizations names a chart that was not fetched.
			helm.Repo, helm.Chart = cmp.Or(helm.Repo, top.Repo), cmp.Or(helm.Chart, top.Chart)
			helm.Version = cmp.Or(helm.Version, top.Version)
			if !spec.Targets[i].DoNotDeploy && !slices.Contains(refs, chartOf(helm)) {
				refs = append(refs, chartOf(helm))
			}
		}
		helm.Chart = withoutSSHKey(helm.Chart)
	}
	for _, ref := range refs {
		found, dir, err := d.chart(ctx, l, ref, f, login)
		if err == nil && update && found.files.has(chartFile) {
			err = d.addDependencies(ctx, found, login, 0)
		}
		if err != nil {
			return err
		}
		if len(found.files) > 0 && fs.ValidPath(dir) {
			// A dependency that is out of date has been taken out.
			maps.DeleteFunc(f, func(name string, _ []byte) bool { return contains(path.Join(dir, "charts"), name) })
		}
		f.put(dir, found.files)
	}
	return l.complete(spec, f)
}

// chartFiles is a chart, and the place that its file:// dependencies are relative to.
type chartFiles struct {
	files files
	// tree has no file system if the chart came from an archive.
	tree tree
	dir  string
}

// chart returns the files of ref and the directory of the Bundle that they belong in.
func (d *downloader) chart(ctx context.Context, l location, ref source.Ref, f files, login Login) (chartFiles, string, error) {
	stored := downloadDir(source.Ref{Repo: ref.Repo, Chart: withoutSSHKey(ref.Chart), Version: ref.Version})
	if ref.Repo == "" && !strings.Contains(ref.Chart, "://") {
		local, dir := within(ref.Chart), path.Join(l.dir, ref.Chart)
		switch _, info, err := l.resolve(dir); {
		case refused(err):
			return chartFiles{}, "", fmt.Errorf("helm.chart %q: %w", ref.Chart, err)
		case err != nil:
		case !info.IsDir():
			found, err := packagedChart(l.tree, dir)
			delete(f, local)
			return found, stored, err
		case !l.firstFormat && fs.ValidPath(local) && local != "." && !f.has(path.Join(local, chartFile)) && l.holds(dir, chartFile):
			// It lies in a hidden directory, or in one that another chart's .helmignore names.
			own, err := l.collectChart(dir)
			return chartFiles{files: own, tree: l.tree, dir: dir}, local, err
		case fs.ValidPath(local):
			return chartFiles{files: f.below(local), tree: l.tree, dir: dir}, local, nil
		default:
			outside, err := l.collectChart(dir)
			if err == nil && !outside.has(chartFile) {
				err = fmt.Errorf("helm.chart %q holds no %s: name a chart's directory, or add helm.repo", ref.Chart, chartFile)
			}
			return chartFiles{files: outside, tree: l.tree, dir: dir}, stored, err
		}
	}
	if git, ok, err := parseGitChart(ref.Chart); ok {
		if err != nil {
			return chartFiles{}, "", err
		}
		found, err := d.fromGit(ctx, git, login)
		return found, stored, err
	}
	if ref.Chart == "" && !chartref.IsOCI(ref.Repo) {
		return chartFiles{}, ".", nil // the targets name the chart
	}
	if ref.Repo == "" && !strings.Contains(ref.Chart, ":") {
		return chartFiles{}, "", fmt.Errorf("helm.chart %q is not in the repository: "+
			"name a chart's directory, or add helm.repo. The server's disk is never read", ref.Chart)
	}
	archive, err := d.archive(ctx, ref, login)
	if err != nil {
		return chartFiles{}, "", err
	}
	found, name, err := unpackChart(archive)
	return found, path.Join(stored, name), err
}

func packagedChart(t tree, name string) (chartFiles, error) {
	archive, err := t.read(name)
	if err != nil {
		return chartFiles{}, err
	}
	found, _, err := unpackChart(archive)
	if err != nil {
		return chartFiles{}, fmt.Errorf("%s: %w", t.show(name), err)
	}
	return found, nil
}

func unpackChart(archive []byte) (found chartFiles, name string, err error) {
	loaded, err := source.LoadArchive(archive)
	if err != nil {
		return chartFiles{}, "", err
	}
	unpacked, err := loader.LoadArchiveFiles(bytes.NewReader(archive))
	found.files = files{}
	for _, file := range unpacked {
		found.files[file.Name] = file.Data
	}
	return found, loaded.Name(), err
}

// archive fetches a chart from a repository, a registry or a URL.
func (d *downloader) archive(ctx context.Context, ref source.Ref, login Login) ([]byte, error) {
	var checksum string
	asWritten := d.Policy.Chart(ref.Repo, ref.Chart)
	switch {
	case chartref.IsOCI(ref.Chart):
		ref.Repo, ref.Chart = ref.Chart, ""
	case chartref.IsOCI(ref.Repo):
		if ref.Repo = strings.TrimRight(ref.Repo, "/"); ref.Chart != "" && path.Base(ref.Repo) != ref.Chart {
			ref.Repo += "/" + ref.Chart
		}
		ref.Chart = ""
	case ref.Repo == "":
		var options url.Values
		ref.Chart, options = takeQuery(ref.Chart, "checksum", "archive")
		if format := options.Get("archive"); !slices.Contains([]string{"", "tgz", "tar.gz"}, format) {
			return nil, fmt.Errorf("helm.chart: archive=%s is unsupported: a chart archive is a gzipped tar", format)
		}
		checksum = options.Get("checksum")
	}
	if err := ref.Validate(); err != nil {
		return nil, err
	}
	// An OCI chart is allowed by its registry's path and its name, or by its whole reference.
	if err := d.Policy.Chart(ref.Repo, ref.Chart); err != nil && (asWritten != nil || !chartref.IsOCI(ref.Repo)) {
		return nil, err
	}
	var archive []byte
	err := d.with(login, cmp.Or(ref.Repo, ref.Chart), func(login Login) (err error) {
		login.Addresses = source.ChartRule(d.Policy.ChartRepoPatterns(), ref)
		if !namesContent(ref, checksum) {
			login.Keys = d.Keys
		}
		if ref.Version, err = d.Charts.Resolve(ctx, ref, login.Access, time.Since(d.began)); err == nil {
			archive, err = d.Charts.Archive(ctx, ref, login.Access)
		}
		return err
	})
	if err != nil || checksum == "" {
		return archive, err
	}
	if err := verify(archive, checksum); err != nil {
		return nil, fmt.Errorf("%s: %w", ref, err)
	}
	return archive, nil
}

// namesContent reports whether a chart is named by a digest for which nobody can make other content.
func namesContent(ref source.Ref, checksum string) bool {
	at, _ := ref.Locate() // The caller has validated it.
	// verify refuses a type that does not fit the length, and those of MD5 and SHA-1 are shorter.
	return at.Digest != "" || len(checksum) >= hex.EncodedLen(sha256.Size)
}

// takeQuery removes parameters from an address. The rest keeps its order and
// spelling, on which a signed URL depends.
func takeQuery(address string, keys ...string) (string, url.Values) {
	address, query, _ := strings.Cut(address, "?")
	taken, separator := url.Values{}, "?"
	for pair := range strings.SplitSeq(query, "&") {
		if key, value, _ := strings.Cut(pair, "="); slices.Contains(keys, key) {
			if plain, err := url.PathUnescape(value); err == nil {
				value = plain
			}
			taken.Set(key, value)
		} else if pair != "" {
			address, separator = address+separator+pair, "&"
		}
	}
	return address, taken
}

var checksums = map[string]func() hash.Hash{"md5": md5.New, "sha1": sha1.New, "sha256": sha256.New, "sha512": sha512.New}

// verify takes type:hex, or bare hex whose length gives the type.
func verify(data []byte, checksum string) error {
	kind, want, typed := strings.Cut(strings.ToLower(checksum), ":")
	if !typed {
		kind, want = map[int]string{32: "md5", 40: "sha1", 64: "sha256", 128: "sha512"}[len(kind)], kind
	}
	if checksums[kind] == nil {
		return errors.New("the checksum is unsupported: write it as sha256:HEX, or with md5, sha1 or sha512")
	}
	sum := checksums[kind]()
	sum.Write(data)
	if got := hex.EncodeToString(sum.Sum(nil)); got != want {
		return fmt.Errorf("the checksum does not match: expected %s:%s, got %s", kind, want, got)
	}
	return nil
}
