// Package bundledir turns directories into Bundles, as fleet.yaml describes
// them, and a Bundle's files into the chart that is deployed.
package bundledir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/isolate"
	"github.com/drover-io/drover/pkg/internal/desired/signature"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/source/gitsource"
	"github.com/drover-io/drover/pkg/internal/source/sops"
)

const maxBundles = 5000

// Options are what a GitRepo, or the flags of drover apply, add to the files.
type Options struct {
	// Name prefixes the Bundles' names, and is their repo-name label.
	Name      string
	Namespace string
	Commit    string
	// Revision is what the commit was found by, if not by a branch. A tag's signature stands in for the commit's.
	Revision string
	// FirstFormatCommit is a commit that Drover's first release has built, and that is built by its rules again.
	FirstFormatCommit string

	// Paths are shell patterns to search. The default is the root.
	Paths []string
	// OptionsFile stands in for fleet.yaml in each directory that is found.
	OptionsFile string
	// Bundles, if any, replace the search.
	Bundles []fleet.BundlePath

	Labels, Annotations map[string]string
	// Targets and TargetRestrictions follow the file's own, unless it has overrideTargets.
	Targets            []fleet.BundleTarget
	TargetRestrictions []fleet.Selection

	TargetNamespace, ServiceAccount        string
	Paused, KeepResources, DeleteNamespace bool
	CorrectDrift                           *fleet.CorrectDrift
	ForceSyncGeneration                    int64
	Compress                               bool
	// InRegistry says that the files will be pushed to a registry, so that etcd's limit does not apply.
	InRegistry bool

	Downloads Downloads
	// Keys decrypt the files that SOPS has encrypted. With nil, such files are refused.
	Keys *sops.Keys
}

// ForGitRepo returns the Options that a GitRepo stands for, but for Commit, Downloads and Keys.
func ForGitRepo(repo *fleet.GitRepo) Options {
	spec := repo.Spec
	selections := spec.Targets
	if len(selections) == 0 {
		selections = []fleet.Selection{defaultSelection}
	}
	annotations := maps.Clone(repo.Annotations)
	maps.DeleteFunc(annotations, func(key, value string) bool {
		return !strings.HasPrefix(key, "drover.io/") || Reserved(key, value) || target.IsReadFromOwner(key)
	})
	return Options{
		Name: repo.Name, Namespace: repo.Namespace, FirstFormatCommit: FirstFormatCommit(&repo.Status),
		Paths: spec.Paths, Bundles: spec.Bundles,
		Labels: repo.Labels, Annotations: annotations,
		Targets: asTargets(selections), TargetRestrictions: selections,
		TargetNamespace: spec.TargetNamespace, ServiceAccount: spec.ServiceAccount,
		Paused: spec.Paused, KeepResources: spec.KeepResources, DeleteNamespace: spec.DeleteNamespace,
		CorrectDrift: spec.CorrectDrift, ForceSyncGeneration: spec.ForceSyncGeneration,
	}
}

// Built is one Bundle, with its values inline and valuesFiles folded into them.
type Built struct {
	Bundle *fleet.Bundle
	// Source is its fleet.yaml, or its directory if it has none.
	Source string
	// Salt and SecretFiles are set for a Bundle from a history, which is stored again exactly as it was.
	Salt, SecretFiles []byte
	// VerifiedWith is set if the commit's signature was checked.
	VerifiedWith *signature.Keys
}

// Result is the outcome of a build. A directory that fails does not affect the others.
type Result struct {
	Bundles  []Built
	Warnings []Warning
	// Errors name their file. While there is one, Bundles is not the whole set,
	// and what it lacks must not be removed.
	Errors []error
	// Description is that of the commit, if one was fetched.
	Description gitsource.Description
}

func (r Result) Err() error { return errors.Join(r.Errors...) }

// Build makes the Bundles of a repository. No path or link leads out of fsys.
func Build(ctx context.Context, fsys fs.FS, o Options) Result {
	return build(ctx, o, func(name string) (tree, string, error) {
		return tree{fsys: fsys, show: path.Clean}, within(name), nil
	})
}

// BuildCommit fetches what the options' paths need of a commit, and makes its Bundles. It also returns the whole commit ID.
// With an error there is no result, since a file that could not be downloaded must not pass for one that is absent.
func BuildCommit(ctx context.Context, u gitsource.URL, commit string, access gitsource.Access, o Options) (string, Result, error) {
	tree, err := o.Downloads.Repos.Fetch(ctx, u, commit, access, o.searched()...)
	if err == nil && o.Downloads.Keys != nil {
		err = tree.Verify(o.Revision, o.Downloads.Keys)
	}
	if err != nil {
		return "", Result{}, err
	}
	o.Commit = tree.Commit
	result := Build(ctx, tree, o)
	if err := tree.Err(); err != nil {
		return "", Result{}, err
	}
	result.Description = tree.Description
	for i, built := range result.Bundles {
		result.Bundles[i].VerifiedWith = o.Downloads.Keys
		Describe(built.Bundle, tree.Description)
	}
	return tree.Commit, result, nil
}

// Describe tells a Bundle's history who made its commit, and why.
func Describe(b *fleet.Bundle, commit gitsource.Description) {
	if commit != (gitsource.Description{}) {
		b.Annotations[fleet.AnnotationCommitAuthor] = commit.Author
		b.Annotations[fleet.AnnotationCommitSubject] = commit.Subject
	}
}

