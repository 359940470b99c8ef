package clients

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired"
)

// Unstaged holds why sources could not be written to cluster namespaces. A deployer
// cannot tell that a staged copy is stale. A start stages everything, and so finds them again.
type Unstaged struct {
	m *Management

	mu      sync.Mutex
	changed func(*fleet.BundleDeployment)
	// failures are by cluster namespace and source.
	failures map[string]map[desired.CopySource]string
}

// OnChange sets the function that is called with each deployment whose failures have changed.
func (u *Unstaged) OnChange(changed func(*fleet.BundleDeployment)) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.changed = changed
}

// Set replaces the failures of a cluster namespace, and reports the deployments that a change concerns.
func (u *Unstaged) Set(clusterNamespace string, failures map[desired.CopySource]string) {
	u.mu.Lock()
	before, changed := u.failures[clusterNamespace], u.changed
	if u.failures[clusterNamespace] = failures; len(failures) == 0 {
		delete(u.failures, clusterNamespace)
	}
	u.mu.Unlock()
	if changed == nil || maps.Equal(before, failures) {
		return
	}
	for _, bd := range u.m.Deployments.In(clusterNamespace) {
		if len(problemsOf(bd, before))+len(problemsOf(bd, failures)) > 0 {
			changed(bd)
		}
	}
}

// Of returns the failures of the sources that a deployment lists or holds, or nil.
func (u *Unstaged) Of(bd *fleet.BundleDeployment) error {
	u.mu.Lock()
	failures := u.failures[bd.Namespace]
	u.mu.Unlock()
	if problems := problemsOf(bd, failures); len(problems) > 0 {
		return errors.New("downstreamResources: " + strings.Join(problems, "; "))
	}
	return nil
}

func problemsOf(bd *fleet.BundleDeployment, failures map[desired.CopySource]string) (problems []string) {
	for source, failure := range failures {
		if slices.ContainsFunc(desired.CopyUses(bd), func(use desired.CopyUse) bool { return use.Source == source }) {
			problems = append(problems, fmt.Sprintf(
				"%s %s cannot be staged on the management cluster, which is retried: %s", source.Kind, source, failure))
		}
	}
	slices.Sort(problems)
	return problems
}
