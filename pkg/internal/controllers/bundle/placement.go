package bundle

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
)

const purpose = "deployments"

// fate is what a pass does in one cluster namespace.
type fate int

const (
	// leave touches nothing.
	leave fate = iota
	// keep updates a deployment, but for the revision that it runs.
	keep
	// release gives a deployment the wanted revision.
	release
	// restore gives it its last Ready revision.
	restore
	// claim takes a deployment that Fleet wrote into the set, unchanged, so that it can be removed.
	claim
	// remove deletes the deployment, and once that is gone its Secrets.
	remove
)

// site is what a Bundle has, and should have, in one cluster namespace.
type site struct {
	namespace string
	// cluster is nil if there is none, and identity is empty unless it may be written to.
	cluster  *fleet.Cluster
	identity string

	// bd is the deployment, in the set if owned, and members are the set's objects here.
	bd      *fleet.BundleDeployment
	owned   bool
	members []applyset.Object

	// want is nil unless the cluster is targeted.
	want *wanted
	fate fate
	// held keeps every revision from the cluster.
	held bool
	// failure is an error that only this cluster has; waiting says what it waits for.
	failure error
	waiting string
}

func (p *pass) set() applyset.Set {
	return applyset.Set{Purpose: purpose, Owner: fleet.GroupVersion.WithKind("Bundle"), Namespace: p.key.Namespace, Name: p.key.Name}
}

// findSites reads what exists.
func (p *pass) findSites() error {
	members, err := p.Sets.Members(p.ctx, p.set())
	if err != nil {
		return err
	}
	byNamespace := map[string]*site{}
	at := func(namespace string) *site {
		if byNamespace[namespace] == nil {
			byNamespace[namespace] = p.newSite(namespace, p.ClusterOf(namespace))
		}
		return byNamespace[namespace]
	}
	for key, obj := range members {
		s := at(key.Namespace)
		s.members = append(s.members, obj)
		if bd, ok := obj.(*fleet.BundleDeployment); ok && (s.bd == nil || bd.Name < s.bd.Name) {
			s.bd, s.owned = bd, true
		}
	}
	for _, bd := range p.DeploymentsOf(p.key.Namespace, p.key.Name) {
		if _, inSet := bd.Labels[applyset.LabelSet]; !inSet && at(bd.Namespace).bd == nil {
			at(bd.Namespace).bd = bd
		}
	}
	p.sortSites()
	return nil
}

func (p *pass) newSite(namespace string, cluster *fleet.Cluster) *site {
	s := &site{namespace: namespace, cluster: cluster}
	if cluster != nil {
		s.identity = cluster.Identity()
	}
	p.sites = append(p.sites, s)
	return s
}

func (p *pass) sortSites() {
	name := func(s *site) string {
		if s.cluster == nil {
			return ""
		}
		return s.cluster.Name
	}
	slices.SortFunc(p.sites, func(a, b *site) int {
		return cmp.Or(strings.Compare(name(a), name(b)), strings.Compare(a.namespace, b.namespace))
	})
	p.memory.size.Store(int64(len(p.sites)))
}

// id names the cluster in status.
func (s *site) id() string {
	switch {
	case s.cluster != nil:
		return s.cluster.Namespace + "/" + s.cluster.Name
	case s.bd != nil:
		return status.ClusterID(s.bd)
	}
	return s.namespace
}

// departed says that the Cluster is gone or going, which takes its namespace along and leaves its workloads.
func (s *site) departed() bool { return s.cluster == nil || s.cluster.DeletionTimestamp != nil }

func (s *site) deleting() bool { return s.bd != nil && s.bd.DeletionTimestamp != nil }

// fromFleet says that Fleet wrote the deployment, and Drover has released nothing to it.
func (s *site) fromFleet() bool {
	return s.bd != nil && s.bd.Annotations[fleet.AnnotationClusterIdentity] == ""
}

// restored says that something here was written for an earlier incarnation of the Cluster.
func (s *site) restored() bool {
	other := func(obj applyset.Object) bool {
		identity := obj.GetAnnotations()[fleet.AnnotationClusterIdentity]
		return identity != "" && identity != s.identity
	}
	if s.bd != nil {
		return other(s.bd)
	}
	return slices.ContainsFunc(s.members, other)
}

// current says that the wanted revision has been released. A detached deployment has its ID, and has yet to be adopted.
func (s *site) current() bool {
	return s.bd != nil && !s.deleting() && !s.fromFleet() && s.want != nil && s.want.err == nil && s.bd.Spec.DeploymentID == s.want.revision.ID
}

func (s *site) secret(name string) *corev1.Secret {
	for _, obj := range s.members {
		if secret, ok := obj.(*corev1.Secret); ok && secret.Name == name {
			return secret
		}
	}
	return nil
}

// deploymentName is the Bundle's name, unless a Bundle of that name in another namespace has it here.
func (p *pass) deploymentName(s *site) string {
	switch {
	case s.bd != nil:
		return s.bd.Name
	case p.Deployments.Cached(s.namespace, p.key.Name) == nil || p.isOurs(p.Deployments.Cached(s.namespace, p.key.Name)):
		return p.key.Name
	}
	return naming.SecondDeployment(p.key.Namespace, p.key.Name)
}

func (p *pass) isOurs(obj applyset.Object) bool {
	key, ok := bundleOf(obj)
	return ok && key == p.key
}

func (p *pass) paused(s *site) bool { return p.bundle.Spec.Paused || s.cluster.Spec.Paused }
