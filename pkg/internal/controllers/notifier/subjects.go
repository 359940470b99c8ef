package notifier

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired/notification"
	"github.com/drover-io/drover/pkg/internal/desired/status"
)

// returnGrace is how long the deployments of a cluster that is back get to retry what failed while it was away.
const returnGrace = 30 * time.Second

// subjectCache spares a reconcile the deployments of the releases that have not changed since the last.
type subjectCache struct {
	covered map[string]bool
	// returned holds since when the Clusters that were covered have been reachable, for returnGrace.
	returned map[string]time.Time
	subjects map[types.UID]cachedSubject
}

type cachedSubject struct {
	*notification.Subject
	// version is made of the resource versions of the object and its Bundles.
	version string
}

// subjectsOf returns the objects of a namespace in a fixed order, and the kinds that cannot be listed.
func (r *reconciler) subjectsOf(
	namespace string, filter notification.Filter, cache *subjectCache,
) (subjects []*notification.Subject, unlisted []string) {
	all := notification.Fleet{
		Deployments: func(b *fleet.Bundle) []*fleet.BundleDeployment { return r.DeploymentsOf(b.Namespace, b.Name) },
		Cluster:     r.Clusters.Cached, Covered: map[string]bool{}, Returned: map[string]time.Time{},
	}
	for _, c := range r.Clusters.In(namespace) {
		subjects = append(subjects, notification.OfCluster(c))
		if c.Unreachable() != "" && filter.Wants(drover.EventClusterUnreachable) && filter.Selects("Cluster", c) {
			all.Covered[namespace+"/"+c.Name] = true
		}
	}
	for id, since := range cache.returned {
		if time.Since(since) < returnGrace {
			all.Returned[id] = since
		}
	}
	for id := range cache.covered {
		if !all.Covered[id] {
			all.Returned[id] = time.Now()
		}
	}
	last := cache.subjects
	if !maps.Equal(cache.covered, all.Covered) || !maps.Equal(cache.returned, all.Returned) {
		last = nil
	}
	*cache = subjectCache{covered: all.Covered, returned: all.Returned, subjects: map[types.UID]cachedSubject{}}
	add := func(object metav1.Object, bundles []*fleet.Bundle, describe func() *notification.Subject) {
		versions := []string{object.GetResourceVersion()}
		for _, b := range bundles {
			versions = append(versions, b.ResourceVersion)
		}
		slices.Sort(versions)
		entry, version := last[object.GetUID()], strings.Join(versions, " ")
		if entry.version != version {
			entry = cachedSubject{describe(), version}
		}
		cache.subjects[object.GetUID()], subjects = entry, append(subjects, entry.Subject)
	}
	for _, op := range r.HelmOps.In(namespace) {
		bundles := r.BundlesOf(fleet.LabelHelmOp, namespace, op.Name)
		add(op, bundles, func() *notification.Subject { return all.OfHelmOp(op, bundles) })
	}
	for _, repo := range r.GitRepos.In(namespace) {
		bundles := r.BundlesOf(fleet.LabelRepo, namespace, repo.Name)
		add(repo, bundles, func() *notification.Subject { return all.OfGitRepo(repo, bundles) })
	}
	for _, b := range r.Bundles.In(namespace) {
		if b.Labels[fleet.LabelHelmOp] == "" && r.GitRepos.Cached(namespace, b.Labels[fleet.LabelRepo]) == nil &&
			!status.IsFleetAgent(b.Name, b.Labels) {
			add(b, nil, func() *notification.Subject { return all.OfBundle(b) })
		}
	}

	if !r.rotations.Served() {
		unlisted = append(unlisted, "Rotation")
	}
	if !r.charts.Served() {
		unlisted = append(unlisted, "HelmChart")
	}
	for _, rotation := range r.rotations.In(namespace) {
		subjects = append(subjects, notification.OfRotation(rotation))
	}
	for _, chart := range r.charts.In(namespace) {
		subjects = append(subjects, notification.OfHelmChart(chart))
	}
	slices.SortFunc(subjects, func(a, b *notification.Subject) int { return strings.Compare(a.Key(), b.Key()) })
	return subjects, unlisted
}

// testMessage has, for a Git host, the commit of the first GitRepo that the Notifier selects.
func (r *reconciler) testMessage(n *drover.Notifier, filter notification.Filter, request string) notification.Message {
	m := notification.Message{
		ID: naming.Hash(string(n.UID), request), Event: drover.EventTest,
		Kind: "Notifier", Namespace: n.Namespace, Name: n.Name,
		Message:  fmt.Sprintf("Notifier %s/%s sends this test message", n.Namespace, n.Name),
		Clusters: []string{}, Time: time.Now().UTC().Truncate(time.Second),
	}
	repos := slices.DeleteFunc(r.GitRepos.In(n.Namespace), func(repo *fleet.GitRepo) bool {
		return !n.Spec.Type.SetsCommitStatus() || repo.Status.Commit == "" || !filter.Selects("GitRepo", repo)
	})
	if len(repos) > 0 {
		first := slices.MinFunc(repos, func(a, b *fleet.GitRepo) int { return strings.Compare(a.Name, b.Name) })
		m.Commit, m.Repository = first.Status.Commit, notification.RepositoryPath(first.Spec.Repo)
	}
	return m
}
