package bundledir

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/drover-io/drover/pkg/internal/source"
	"github.com/drover-io/drover/pkg/internal/source/gitsource"
)

// gitChart is a chart in another Git repository.
type gitChart struct {
	// address is the repository as written, which is what helmRepoURLRegex is tested against.
	address string
	url     gitsource.URL
	dir     string
	ref     string
	sshKey  []byte
}

var (
	sshAddress = regexp.MustCompile(`^(ssh://|[\w.-]+@[\w.-]+:)`)
	shorthand  = regexp.MustCompile(`^((?:github\.com|gitlab\.com|bitbucket\.org)/[^/]+/[^/]+)(.*)$`)
)

// parseGitChart reads [git::]URL[//dir][?ref=...]. It reports whether chart is of that kind at all.
func parseGitChart(chart string) (gitChart, bool, error) {
	address, forced := strings.CutPrefix(chart, "git::")
	address, options := takeQuery(address, "ref", "sshkey", "depth") // every fetch is shallow
	g := gitChart{ref: options.Get("ref")}

	scheme, rest, hasScheme := strings.Cut(address, "://")
	if !hasScheme {
		scheme, rest = "", address
	}
	rest, dir, hasDir := strings.Cut(rest, "//")
	switch m := shorthand.FindStringSubmatch(rest); {
	case hasScheme && (forced || scheme == "ssh"):
		g.address = scheme + "://" + rest
	case hasScheme:
		return gitChart{}, false, nil
	case m != nil && hasDir:
		g.address = "https://" + strings.TrimSuffix(rest, ".git") + ".git"
	case m != nil:
		g.address, dir = "https://"+strings.TrimSuffix(m[1], ".git")+".git", m[2]
	case forced || sshAddress.MatchString(rest):
		g.address = rest
	default:
		return gitChart{}, false, nil
	}
	g.dir = within(dir)

	var err error
	if g.url, err = gitsource.ParseURL(g.address); err != nil {
		return g, true, fmt.Errorf("helm.chart: %w", err)
	}
	if g.sshKey, err = base64.StdEncoding.DecodeString(options.Get("sshkey")); err != nil {
		return g, true, errors.New("helm.chart: sshkey is not base64")
	}
	return g, true, nil
}

// withoutSSHKey keeps a private key out of the Bundle, where the chart's address is stored.
func withoutSSHKey(chart string) string {
	if stripped, taken := takeQuery(chart, "sshkey"); len(taken) > 0 {
		return stripped
	}
	return chart
}

var (
	chartWithKey = regexp.MustCompile(`\bchart["']?\s*:[\s>|+-]*(&\S+\s+)?\S*[?&]sshkey=`)
	sshKeyValue  = regexp.MustCompile(`([?&]sshkey=)[\w+/=%-]+`)
)

// withoutSSHKeys does the same for another Bundle's options that lie among this one's files.
// It goes by the text, since such a file may be broken. A manifest is left as it is.
func withoutSSHKeys(name string, data []byte) []byte {
	if !isManifest(name) {
		return data
	}
	text := textOf(data)
	if !bytes.Contains(text, []byte("sshkey=")) {
		return data
	}
	if isFleetFile(path.Base(name)) || chartWithKey.Match(text) && !isObject(name, text) {
		return sshKeyValue.ReplaceAll(text, []byte("$1"))
	}
	return data
}

func isObject(name string, data []byte) bool {
	found, _ := manifestsIn(name, data)
	return len(found) > 0
}

func (d *downloader) fromGit(ctx context.Context, g gitChart, login Login) (chartFiles, error) {
	if err := d.Policy.Git("helm.chart", g.address); err != nil {
		return chartFiles{}, err
	}
	var fetched *gitsource.Tree
	err := d.with(login, g.address, func(login Login) error {
		access := gitsource.Access{
			Username: login.Username, Password: login.Password, SSHKey: login.SSHKey,
			Logins: login.Logins, Addresses: source.GitRule(d.Policy, g.url.String()),
			KnownHosts: login.KnownHosts, InsecureSkipHostKeys: d.InsecureSkipHostKeys,
			CA: login.CA, InsecureSkipTLSVerify: login.InsecureSkipTLSVerify,
		}
		if len(g.sshKey) > 0 {
			access.SSHKey = g.sshKey
		}
		ref := gitsource.Ref{Revision: g.ref}
		head, err := d.Repos.Resolve(ctx, g.url, ref, access, d.began)
		if err == nil {
			fetched, err = d.Repos.Fetch(ctx, g.url, head.Commit, access, g.dir)
		}
		if err == nil && d.Keys != nil && !ref.Fixed() {
			err = fetched.Verify(g.ref, d.Keys)
		}
		return err
	})
	if err != nil {
		return chartFiles{}, err
	}
	d.trees = append(d.trees, fetched)
	show := func(name string) string { return g.url.String() + "//" + path.Clean(name) }
	t := tree{fsys: fetched, show: show, warn: func(Warning) {}, firstFormat: d.firstFormat}
	f, err := t.collectChart(g.dir)
	if err == nil && !f.has(chartFile) {
		err = fmt.Errorf("%s holds no %s: name the chart's directory after //", t.show(g.dir), chartFile)
	}
	return chartFiles{files: f, tree: t, dir: g.dir}, err
}

// readFailure returns why a file of a chart in Git could not be downloaded since the last call, if one could not.
func (d *downloader) readFailure() error {
	trees := d.trees
	d.trees = nil
	for _, t := range trees {
		if err := t.Err(); err != nil {
			return retryable(err)
		}
	}
	return nil
}