// BuildLocal makes the Bundles of paths on this machine, relative to the working
// directory or absolute. Files reach as far as the Git checkout that holds them.
func BuildLocal(ctx context.Context, o Options) Result { return build(ctx, o, localTree) }

func localTree(name string) (tree, string, error) {
	cwd, err := os.Getwd()
	if err != nil {
		return tree{}, "", err
	}
	if matches, _ := filepath.Glob(filepath.Join(cwd, name)); len(matches) > 0 || !filepath.IsAbs(name) || name == "/" {
		// As in a GitRepo, a leading slash can mean the root of the repository.
		name = filepath.Join(".", name)
	}
	target := name
	if !filepath.IsAbs(name) {
		target = filepath.Join(cwd, name)
	}
	root := localRoot(cwd, target)
	inside, err := filepath.Rel(root, target)
	show := func(inRoot string) string {
		shown := filepath.Join(root, inRoot)
		if relative, err := filepath.Rel(cwd, shown); err == nil && (filepath.IsLocal(relative) || !filepath.IsAbs(name)) {
			shown = relative
		}
		return filepath.ToSlash(shown)
	}
	return tree{fsys: os.DirFS(root), show: show}, filepath.ToSlash(inside), err
}

// localRoot is the Git checkout around target, or else the working directory or target itself.
func localRoot(cwd, target string) string {
	for strings.ContainsAny(target, "*?[") {
		if _, err := os.Stat(target); err == nil {
			break
		}
		target = filepath.Dir(target)
	}
	start := filepath.Clean(target)
	if relative, err := filepath.Rel(cwd, target); err == nil && filepath.IsLocal(relative) {
		start = cwd
	}
	for dir := start; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return dir
		}
	}
	return start
}

type builder struct {
	Options
	result   Result
	warned   map[Warning]bool
	download *downloader
}

func (b *builder) warn(w Warning) {
	if !b.warned[w] {
		b.warned[w] = true
		b.result.Warnings = append(b.result.Warnings, w)
	}
}

func (b *builder) fail(err error) {
	if isolate.IsStopped(err) {
		// A busy moment can bring a chart past the time limit.
		err = retryable(err)
	}
	if !errors.As(err, new(downloadError)) {
		err = fault.Permanent("%w", err)
	}
	b.result.Errors = append(b.result.Errors, err)
}

func build(ctx context.Context, o Options, open func(name string) (tree, string, error)) Result {
	b := &builder{Options: o, warned: map[Warning]bool{}}
	var err error
	o.Downloads.Defaults.Workspace = o.Namespace
	if b.download, err = newDownloader(o.Downloads); err != nil {
		b.fail(err)
		return b.result
	}
	b.download.firstFormat = o.inFirstFormat()
	locations := b.locate(open)
	if len(locations) > maxBundles {
		b.fail(fmt.Errorf("%d Bundles exceed the limit of %d: narrow the paths", len(locations), maxBundles))
		return b.result
	}
	for _, l := range locations {
		if ctx.Err() != nil {
			b.result.Errors = append(b.result.Errors, fmt.Errorf("stopped at %s: %w", l.show(l.dir), context.Cause(ctx)))
			break
		}
		built, err := b.bundle(ctx, l)
		switch err = cmp.Or(b.download.readFailure(), err); {
		case err != nil:
			b.fail(err)
		case len(built.Bundle.Spec.Resources) == 0:
			b.warn(Warning{File: built.Source, Message: "there is no chart and no file to deploy, so no Bundle is made"})
		default:
			b.result.Bundles = append(b.result.Bundles, built)
		}
	}
	b.dropClashes()
	if len(b.result.Bundles) == 0 && len(b.result.Errors) == 0 {
		b.fail(fmt.Errorf("no resource found at the paths %q: a Bundle needs a chart or a manifest", b.searched()))
	}
	return b.result
}

func (o Options) searched() []string {
	if len(o.Bundles) == 0 && len(o.Paths) > 0 {
		return o.Paths
	}
	names := []string{}
	for _, entry := range o.Bundles {
		names = append(names, entry.Base)
	}
	if len(names) == 0 {
		return []string{"."}
	}
	return names
}

// locate lists each directory once, however many paths lead to it.
func (b *builder) locate(open func(name string) (tree, string, error)) []location {
	var all []location
	seen := map[[2]string]bool{}
	for i, name := range b.searched() {
		t, inside, err := open(name)
		t.warn, t.firstFormat = b.warn, b.inFirstFormat()
		var found []location
		switch {
		case err != nil:
		case len(b.Bundles) > 0:
			found, err = t.driven(inside, b.Bundles[i].Options)
		default:
			found, err = t.discover(inside, b.OptionsFile)
		}
		if err != nil {
			b.fail(err)
		}
		for _, l := range found {
			if key := [2]string{l.show(l.dir), l.options}; !seen[key] {
				seen[key] = true
				all = append(all, l)
			}
		}
	}
	return all
}

// dropClashes withholds every Bundle of a name that is claimed twice. Letting
// the first win would hand a release to whichever directory sorts first.
func (b *builder) dropClashes() {
	sources := map[string][]string{}
	for _, built := range b.result.Bundles {
		sources[built.Bundle.Name] = append(sources[built.Bundle.Name], built.Source)
	}
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		if len(sources[name]) > 1 {
			b.fail(fmt.Errorf("%s give the same Bundle name %q: set another name in one fleet.yaml",
				strings.Join(sources[name], " and "), name))
		}
	}
	b.result.Bundles = slices.DeleteFunc(b.result.Bundles, func(built Built) bool { return len(sources[built.Bundle.Name]) > 1 })
}
