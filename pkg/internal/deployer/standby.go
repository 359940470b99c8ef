package deployer

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/deployer/connection"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/staging"
	"github.com/drover-io/drover/pkg/internal/release"
)

// standBy looks after a deployment whose release must not change now. It still adopts what
// an earlier Cluster deployed for it, keeps its copies current, and judges what runs.
func (p *pass) standBy() error {
	if p.bd.Spec.DeploymentID == "" && !p.bd.Spec.Paused {
		return p.observe()
	}
	copiesErr := errors.Join(p.rejoinCopies(), p.tendCopies())
	p.reportCopies(copiesErr)
	if err := p.observeDeclared(); err != nil {
		return err
	}
	return copiesErr
}

// copiesFailed starts the last part of the condition Deployed: the failures to write copies.
// They are all that standBy tries again, and the status is all that outlasts a restart.
const copiesFailed = "delivering copies: "

func copiesFailure(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s%w", copiesFailed, err)
}

// reportCopies replaces what the condition Deployed says of copies. Any other failure still stands.
func (p *pass) reportCopies(err error) {
	last := status.Find(p.status.Conditions, fleet.ConditionDeployed)
	if err == nil && (last == nil || !strings.Contains(last.Message, copiesFailed)) {
		return
	}
	var standing error
	if failing := status.Failing(p.bd, fleet.ConditionDeployed); failing != nil && failing.Reason == fleet.ReasonError {
		if other, _, _ := strings.Cut(failing.Message, copiesFailed); other != "" {
			standing = errors.New(strings.TrimSuffix(other, "\n"))
		}
	}
	p.setCondition(fleet.ConditionDeployed, errors.Join(standing, copiesFailure(err)))
}

// observeDeclared is observe, which also finds the release of a deployment that was restored without its status.
func (p *pass) observeDeclared() error {
	if _, deployed := deployedRef(p.bd); deployed {
		return p.observe()
	}
	found, err := p.Connection.Releases.Releases(p.ctx, release.Secrets)
	owner := p.ownerOf(p.bd).Marks().Owner
	if !slices.ContainsFunc(found, func(r release.Found) bool { return r.Ref == p.desired.Ref && r.Marks.Owner == owner }) {
		return err
	}
	return p.observeAt(p.desired.Ref)
}

// rejoinCopies claims the listed copies that have been delivered already, under whichever identity.
func (p *pass) rejoinCopies() error {
	namespace := p.desired.Namespace
	claimed := p.copies.claimsOf(p.bd.Name)[namespace]
	unclaimed := slices.DeleteFunc(idsOf(p.bd.Spec.Options.DownstreamResources), func(id copyID) bool { return slices.Contains(claimed, id) })
	if len(unclaimed) == 0 {
		return nil
	}
	var ids []copyID
	sets := p.copies.delivered.Sets
	for _, set := range sets.Sets(connection.PurposeDelivered) {
		if set.Scope != connection.IdentityOf(set)+"/"+namespace {
			continue
		}
		members, err := sets.Members(p.ctx, set)
		if err != nil {
			return err
		}
		for _, id := range unclaimed {
			live := members[applyset.Key{Kind: id.kind, Namespace: namespace, Name: id.name}]
			if live != nil && live.GetAnnotations()[staging.AnnotationSource] == bundleOf(p.bd).Namespace+"/"+id.name {
				ids = append(ids, id)
			}
		}
	}
	if len(ids) == 0 {
		return nil
	}
	if err := p.chooseAccount(); err != nil {
		return err
	}
	for _, id := range ids {
		if err := p.mayWrite(id); err != nil {
			return err
		}
	}
	p.copies.enlist(p.bd, ids)
	return nil
}

// tendCopies syncs what the deployment claims, and returns what keeps that from being current.
func (p *pass) tendCopies() error {
	var errs []error
	claims := p.copies.claimsOf(p.bd.Name)
	for _, namespace := range slices.Sorted(maps.Keys(claims)) {
		outcomes, _, err := p.copies.sync(p.ctx, namespace, change{by: p.bd.Name})
		errs = append(errs, err)
		for _, id := range claims[namespace] {
			// A namespace that is gone has taken the release along, which says more.
			if !apierrors.IsNotFound(outcomes[id].err) {
				errs = append(errs, p.failureOf(namespace, id, outcomes[id]))
			}
		}
	}
	return errors.Join(errs...)
}
