package source

import (
	"net/url"
	"regexp"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/opencontainers/go-digest"
	"oras.land/oras-go/v2/registry"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

// Ref names a chart in one of three forms:
//
//	repository  Repo is an http(s) URL, Chart a name, Version optional
//	archive     Chart is an http(s) URL; Version has no effect
//	OCI         Repo is oci://host/path/chart[:tag][@digest], Version optional
//
// Version is an exact version or a semver constraint. Empty means the latest stable one.
type Ref struct{ Repo, Chart, Version string }

// FleetRef checks the repo, chart and version of a HelmOp, which has stricter rules than Ref.
func FleetRef(repo, chart, version string) (Ref, error) {
	ref := Ref{Repo: repo, Chart: chart, Version: version}.trimmed()
	if IsOCI(ref.Chart) {
		return Ref{}, fault.Permanent("helm.chart holds an OCI reference: put it in helm.repo and leave helm.chart empty")
	}
	at, err := ref.locate()
	if err != nil {
		return Ref{}, err
	}
	if at.form == formArchive {
		if !strings.HasSuffix(at.url.Path, ".tgz") && !strings.HasSuffix(at.url.Path, ".tar.gz") {
			return Ref{}, fault.Permanent("helm.chart %s is not the URL of a .tgz archive: for a repository, put its URL in helm.repo and the chart's name in helm.chart", display(at.url))
		}
		if ref.Version != "" {
			return Ref{}, fault.Permanent("helm.version cannot be used with an archive URL in helm.chart: remove it")
		}
	}
	return ref, nil
}

// IsOCI reports whether s starts with the oci:// scheme.
func IsOCI(s string) bool {
	return strings.HasPrefix(strings.ToLower(strings.TrimSpace(s)), "oci://")
}

// Validate returns a permanent error unless the Ref has one of the three forms.
func (r Ref) Validate() error {
	_, err := r.locate()
	return err
}

// Pinned reports that there is no version to choose: the Ref is an archive,
// or has an exact version, a digest, or an OCI tag that is no constraint.
func (r Ref) Pinned() bool {
	at, err := r.locate()
	return err == nil && at.pinned()
}

// Admits reports whether the Ref leaves the version open, and version is one that it could choose.
func (r Ref) Admits(version string) bool {
	at, err := r.locate()
	if err != nil || at.pinned() {
		return false
	}
	constraint, err := parseConstraint(at.version)
	exact := exactVersion(version)
	return err == nil && exact != nil && constraint.Check(exact)
}

// String describes the chart for a message, without any login or query that its URL holds.
func (r Ref) String() string {
	r = r.trimmed()
	text := r.Repo + r.Chart
	if r.Repo != "" && r.Chart != "" {
		text = strings.TrimRight(redact(r.Repo), "/") + "/" + r.Chart
	}
	return strings.TrimSpace(redact(text) + " " + r.Version)
}

func (r Ref) trimmed() Ref {
	return Ref{Repo: strings.TrimSpace(r.Repo), Chart: strings.TrimSpace(r.Chart), Version: strings.TrimSpace(r.Version)}
}

type form int

const (
	formRepository form = iota
	formArchive
	formOCI
)

// location is a Ref taken apart and checked.
type location struct {
	form form
	// url has no user part; that is in user.
	url     *url.URL
	user    *url.Userinfo
	chart   string
	version string
	// digest is of an OCI manifest. It decides alone, whatever the version.
	digest digest.Digest
	// tagged marks a version that is an OCI tag to be taken as written.
	tagged bool
}

func (l location) pinned() bool {
	return l.form == formArchive || l.digest != "" || l.tagged || exactVersion(l.version) != nil
}

func (r Ref) locate() (location, error) {
	r = r.trimmed()
	switch {
	case r.Repo == "" && r.Chart == "":
		return location{}, fault.Permanent("no chart is named: give a repository and a chart, an archive URL or an oci:// reference")
	case IsOCI(r.Repo):
		return r.locateOCI()
	case r.Repo == "":
		u, user, err := parseWebURL("chart", r.Chart)
		return location{form: formArchive, url: u, user: user}, err
	}

	u, user, err := parseWebURL("repo", r.Repo)
	if err != nil {
		return location{}, err
	}
	switch {
	case r.Chart == "":
		return location{}, fault.Permanent("repo %s needs the name of a chart", display(u))
	case strings.Contains(r.Chart, "://"):
		return location{}, fault.Permanent("chart %q is a URL, but with a repo it must be a name from that repository's index: remove repo, or name the chart", redact(r.Chart))
	case strings.HasPrefix(r.Chart, "/") || strings.HasPrefix(r.Chart, "."):
		return location{}, fault.Permanent("chart %q is a path, and charts are never read from the server's disk: use a name from the repository's index", r.Chart)
	}
	if _, err := parseConstraint(r.Version); err != nil {
		return location{}, err
	}
	// One spelling, so that all users of a repository share its index.
	escaped := strings.TrimRight(strings.TrimSuffix(u.EscapedPath(), "/index.yaml"), "/") + "/"
	if u.Path, err = url.PathUnescape(escaped); err != nil {
		return location{}, fault.Permanent("repo %s is not a valid URL", display(u))
	}
	u.RawPath = escaped
	return location{form: formRepository, url: u, user: user, chart: r.Chart, version: r.Version}, nil
}

// parseWebURL never quotes what it cannot parse, which may hold a password.
func parseWebURL(field, raw string) (*url.URL, *url.Userinfo, error) {
	u, err := url.Parse(raw)
	if err != nil {
		return nil, nil, fault.Permanent("%s is not a valid URL: check its host and port, and percent-encode special characters", field)
	}
	if (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" {
		return nil, nil, fault.Permanent("%s %q is refused: charts come from an https://, http:// or oci:// address, never from a path or file:// URL on the server's disk; a chart's name needs a repo", field, redact(raw))
	}
	user := u.User
	u.User, u.Fragment, u.RawFragment, u.Host = nil, "", "", strings.ToLower(u.Host)
	return u, user, nil
}

var ociTag = regexp.MustCompile(`^\w[\w.+-]{0,127}$`)

func (r Ref) locateOCI() (location, error) {
	if r.Chart != "" {
		return location{}, fault.Permanent("an oci:// repo names the chart itself, as oci://host/path/chart: add the chart's name to it and leave chart empty")
	}
	u, err := url.Parse(r.Repo)
	if err != nil {
		return location{}, fault.Permanent("the OCI reference is not valid: write it as oci://host/path/chart")
	}
	at := location{form: formOCI, user: u.User, version: r.Version}
	path, sum, hasSum := strings.Cut(strings.Trim(u.Path, "/"), "@")
	path, tag, hasTag := strings.Cut(path, ":")
	at.url = &url.URL{Scheme: "oci", Host: strings.ToLower(u.Host), Path: "/" + path}
	if err := at.reference().Validate(); err != nil || u.RawQuery != "" || (hasTag && !ociTag.MatchString(tag)) {
		return location{}, fault.Permanent("%s is not a valid OCI reference: write it as oci://host/path/chart, in lower case", redact(r.Repo))
	}

	if version, inVersion, ok := strings.Cut(r.Version, "sha256:"); ok && !hasSum {
		at.version, sum, hasSum = strings.TrimSuffix(version, "@"), "sha256:"+inVersion, true
	}
	if hasSum {
		if at.digest, err = digest.Parse(sum); err != nil {
			return location{}, fault.Permanent("%s has an invalid digest: write it as sha256: and 64 hex digits", display(at.url))
		}
	}
	at.version = versionOfTag(at.version)
	if hasTag {
		if at.version != "" && at.version != versionOfTag(tag) {
			return location{}, fault.Permanent("%s has the tag %q but the version %q: give only one", display(at.url), tag, r.Version)
		}
		at.version, at.tagged = versionOfTag(tag), true
	}
	if _, err := parseConstraint(at.version); err != nil {
		if !ociTag.MatchString(at.version) {
			return location{}, err
		}
		at.tagged = true
	}
	return at, nil
}

func (l location) reference() registry.Reference {
	return registry.Reference{Registry: l.url.Host, Repository: strings.TrimPrefix(l.url.Path, "/")}
}

// versionOfTag undoes Helm's spelling of build metadata: a tag cannot hold "+", so Helm pushes "_".
func versionOfTag(tag string) string {
	if version := strings.ReplaceAll(tag, "_", "+"); exactVersion(version) != nil {
		return version
	}
	return tag
}

func tagOfVersion(version string) string { return strings.ReplaceAll(version, "+", "_") }

// exactVersion is nil unless s is a whole semantic version. "1.2" is a constraint.
func exactVersion(s string) *semver.Version {
	version, err := semver.NewVersion(s)
	if err != nil {
		return nil
	}
	if core, _, _ := strings.Cut(strings.ReplaceAll(s, "+", "-"), "-"); strings.Count(core, ".") != 2 {
		return nil
	}
	return version
}

func parseConstraint(s string) (*semver.Constraints, error) {
	if s == "" {
		s = "*"
	}
	constraint, err := semver.NewConstraint(s)
	if err != nil {
		return nil, fault.Permanent("version %q is neither a version such as 1.2.3 nor a constraint such as \">=1.2 <2\"; leave it empty for the latest stable version", s)
	}
	return constraint, nil
}
