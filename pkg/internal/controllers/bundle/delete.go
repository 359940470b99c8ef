package bundle

import (
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
)

// tearDown empties the set of a Bundle that is being deleted, then lets it go.
func (p *pass) tearDown() error {
	if err := p.findSites(); err != nil {
		return err
	}
	if orphaning, err := p.orphanDeployments(); orphaning || err != nil {
		return err
	}
	for _, s := range p.sites {
		switch {
		case s.deleting():
		case s.identity == "" && !s.departed():
			s.waiting = "waiting for the Cluster to be set up"
		default:
			s.fate = removalStep(s)
		}
	}
	if err := p.apply(); err != nil || slices.ContainsFunc(p.sites, func(s *site) bool { return s.bd != nil || s.fate != remove }) {
		return errors.Join(err, p.reportTearDown())
	}
	if err := p.deleteValues(); err != nil {
		return err
	}
	_, err := p.Bundles.SetFinalizers(p.bundle, "", fleet.Finalizer, fleet.FleetFinalizerBundle)
	return err
}

// deleteValues deletes the Bundle's values Secret, unless a GitRepo is there to look after it.
func (p *pass) deleteValues() error {
	secret := p.Secrets.Cached(p.key.Namespace, p.key.Name)
	repo := p.GitRepos.Cached(p.key.Namespace, p.bundle.Labels[fleet.LabelRepo])
	if secret == nil || secret.Type != fleet.SecretTypeBundleValues || p.bundle.Spec.ValuesHash == "" {
		return nil
	}
	// One that Fleet wrote is in no set, so the GitRepo does not know of it.
	if _, inSet := applyset.SetOf(secret); inSet && repo != nil && repo.DeletionTimestamp == nil {
		return nil
	}
	return ignoreGone(p.Secrets.Delete(secret.Namespace, secret.Name, exactly(secret)))
}

// collectOrphans empties the set of a Bundle that no longer exists, as when its finalizer was forced off.
func (p *pass) collectOrphans() error {
	if err := p.findSites(); err != nil {
		return err
	}
	p.sites = slices.DeleteFunc(p.sites, func(s *site) bool { return len(s.members) == 0 })
	for _, s := range p.sites {
		// With another identity it was restored from a backup, and its Bundle may be yet to come.
		if s.identity != "" && !s.restored() && !s.deleting() && !p.awaited(s) && (s.bd == nil || !isOrphaned(s.bd)) {
			s.fate = remove
		}
	}
	if !slices.ContainsFunc(p.sites, func(s *site) bool { return s.fate == remove }) {
		p.forget(p.key)
		return nil
	}
	if _, err := p.Bundles.Get(p.key.Namespace, p.key.Name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		return err
	}
	return p.apply()
}

// awaited reports whether a HelmOp is about to write the missing Bundle again.
func (p *pass) awaited(s *site) bool {
	op := p.HelmOps.Cached(p.key.Namespace, p.key.Name)
	return op != nil && op.DeletionTimestamp == nil && s.bd != nil && s.bd.Labels[fleet.LabelHelmOp] == op.Name
}

// owner returns the Bundle's HelmOp or GitRepo, or nil.
func (p *pass) owner() applyset.Object {
	labels := p.bundle.Labels
	if op := p.HelmOps.Cached(p.key.Namespace, labels[fleet.LabelHelmOp]); op != nil && op.Name == p.key.Name {
		return op
	}
	if repo := p.GitRepos.Cached(p.key.Namespace, labels[fleet.LabelRepo]); repo != nil {
		return repo
	}
	return nil
}

// writtenAs names the object that the user wrote, as kubectl takes it.
func (p *pass) writtenAs() (resource, name string) {
	switch owner := p.owner().(type) {
	case *fleet.HelmOp:
		return "helmop", owner.Name
	case *fleet.GitRepo:
		return "gitrepo", owner.Name
	}
	// Other projects have a kind Bundle too.
	return "bundles.fleet.cattle.io", p.key.Name
}

// deleteIfAbandoned deletes a Bundle whose owner went without doing so. One that
// has never seen its owner stays: "drover apply" wrote it, or it was restored first.
func (p *pass) deleteIfAbandoned() (bool, error) {
	if p.owner() != nil {
		p.memory.sawOwner = true
		return false, nil
	}
	if isOrphaned(p.bundle) || !p.memory.sawOwner && p.bundle.Status.BoundUID != p.bundle.UID {
		return false, nil
	}
	var err error
	if name := p.bundle.Labels[fleet.LabelHelmOp]; name == p.key.Name {
		_, err = p.HelmOps.Get(p.key.Namespace, name, metav1.GetOptions{})
	} else if name := p.bundle.Labels[fleet.LabelRepo]; name != "" {
		_, err = p.GitRepos.Get(p.key.Namespace, name, metav1.GetOptions{})
	}
	if !apierrors.IsNotFound(err) {
		return false, err
	}
	p.Log.WithField("bundle", p.key.String()).Info("Deleting a Bundle whose owner no longer exists")
	// With the resource version, a mark that it is orphaned cannot come in between.
	options := exactly(p.bundle)
	options.Preconditions.ResourceVersion = &p.bundle.ResourceVersion
	return true, ignoreGone(p.Bundles.Delete(p.key.Namespace, p.key.Name, options))
}

func (p *pass) reportTearDown() error {
	var deployments []status.Deployment
	for _, s := range p.sites {
		if s.bd != nil || s.fate != remove || s.failure != nil {
			deployments = append(deployments, p.describeRemoval(s))
		}
	}
	p.noteRemovals()
	return p.writeStatus(p.bundle.Status, deployments)
}

func exactly(obj metav1.Object) *metav1.DeleteOptions {
	return metav1.NewPreconditionDeleteOptions(string(obj.GetUID()))
}

// ignoreGone takes a failed UID precondition for what it is: the object is gone, and another has its name.
func ignoreGone(err error) error {
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}
