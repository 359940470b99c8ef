package detach

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/controllers/historyset"
	"github.com/drover-io/drover/pkg/internal/controllers/registration"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
)

func isDrovers(finalizer string) bool { return strings.HasPrefix(finalizer, "drover.io/") }

func (p *plan) addFleet(ctx context.Context, c client) error {
	// One error is enough for a cluster that is out of reach.
	err := each(ctx, c, live.KindFor[fleet.Cluster](), "", func(cluster *fleet.Cluster) { p.addCluster(c, cluster) })
	if err != nil {
		return err
	}
	errs := []error{
		each(ctx, c, live.KindFor[fleet.GitRepo](), "", func(repo *fleet.GitRepo) { p.addGitRepo(c, repo) }),
		each(ctx, c, live.KindFor[fleet.Bundle](), "", func(bundle *fleet.Bundle) { p.addBundle(c, bundle) }),
		each(ctx, c, live.KindFor[fleet.HelmOp](), "", func(op *fleet.HelmOp) {
			e := p.dropFinalizers(c.edit(live.KindOf(op), op))
			p.warnOfAnnotations(e, op.Annotations)
			e.withdrawReady(op.Status.Conditions)
			e.addTo(&p.rest)
		}),
		p.addDeployments(ctx, c),
		p.addTokens(ctx, c),
		p.addHistories(ctx, c),
	}
	for _, kind := range []live.Kind{
		live.KindFor[fleet.ClusterRegistration](), live.KindFor[fleet.ClusterRegistrationToken](),
	} {
		errs = append(errs, each(ctx, c, kind, "", func(object *metav1.PartialObjectMetadata) {
			p.dropFinalizers(c.edit(kind, object)).addTo(&p.rest)
		}))
	}
	return errors.Join(errs...)
}

// dropFinalizers drops Drover's finalizers from an object that the user wrote.
func (p *plan) dropFinalizers(e *edit) *edit {
	if e.kind == live.KindFor[fleet.Cluster]() || e.kind == live.KindFor[fleet.HelmOp]() {
		p.offerProbe(e, isDrovers)
	}
	if e.dropFinalizers(isDrovers) && e.object.GetDeletionTimestamp() != nil && e.kind != live.KindFor[fleet.Cluster]() {
		p.warnings = append(p.warnings, fmt.Sprintf(
			"%s was being deleted: it goes now, and what it had yet to uninstall stays", e.ref()))
	}
	return e
}

// withdrawReady clears the conditions in which Drover has called an object Ready, since a server that starts
// later would seem to have said so.
// Those of a failure stay: one of them keeps a rolled back change from being released.
func (e *edit) withdrawReady(conditions []fleet.Condition) {
	// Fleet's conditions have no generation.
	ready := status.Find(conditions, fleet.ConditionReady)
	if ready != nil && ready.Status == corev1.ConditionTrue && ready.ObservedGeneration != 0 {
		e.clearStatus("withdraw Ready", "conditions")
	}
}

// addCluster ends the Cluster's identity. An agent then removes nothing, and a
// later server gives it another, under which nothing downstream counts as abandoned.
func (p *plan) addCluster(c client, cluster *fleet.Cluster) {
	kind, identity := live.KindOf(cluster), cluster.Status.Identity
	if identity != "" {
		e := c.edit(kind, cluster)
		// Fleet takes agentDeployedGeneration for a sign that it has installed an agent.
		e.clearStatus("end the identity", "identity", "agentDeployedGeneration")
		name := naming.ClusterNamespace(cluster.Namespace, cluster.Name)
		namespace := c.edit(live.KindFor[corev1.Namespace](), &metav1.ObjectMeta{Name: name})
		namespace.main.Metadata.Annotations[fleet.AnnotationEndedIdentity] = &identity
		e.before = func(ctx context.Context) error {
			// A namespace that is made anew gives another identity anyway.
			if err := namespace.run(ctx); !apierrors.IsNotFound(err) {
				return err
			}
			return nil
		}
		e.addTo(&p.first)
	}
	e := p.dropFinalizers(c.edit(kind, cluster))
	p.warnOfAnnotations(e, cluster.Annotations)
	e.addTo(&p.rest)
}

func (p *plan) addGitRepo(c client, repo *fleet.GitRepo) {
	e := c.edit(live.KindOf(repo), repo)
	if repo.Annotations[fleet.AnnotationDecryptionSecret] != "" {
		p.warnings = append(p.warnings, fmt.Sprintf("%s has the annotation %s: Fleet does not decrypt, "+
			"and would deploy the files as they are in Git", e.ref(), fleet.AnnotationDecryptionSecret))
	}
	p.warnOfAnnotations(e, repo.Annotations)
	if len(p.dropFinalizers(e).does) > 0 && repo.Status.Commit != "" {
		// Fleet reads the repository only for a commit that is new to it, and has to write the Bundles in its own way.
		e.clearStatus("have the repository read anew", "commit", "handled")
	}
	e.withdrawReady(repo.Status.Conditions)
	e.addTo(&p.rest)
}

