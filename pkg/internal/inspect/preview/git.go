package preview

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/source"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
	"github.com/drover-io/drover/pkg/internal/source/gitaccess"
	"github.com/drover-io/drover/pkg/internal/source/gitsource"
)

const (
	systemNamespace = "cattle-fleet-system"
	// folderNamespace is where "drover apply" writes unless it is told otherwise.
	folderNamespace = "fleet-local"
)

// Build is the Bundles of one GitRepo, or of one run of "drover apply".
type Build struct {
	Namespace, Name string
	Bundles         []*fleet.Bundle
	// Whole says that the Bundles of this name that are not here would be removed.
	Whole    bool
	Warnings []string
}

func (p *Previewer) gitInputs(repo *fleet.GitRepo) gitaccess.Inputs {
	in := gitaccess.Inputs{Repo: repo, CA: p.rancherCA(), Secret: func(name string) *corev1.Secret {
		secret, _ := live.Get[corev1.Secret](p.View, repo.Namespace, name)
		return secret
	}}
	in.KnownHosts = gitaccess.JoinKnownHosts(func(name string) *corev1.ConfigMap {
		hosts, _ := live.Get[corev1.ConfigMap](p.View, systemNamespace, name)
		return hosts
	})
	return in
}

func (p *Previewer) buildOptions(repo *fleet.GitRepo) (*fleet.GitRepo, bundledir.Options, error) {
	rules, err := p.rules(repo.Namespace)
	if err == nil {
		repo, err = rules.GitRepo(repo)
	}
	if err != nil {
		return nil, bundledir.Options{}, err
	}
	options := bundledir.ForGitRepo(repo)
	options.Downloads, err = p.gitInputs(repo).Charts()
	options.Downloads.Charts, options.Downloads.Repos, options.Downloads.Policy = p.charts, p.repos, rules
	return repo, options, err
}

// Head asks a GitRepo's server which commit it would deploy.
func (p *Previewer) Head(repo *fleet.GitRepo) (url gitsource.URL, access gitsource.Access, commit string, err error) {
	in := p.gitInputs(repo)
	if url, err = gitsource.ParseURL(repo.Spec.Repo); err != nil {
		return url, access, "", fmt.Errorf("repo: %w", err)
	}
	if access, err = in.Git(); err != nil {
		return url, access, "", err
	}
	rules, err := p.rules(repo.Namespace)
	if err == nil {
		err = rules.Git("repo", repo.Spec.Repo)
	}
	if err != nil {
		return url, access, "", err
	}
	access.Addresses = source.GitRule(rules, url.String())
	head, err := p.repos.Resolve(p.View.Context(), url, in.Ref(), access, time.Time{})
	return url, access, head.Commit, err
}

// GitRepo fetches a GitRepo's repository and builds its Bundles.
func (p *Previewer) GitRepo(repo *fleet.GitRepo) (*Build, error) {
	repo, options, err := p.buildOptions(repo)
	if err != nil {
		return nil, err
	}
	url, access, commit, err := p.Head(repo)
	if err != nil {
		return nil, err
	}
	_, result, err := bundledir.BuildCommit(p.View.Context(), url, commit, access, options)
	if err != nil {
		return nil, err
	}
	return p.built(options, result, true)
}

func (p *Previewer) built(options bundledir.Options, result bundledir.Result, whole bool) (*Build, error) {
	build := &Build{Namespace: options.Namespace, Name: options.Name, Whole: whole}
	for _, b := range result.Bundles {
		if err := b.CheckSkipped(p.storedFiles(b.Bundle)); err != nil {
			result.Errors = append(result.Errors, fmt.Errorf("%s: %w", b.Source, err))
			continue
		}
		build.Bundles = append(build.Bundles, b.Bundle)
	}
	for _, warning := range result.Warnings {
		build.Warnings = append(build.Warnings, warning.String())
	}
	return build, result.Err()
}

// storedFiles returns the files of the Bundle that a built one would replace, as far as the user may read them.
func (p *Previewer) storedFiles(built *fleet.Bundle) []fleet.BundleResource {
	stored, _ := live.Get[fleet.Bundle](p.Base, built.Namespace, built.Name)
	if stored == nil {
		return nil
	}
	resources := stored.Spec.Resources
	if !slices.ContainsFunc(resources, bundledir.IsPlaceholder) {
		return resources
	}
	if secret, _ := live.Get[corev1.Secret](p.Base, stored.Namespace, stored.Name); secret != nil {
		if whole, err := bundledir.WithSecretFiles(resources, secret.Data[fleet.KeySecretFiles]); err == nil {
			return whole
		}
	}
	return slices.DeleteFunc(slices.Clone(resources), bundledir.IsPlaceholder)
}

// Folders says how to build local directories.
type Folders struct {
	Paths []string
	// Namespace and Name are those of the GitRepo, or those given to "drover apply".
	// Where they are empty, they are taken from the Bundles that the paths already have.
	Namespace, Name string
	// AnyCluster stands in for a GitRepo's targets where there is no GitRepo.
	AnyCluster bool
	// Cluster names a Cluster, whose namespace serves where nothing else gives one.
	Cluster string
}

