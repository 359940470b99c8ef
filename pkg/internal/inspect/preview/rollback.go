package preview

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/controllers/historyset"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
)

// followRollback makes b what the server deploys while a rollback holds for it.
func (b *Bundle) followRollback() error {
	stored, _ := live.Get[fleet.Bundle](b.p.Base, b.Namespace, b.Name)
	if stored == nil || stored.RollbackRequest() == "" {
		return nil
	}
	requested, byOwner := *b.Bundle, b.Annotations[fleet.AnnotationOwnerRollback] != ""
	if !byOwner {
		// A build of a Bundle lacks the annotation, which stays for as long as the build changes nothing.
		b.EndsRollback = stored.Annotations[fleet.AnnotationOwnerRollback] != "" || !b.sameAs(stored)
		if b.EndsRollback {
			return nil
		}
		requested.Annotations = stored.Annotations
	}
	store := historyset.Store{
		Namespace: b.Namespace, Secret: b.p.Base.Reader().Secret,
		Content: func(name string) (*fleet.Content, error) { return live.Get[fleet.Content](b.p.Base, "", name) },
	}
	b.RolledBack = true
	switch deployed, inputs, err := store.Deployed(&requested, b.inputs); {
	case err == nil:
		b.Bundle, b.inputs = deployed, inputs
	case !live.IsUnread(err):
		return historyset.Refusal(fleet.AnnotationRollback, err)
	case !byOwner:
		b.Unread = fmt.Errorf("the entry that it is rolled back to could not be read: %w", err)
	}
	return nil
}

// sameAs reports whether the history would take b for the stored Bundle.
func (b *Bundle) sameAs(stored *fleet.Bundle) bool {
	inputs, err := desired.ReadBundle(b.p.Base.Reader(), stored, nil)
	if err != nil {
		// Without its values, only the Bundle itself can be compared.
		return b.Generation == stored.Generation && equality.Semantic.DeepEqual(b.Spec.Resources, stored.Spec.Resources)
	}
	normalized := func(bundle *fleet.Bundle, in *desired.BundleInputs) fleet.BundleSpec {
		spec := historyset.SnapshotOf(bundle, in).Spec
		if files, err := bundledir.Open(spec.Resources, nil); err == nil {
			spec.Resources = files.Resources()
		}
		spec.ValuesHash = ""
		return spec
	}
	return equality.Semantic.DeepEqual(normalized(b.Bundle, b.inputs), normalized(stored, inputs))
}

// rolledBackHelmOp returns the stored Bundle if op leaves the rollback in force that the server has written into it.
func (p *Previewer) rolledBackHelmOp(op *fleet.HelmOp, stored *fleet.Bundle) *fleet.Bundle {
	before, _ := live.Get[fleet.HelmOp](p.Base, op.Namespace, op.Name)
	if before == nil || stored == nil || stored.RollbackRequest() == "" ||
		op.Annotations[fleet.AnnotationRollback] != stored.RollbackRequest() {
		return nil
	}
	spec := op.Spec
	if spec.Paused = before.Spec.Paused; !equality.Semantic.DeepEqual(spec, before.Spec) {
		return nil
	}
	stored = stored.DeepCopy()
	stored.Spec.Paused = op.Spec.Paused
	return stored
}

// rolledBackGitRepo returns the stored Bundles if neither repo nor the commit ends the rollback that is in force.
func (p *Previewer) rolledBackGitRepo(repo *fleet.GitRepo, commit string) (*Build, error) {
	before, _ := live.Get[fleet.GitRepo](p.Base, repo.Namespace, repo.Name)
	if before == nil || before.Status.Rollback == nil || len(before.Status.History) == 0 ||
		repo.Annotations[fleet.AnnotationRollback] != before.Status.ObservedRollback {
		return nil, nil
	}
	spec, latest := repo.Spec, before.Status.History[len(before.Status.History)-1]
	spec.Paused = before.Spec.Paused
	if !equality.Semantic.DeepEqual(spec, before.Spec) || !strings.HasPrefix(latest.Commit, commit) {
		return nil, nil
	}
	bundles, err := p.Base.Bundles(before)
	return &Build{Namespace: repo.Namespace, Name: repo.Name, Bundles: bundles, Whole: true}, err
}
