// Package chartref parses and checks the repository, name and version that identify a chart.
package chartref

import (
	"cmp"
	"net/url"
	"regexp"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/opencontainers/go-digest"
	"oras.land/oras-go/v2/registry"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/redact"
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
	at, err := ref.Locate()
	if err != nil {
		return Ref{}, err
	}
	if at.Form == FormArchive {
		if !strings.HasSuffix(at.URL.Path, ".tgz") && !strings.HasSuffix(at.URL.Path, ".tar.gz") {
			return Ref{}, fault.Permanent("helm.chart %s is not the URL of a .tgz archive: "+
				"for a repository, put its URL in helm.repo and the chart's name in helm.chart", Display(at.URL))
		}
		if ref.Version != "" {
			return Ref{}, fault.Permanent("helm.version cannot be used with an archive URL in helm.chart: remove it")
		}
	}
	return ref, nil
}

func IsOCI(s string) bool {
	return strings.HasPrefix(strings.ToLower(strings.TrimSpace(s)), "oci://")
}

// Validate returns a permanent error unless the Ref has one of the three forms.
func (r Ref) Validate() error {
	_, err := r.Locate()
	return err
}

// Pinned reports that there is no version to choose: the Ref is an archive,
// or has an exact version, a digest, or an OCI tag that is no constraint.
func (r Ref) Pinned() bool {
	at, err := r.Locate()
	return err == nil && at.Pinned()
}

// Admits reports whether the Ref leaves the version open, and version is one that it could choose.
func (r Ref) Admits(version string) bool {
	at, err := r.Locate()
	if err != nil || at.Pinned() {
		return false
	}
	constraint, err := ParseConstraint(at.Version)
	exact := ExactVersion(version)
	return err == nil && exact != nil && constraint.Check(exact)
}

// String describes the chart for a message, without any login or query that its URL holds.
func (r Ref) String() string {
	r = r.trimmed()
	text := r.Repo + r.Chart
	if r.Repo != "" && r.Chart != "" {
		text = strings.TrimRight(redact.URL(r.Repo), "/") + "/" + r.Chart
	}
	return strings.TrimSpace(redact.URL(text) + " " + r.Version)
}

func (r Ref) trimmed() Ref {
	return Ref{Repo: strings.TrimSpace(r.Repo), Chart: strings.TrimSpace(r.Chart), Version: strings.TrimSpace(r.Version)}
}

// Form is the way in which a Ref names its chart.
type Form int

const (
	FormRepository Form = iota
	FormArchive
	FormOCI
)

// Location is a Ref taken apart and checked.
type Location struct {
	Form Form
	// URL has no user part; that is in User.
	URL     *url.URL
	User    *url.Userinfo
	Chart   string
	Version string
	// Digest is of an OCI manifest. It decides alone, whatever the version.
	Digest digest.Digest
	// Tagged marks a version that is an OCI tag to be taken as written.
	Tagged bool
}

// Pinned reports that there is no version to choose.
func (l Location) Pinned() bool {
	return l.Form == FormArchive || l.Digest != "" || l.Tagged || ExactVersion(l.Version) != nil
}

// Locate takes the Ref apart, or returns a permanent error.
func (r Ref) Locate() (Location, error) {
	r = r.trimmed()
	switch {
	case r.Repo == "" && r.Chart == "":
		return Location{}, fault.Permanent(
			"no chart is named: give a repository and a chart, an archive URL or an oci:// reference")
	case IsOCI(r.Repo):
		return r.locateOCI()
	case r.Repo == "":
		u, user, err := parseWebURL("chart", r.Chart)
		return Location{Form: FormArchive, URL: u, User: user}, err
	}

	u, user, err := parseWebURL("repo", r.Repo)
	if err != nil {
		return Location{}, err
	}
	switch {
	case r.Chart == "":
		return Location{}, fault.Permanent("repo %s needs the name of a chart", Display(u))
	case strings.Contains(r.Chart, "://"):
		return Location{}, fault.Permanent("chart %q is a URL, but with a repo it must be a name from that "+
			"repository's index: remove repo, or name the chart", redact.URL(r.Chart))
	case strings.HasPrefix(r.Chart, "/") || strings.HasPrefix(r.Chart, "."):
		return Location{}, fault.Permanent("chart %q is a path, and charts are never read from the server's disk: "+
			"use a name from the repository's index", r.Chart)
	}
	if _, err := ParseConstraint(r.Version); err != nil {
		return Location{}, err
	}
	// One spelling, so that all users of a repository share its index.
	escaped := strings.TrimRight(strings.TrimSuffix(u.EscapedPath(), "/index.yaml"), "/") + "/"
	if u.Path, err = url.PathUnescape(escaped); err != nil {
		return Location{}, fault.Permanent("repo %s is not a valid URL", Display(u))
	}
	u.RawPath = escaped
	return Location{Form: FormRepository, URL: u, User: user, Chart: r.Chart, Version: r.Version}, nil
}