// Folders builds local directories as their GitRepo would, if there is one, and
// otherwise as "drover apply" would.
func (p *Previewer) Folders(f Folders) (*Build, error) {
	for _, name := range f.Paths {
		if matches, _ := filepath.Glob(name); len(matches) == 0 {
			if _, err := os.Stat(name); err != nil {
				return nil, fmt.Errorf("%s does not exist: check the path", name)
			}
		}
	}
	options := bundledir.Options{Name: f.Name, Namespace: f.Namespace, Paths: f.Paths, Downloads: bundledir.Downloads{Charts: p.charts, Repos: p.repos}}
	guessed, err := p.identify(&options, f.Cluster)
	if err != nil {
		return nil, err
	}
	repo, err := live.Get[fleet.GitRepo](p.View, options.Namespace, options.Name)
	if err != nil {
		return nil, err
	}
	// With a name, it is that run of "drover apply". Without, PATH may be a part of what was applied.
	root := len(f.Paths) == 1 && filepath.Clean(f.Paths[0]) == "."
	whole := f.Name != "" || root && !guessed
	if repo != nil {
		if _, options, err = p.buildOptions(repo); err != nil {
			return nil, err
		}
		// Raw manifests become a chart whose version holds the commit, which is not known yet.
		options.Commit, options.FirstFormatCommit = repo.Status.Commit, ""
		if whole = root; !whole {
			options.Paths, options.Bundles = f.Paths, nil
		}
	} else if f.AnyCluster {
		all := fleet.Selection{Name: "all", ClusterMatcher: fleet.ClusterMatcher{ClusterSelector: &metav1.LabelSelector{}}}
		options.Targets, options.TargetRestrictions = []fleet.BundleTarget{{Name: all.Name, ClusterMatcher: all.ClusterMatcher}}, []fleet.Selection{all}
	}
	build, err := p.built(options, bundledir.BuildLocal(p.View.Context(), options), whole)
	if guessed && !f.AnyCluster {
		build.Warnings = append(build.Warnings, fmt.Sprintf(
			"no Bundle on the cluster comes from these paths, so they are planned as \"drover apply -n %s %s\" would write them; run from the repository's root, or name the GitRepo with --name",
			options.Namespace, options.Name))
	}
	return build, err
}

// identify fills in name and namespace. It reports whether it had to make a name up.
func (p *Previewer) identify(options *bundledir.Options, cluster string) (guessed bool, err error) {
	type owner struct{ namespace, name string }
	var owners []owner
	if options.Name == "" || options.Namespace == "" {
		bundles, err := live.List[fleet.Bundle](p.View, options.Namespace)
		if err != nil {
			return false, err
		}
		dirs, named := bundleDirs(options.Paths)
		for _, b := range bundles {
			o := owner{b.Namespace, b.Labels[fleet.LabelRepo]}
			ours := o.name == options.Name || options.Name == "" && (slices.Contains(named, b.Name) ||
				slices.ContainsFunc(dirs, func(dir string) bool { return naming.ReleaseName(path.Join(o.name, dir)) == b.Name }))
			if o.name != "" && ours && !slices.Contains(owners, o) {
				owners = append(owners, o)
			}
		}
	}
	switch len(owners) {
	case 0:
		guessed = options.Name == ""
		if options.Namespace == "" && cluster != "" {
			clusters, _ := live.List[fleet.Cluster](p.View, "")
			if found, err := live.Cluster(clusters, cluster); err == nil {
				options.Namespace = found.Namespace
			}
		}
		here, _ := os.Getwd()
		options.Namespace, options.Name = cmp.Or(options.Namespace, folderNamespace), cmp.Or(options.Name, naming.ReleaseName(filepath.Base(here)))
	case 1:
		options.Namespace, options.Name = owners[0].namespace, owners[0].name
	default:
		return false, fmt.Errorf("these paths are deployed as both %s/%s and %s/%s: choose one with -n and --name",
			owners[0].namespace, owners[0].name, owners[1].namespace, owners[1].name)
	}
	return guessed, nil
}

// bundleDirs returns the directories that can be Bundles, and the names that
// their fleet.yaml files give.
func bundleDirs(paths []string) (dirs, named []string) {
	here, _ := os.Getwd()
	add := func(dir string) {
		if relative, err := filepath.Rel(here, dir); err == nil && filepath.IsLocal(relative) {
			dir = relative
		}
		dirs = append(dirs, filepath.ToSlash(dir))
	}
	for _, pattern := range paths {
		roots, _ := filepath.Glob(pattern)
		for _, root := range roots {
			add(root)
			// What cannot be read is reported by the build.
			_ = filepath.WalkDir(root, func(name string, entry os.DirEntry, err error) error {
				if err == nil && (entry.Name() == "fleet.yaml" || entry.Name() == "fleet.yml") {
					add(filepath.Dir(name))
					var file bundledir.FleetFile
					data, _ := os.ReadFile(name)
					_, _ = bundledir.Decode(name, data, &file)
					named = append(named, file.Name)
				}
				return nil
			})
		}
	}
	return dirs, named
}

// Allows says why the server would refuse a GitRepo before it fetches, or is nil.
func (p *Previewer) Allows(repo *fleet.GitRepo) error {
	_, _, err := p.buildOptions(repo)
	return err
}