func (p *plan) addBundle(c client, bundle *fleet.Bundle) {
	e := c.edit(live.KindOf(bundle), bundle)
	if bundle.Labels[fleet.LabelHelmOp] == "" && bundle.Labels[fleet.LabelRepo] == "" {
		p.dropFinalizers(e)
	} else {
		e.dropFinalizers(isDrovers)
	}
	if bundle.Annotations[fleet.AnnotationRestartOnChange] == "true" {
		p.warnings = append(p.warnings, fmt.Sprintf("%s has the annotation %s: Fleet restarts nothing when a copy changes",
			e.ref(), fleet.AnnotationRestartOnChange))
	}
	p.blockOnRollback(bundle)
	if bundle.Status.BoundUID != "" {
		e.clearStatus("unbind from its owner", "boundUID")
	}
	e.withdrawReady(bundle.Status.Conditions)
	if len(e.does) == 0 {
		return
	}
	e.addTo(&p.rest)
	if bundle.Annotations[fleet.AnnotationRetiring] != "" {
		p.blockers = append(p.blockers, fmt.Sprintf(
			"%s is handing its objects over to a moved folder, "+
				"and Fleet would uninstall them (let Drover finish that first)", e.ref()))
	}
	p.warnOfPatches(e, "Fleet", target.AllOptions(&bundle.Spec)...)
	if shapesCopies(&bundle.Spec) {
		p.warnings = append(p.warnings, fmt.Sprintf("%s has a template, as or keys in downstreamResources: "+
			"Fleet resolves no template, and would copy each source whole and under its own name", e.ref()))
	}
	for _, held := range []string{fleet.ConditionRemovalHeld, fleet.ConditionLeftovers} {
		if status.IsTrue(bundle.Status.Conditions, held) {
			p.warnings = append(p.warnings, fmt.Sprintf(
				"%s runs on clusters that it does not target (condition %s): Fleet would uninstall it there", e.ref(), held))
		}
	}
}

// addTokens deletes the values that Drover wrote for registration tokens. Their account may not read Fleet's
// answers, so Fleet's agent could not register with them. The next controller writes its own.
func (p *plan) addTokens(ctx context.Context, c client) error {
	secretKind, tokenKind := live.KindFor[corev1.Secret](), live.KindFor[fleet.ClusterRegistrationToken]()
	ours := map[string]bool{}
	err := each(ctx, c, secretKind, applyset.LabelSet+"="+registration.PurposeToken, func(secret *corev1.Secret) {
		if secret.Type != fleet.SecretTypeRegistrationValues || secret.DeletionTimestamp != nil {
			return
		}
		ours[secret.Namespace+"/"+secret.Name] = true
		c.deleteSecret(secret, "delete the token's values, for the next controller to write").addTo(&p.rest)
	})
	if err != nil {
		return err
	}
	return each(ctx, c, tokenKind, "", func(token *fleet.ClusterRegistrationToken) {
		if token.Status.SecretName != "" && ours[token.Namespace+"/"+token.Name] {
			e := c.edit(tokenKind, token)
			// Fleet reads the Secret as soon as the status names it.
			e.clearStatus("forget its values", "secretName", "conditions")
			e.addTo(&p.first)
		}
	})
}

// addHistories deletes the Secrets of the histories, which no other controller would prune.
func (p *plan) addHistories(ctx context.Context, c client) error {
	selector := applyset.LabelSet + "=" + historyset.Purpose
	return each(ctx, c, live.KindFor[corev1.Secret](), selector, func(secret *metav1.PartialObjectMetadata) {
		if set, ours := applyset.SetOf(secret); ours && secret.DeletionTimestamp == nil {
			c.deleteSecret(secret, "delete the history of "+set.Owner.Kind+" "+set.Name).addTo(&p.rest)
		}
	})
}

// blockOnRollback keeps Fleet from deploying what a rollback has taken back.
func (p *plan) blockOnRollback(bundle *fleet.Bundle) {
	if bundle.RollbackRequest() != "" {
		p.blockers = append(p.blockers, fmt.Sprintf("%s is rolled back, and Fleet would deploy its latest change "+
			`(mend the spec or Git, or run "drover resume", first)`, live.RefOf(bundle)))
	}
}