// parseWebURL never quotes what it cannot parse, which may hold a password.
func parseWebURL(field, raw string) (*url.URL, *url.Userinfo, error) {
	u, err := url.Parse(raw)
	if err != nil {
		return nil, nil, fault.Permanent(
			"%s is not a valid URL: check its host and port, and percent-encode special characters", field)
	}
	if (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" {
		return nil, nil, fault.Permanent("%s %q is refused: charts come from an https://, http:// or oci:// address, "+
			"never from a path or file:// URL on the server's disk; a chart's name needs a repo", field, redact.URL(raw))
	}
	user := u.User
	u.User, u.Fragment, u.RawFragment, u.Host = nil, "", "", strings.ToLower(u.Host)
	return u, user, nil
}

var ociTag = regexp.MustCompile(`^\w[\w.+-]{0,127}$`)

// IsTag reports whether s can be the tag of an OCI chart.
func IsTag(s string) bool { return ociTag.MatchString(s) }

func (r Ref) locateOCI() (Location, error) {
	if r.Chart != "" {
		return Location{}, fault.Permanent("an oci:// repo names the chart itself, as oci://host/path/chart: " +
			"add the chart's name to it and leave chart empty")
	}
	u, err := url.Parse(r.Repo)
	if err != nil {
		return Location{}, fault.Permanent("the OCI reference is not valid: write it as oci://host/path/chart")
	}
	at := Location{Form: FormOCI, User: u.User, Version: r.Version}
	path, sum, hasSum := strings.Cut(strings.Trim(u.Path, "/"), "@")
	path, tag, hasTag := strings.Cut(path, ":")
	at.URL = &url.URL{Scheme: "oci", Host: strings.ToLower(u.Host), Path: "/" + path}
	if err := at.Reference().Validate(); err != nil || u.RawQuery != "" || (hasTag && !IsTag(tag)) {
		return Location{}, fault.Permanent(
			"%s is not a valid OCI reference: write it as oci://host/path/chart, in lower case", redact.URL(r.Repo))
	}

	if version, inVersion, ok := strings.Cut(r.Version, "sha256:"); ok && !hasSum {
		at.Version, sum, hasSum = strings.TrimSuffix(version, "@"), "sha256:"+inVersion, true
	}
	if hasSum {
		if at.Digest, err = digest.Parse(sum); err != nil {
			return Location{}, fault.Permanent("%s has an invalid digest: write it as sha256: and 64 hex digits", Display(at.URL))
		}
	}
	at.Version = VersionOfTag(at.Version)
	if hasTag {
		if at.Version != "" && at.Version != VersionOfTag(tag) {
			return Location{}, fault.Permanent("%s has the tag %q but the version %q: give only one",
				Display(at.URL), tag, r.Version)
		}
		at.Version, at.Tagged = VersionOfTag(tag), true
	}
	if _, err := ParseConstraint(at.Version); err != nil {
		if !IsTag(at.Version) {
			return Location{}, err
		}
		at.Tagged = true
	}
	return at, nil
}

// Reference is the registry and repository of an OCI chart.
func (l Location) Reference() registry.Reference {
	return registry.Reference{Registry: l.URL.Host, Repository: strings.TrimPrefix(l.URL.Path, "/")}
}

// VersionOfTag undoes Helm's spelling of build metadata: a tag cannot hold "+", so Helm pushes "_".
func VersionOfTag(tag string) string {
	if version := strings.ReplaceAll(tag, "_", "+"); ExactVersion(version) != nil {
		return version
	}
	return tag
}

// TagOfVersion is the reverse of VersionOfTag.
func TagOfVersion(version string) string { return strings.ReplaceAll(version, "+", "_") }

// ExactVersion is nil unless s is a whole semantic version. "1.2" is a constraint.
func ExactVersion(s string) *semver.Version {
	version, err := semver.NewVersion(s)
	core, _, _ := strings.Cut(strings.ReplaceAll(s, "+", "-"), "-")
	if err != nil || strings.Count(core, ".") != 2 {
		return nil
	}
	return version
}

// ParseConstraint reads a version or a constraint. An empty one admits every stable version.
func ParseConstraint(s string) (*semver.Constraints, error) {
	constraint, err := semver.NewConstraint(cmp.Or(s, "*"))
	if err != nil {
		return nil, fault.Permanent("version %q is neither a version such as 1.2.3 nor a constraint such as \">=1.2 <2\"; "+
			"leave it empty for the latest stable version", s)
	}
	return constraint, nil
}

// Display is a URL for a message, without its login and query.
func Display(u *url.URL) string {
	return u.Scheme + "://" + u.Host + u.EscapedPath()
}
