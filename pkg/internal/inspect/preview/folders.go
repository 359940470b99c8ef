package preview

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
	"github.com/drover-io/drover/pkg/internal/source/sops"
)

// folderNamespace is where "drover apply" writes unless it is told otherwise.
const folderNamespace = "fleet-local"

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
	options := bundledir.Options{Name: f.Name, Namespace: f.Namespace, Paths: f.Paths, Keys: sops.KeysFromEnvironment()}
	options.Downloads = bundledir.Downloads{Charts: p.charts, Repos: p.repos}
	guessed, err := identify(p.View, &options, f.Cluster)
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
	var in desired.GitRepoInputs
	if repo != nil {
		if in, options, err = p.readGitRepo(repo); err != nil {
			return nil, err
		}
		// Raw manifests become a chart whose version holds the commit, which is not known yet.
		options.Commit, options.FirstFormatCommit = repo.Status.Commit, ""
		if whole = root; !whole {
			options.Paths, options.Bundles = f.Paths, nil
		}
	} else if f.AnyCluster {
		all := fleet.Selection{Name: "all", ClusterMatcher: fleet.ClusterMatcher{ClusterSelector: &metav1.LabelSelector{}}}
		options.Targets = []fleet.BundleTarget{{Name: all.Name, ClusterMatcher: all.ClusterMatcher}}
		options.TargetRestrictions = []fleet.Selection{all}
	}
	build, err := p.newBuild(options, bundledir.BuildLocal(p.View.Context(), options), whole)
	if in.ChartLogin.Err != nil {
		build.Warnings = append(build.Warnings,
			fmt.Sprintf("charts are downloaded without a login: %v", in.ChartLogin.Err))
	}
	if guessed && !f.AnyCluster {
		build.Warnings = append(build.Warnings, fmt.Sprintf(
			"no Bundle on the cluster comes from these paths, so they are planned as \"drover apply -n %s %s\" would "+
				"write them; run from the repository's root, or name the GitRepo with --name",
			options.Namespace, options.Name))
	}
	return build, err
}

// identify fills in name and namespace. It reports whether it had to make a name up.
func identify(view *live.View, options *bundledir.Options, cluster string) (guessed bool, err error) {
	type owner struct{ namespace, name string }
	var owners []owner
	if options.Name == "" || options.Namespace == "" {
		bundles, err := live.List[fleet.Bundle](view, options.Namespace)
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
			clusters, _ := live.List[fleet.Cluster](view, "")
			if found, err := live.Cluster(clusters, cluster); err == nil {
				options.Namespace = found.Namespace
			}
		}
		here, _ := os.Getwd()
		options.Namespace = cmp.Or(options.Namespace, folderNamespace)
		options.Name = cmp.Or(options.Name, naming.ReleaseName(filepath.Base(here)))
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
