package lint

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/inspect/input"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
	"github.com/drover-io/drover/pkg/internal/source/keycheck"
)

// Dangling returns a Fault for each entry of a Bundle's dependsOn that none of the others meets.
// A namespace that is empty, as in a file that names none, is taken for any.
func Dangling(b *fleet.Bundle, others []*fleet.Bundle, where string) (faults []Fault) {
	for i, ref := range b.Spec.DependsOn {
		selector, err := metav1.LabelSelectorAsSelector(cmp.Or(ref.Selector, &metav1.LabelSelector{}))
		if err != nil || ref.Name == "" && ref.Selector == nil || impossible(ref.Selector) != "" {
			// Object reports these.
			continue
		}
		var names []string
		met := slices.ContainsFunc(others, func(other *fleet.Bundle) bool {
			beside := b.Namespace == other.Namespace || b.Namespace == "" || other.Namespace == ""
			if beside && other.Name == b.Name {
				return false
			}
			if beside {
				names = append(names, other.Name)
			}
			set := labels.Set(desired.Outline(other, &fleet.Cluster{}).Labels)
			return selector.Matches(set) && (ref.Name == "" || beside && ref.Name == other.Name)
		})
		if met {
			continue
		}
		path := fmt.Sprintf("dependsOn[%d]", i)
		text := fmt.Sprintf("%s selects no Bundle %s, so it would wait for ever", path, where)
		switch near := keycheck.Closest(ref.Name, names); {
		case ref.Name == b.Name:
			text = path + " names this Bundle itself, so it would wait for ever"
		case ref.Name == "" || slices.Contains(names, ref.Name):
		case near != "":
			text = fmt.Sprintf("%s names %q, and there is no such Bundle %s; did you mean %q?",
				path, ref.Name, where, near)
		default:
			text = fmt.Sprintf("%s names %q, and there is no such Bundle %s, so it would wait for ever",
				path, ref.Name, where)
		}
		faults = append(faults, Fault{Path: path, Message: text})
	}
	return faults
}

// Stored returns the Bundles that a cluster has for an object of that namespace, and false without a cluster.
type Stored func(namespace string) ([]*fleet.Bundle, bool)

// dependencies reports the entries of dependsOn that nothing meets. It calls stored only if the files do not.
func dependencies(set *input.Set, stored Stored) (findings []input.Finding) {
	declared := map[*input.Document]*fleet.Bundle{}
	var bundles []*fleet.Bundle
	var repos []string
	for i := range set.Documents {
		d := &set.Documents[i]
		if repo, isRepo := d.Object.(*fleet.GitRepo); isRepo {
			repos = append(repos, repo.Name)
		} else if b := bundleOf(d, slices.Contains(set.FleetFiles, d.File)); b != nil {
			declared[d], bundles = b, append(bundles, b)
		}
	}
	folders := bundleFolders(set.FleetFiles)
	for d, b := range declared {
		known := slices.Clone(bundles)
		for _, ref := range b.Spec.DependsOn {
			// A folder's Bundle is named after its GitRepo too, which the files need not say.
			ofFolder := func(folder string) bool { return strings.HasSuffix("-"+ref.Name, "-"+folder) }
			ofRepo := func(repo string) bool { return len(folders) == 0 && strings.HasPrefix(ref.Name+"-", repo+"-") }
			if slices.ContainsFunc(folders, ofFolder) || slices.ContainsFunc(repos, ofRepo) {
				known = append(known, &fleet.Bundle{ObjectMeta: metav1.ObjectMeta{Name: ref.Name}})
			}
		}
		faults := Dangling(b, known, "among these files (no cluster could be asked)")
		if len(faults) > 0 && stored != nil {
			if more, asked := stored(b.Namespace); asked {
				faults = Dangling(b, append(known, more...), "among these files or on the cluster")
			}
		}
		for i := 0; i < len(faults) && d.Object != nil; i++ {
			faults[i].Path, faults[i].Message = "spec."+faults[i].Path, "spec."+faults[i].Message
		}
		findings = append(findings, locate(d, faults)...)
	}
	return findings
}

// bundleOf returns the Bundle that a document declares, as far as dependsOn sees it, or nil.
func bundleOf(d *input.Document, isFleetFile bool) *fleet.Bundle {
	switch o := d.Object.(type) {
	case *fleet.HelmOp:
		return target.BundleOf(o)
	case *fleet.Bundle:
		return o
	}
	var file bundledir.FleetFile
	if _, err := bundledir.Decode(d.File, d.JSON, &file); err != nil || !isFleetFile && d.Kind != "" {
		return nil
	}
	return &fleet.Bundle{
		ObjectMeta: metav1.ObjectMeta{Name: cmp.Or(file.Name, d.File), Labels: file.Labels},
		Spec:       fleet.BundleSpec{DependsOn: file.DependsOn},
	}
}

// bundleFolders returns how the names of the Bundles end that come of the files' folders, and of those beside them.
func bundleFolders(fleetFiles []string) (endings []string) {
	here, _ := os.Getwd()
	for _, file := range fleetFiles {
		folder, _ := filepath.Abs(filepath.Dir(file))
		if endings = append(endings, naming.ReleaseName(filepath.Base(folder))); folder == here {
			// The checkout's own neighbours are no part of it.
			continue
		}
		// A folder that cannot be listed has no Bundles to offer.
		entries, _ := os.ReadDir(filepath.Dir(folder))
		for _, entry := range entries {
			if entry.IsDir() {
				endings = append(endings, naming.ReleaseName(entry.Name()))
			}
		}
	}
	return endings
}
