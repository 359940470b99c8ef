package preview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/chartref"
	"github.com/drover-io/drover/pkg/internal/desired/rotation"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
)

// Bundle is a Bundle with the inputs that its deployments are built from.
type Bundle struct {
	*fleet.Bundle
	// Ref is what the user wrote: the HelmOp, or else the Bundle.
	Ref live.Ref
	// Unread is why its values and secret files are not known, if they are not.
	Unread error
	// RolledBack says that this is an earlier entry of the history, and EndsRollback that it would replace one.
	RolledBack, EndsRollback bool

	p        *Previewer
	inputs   *desired.BundleInputs
	selector *bundledir.Selector
	// lookupErr is why a target's version range has no version.
	lookupErr error
	// signatures says what becomes of the Bundle's signatures.
	signatures signatureNote
}

// Bundle prepares a Bundle as it is stored, or as a build gives it.
func (p *Previewer) Bundle(bundle *fleet.Bundle) (*Bundle, error) {
	inputs, err := desired.ReadBundle(p.View.Reader(), bundle, nil)
	if err != nil {
		return nil, err
	}
	b := &Bundle{Bundle: bundle, Ref: live.RefOf(bundle), p: p, inputs: inputs}
	if err := b.followRollback(); err != nil {
		return nil, err
	}
	b.selector = bundledir.NewSelector(b.Bundle, b.inputs)
	if desired.InRegistry(&b.Spec) && b.Unread == nil {
		b.selector.Pulled, b.Unread = bundledir.PullBundle(p.View.Context(), p.charts, p.View.Reader(), b.Bundle)
	}
	_, b.signatures = readableKeys(p.View, desired.ReadVerification(p.View.Reader(), bundle))
	if b.signatures.unknown != nil {
		inputs.Unverified = nil
	}
	if bundle.Labels[fleet.LabelHelmOp] == bundle.Name {
		b.Ref.Kind = "HelmOp"
	}
	return b, nil
}

// TryDownloads downloads each chart that the Bundle's deployers would, and returns the failures.
func (b *Bundle) TryDownloads() (failures []error) {
	if b.Spec.HelmOpOptions == nil {
		return nil
	}
	for _, use := range target.Charts(&b.Spec) {
		digests, verified := desired.VerifiedChart(b.Spec.Verified, use)
		_, err := b.p.download(b.p.View.Context(), b.Namespace, *b.Spec.HelmOpOptions, chartref.Ref(use), digests)
		if err == nil && b.Spec.Verified != nil && !verified {
			err = cmp.Or[error](b.lookupErr, desired.UnverifiedError{Chart: chartref.Ref(use)})
		}
		if err != nil {
			failures = append(failures, err)
		}
	}
	return failures
}

// Candidates returns the Clusters that the Bundle may target.
// With an error for which live.IsUnread holds, it still returns those that the user may list.
func (b *Bundle) Candidates() ([]*fleet.Cluster, error) {
	namespaces, unread := desired.ReadClusterNamespaces(b.p.View.Reader(), b.Bundle)
	if unread != nil && !live.IsUnread(unread) {
		return nil, unread
	}
	// The Bundle's own namespace comes first, so that a bare name means a Cluster there.
	others := slices.DeleteFunc(namespaces, func(namespace string) bool { return namespace == b.Namespace })
	var candidates []*fleet.Cluster
	for _, namespace := range append([]string{b.Namespace}, others...) {
		clusters, err := live.List[fleet.Cluster](b.p.View, namespace)
		if live.IsUnread(err) {
			unread = err
		} else if err != nil {
			return nil, err
		}
		candidates = append(candidates, clusters...)
	}
	return slices.DeleteFunc(candidates, func(c *fleet.Cluster) bool { return c.DeletionTimestamp != nil }), unread
}

// Decision is what a Bundle means for one cluster.
type Decision struct {
	target.Outcome
	Cluster *fleet.Cluster
	Groups  []*fleet.ClusterGroup
	// Release is nil unless the cluster is targeted, and Err is nil.
	Release *Release
	// Err is why the server would leave the cluster as it is.
	Err error
}

// decideTopLevel is Decide with the options of no target applied.
func (b *Bundle) decideTopLevel(cluster *fleet.Cluster) Decision {
	top, inputs := *b, *b.inputs
	top.inputs, inputs.Resolver = &inputs, target.TopLevel(inputs.Spec, cluster)
	return top.Decide(cluster)
}

// Decide builds the deployment of one cluster as the server does, and its release as a deployer does.
func (b *Bundle) Decide(cluster *fleet.Cluster) Decision {
	groups, err := live.List[fleet.ClusterGroup](b.p.View, cluster.Namespace)
	if err != nil {
		return Decision{Cluster: cluster, Err: err}
	}
	var unknown []string
	// A cluster's first deployment makes its key, so any seed serves as an example for one that has none yet.
	randomKey := func() (*corev1.Secret, error) {
		name := naming.RandomKeySecret(cluster.Name)
		secret, err := b.p.View.Reader().Secret(cluster.Namespace, name)
		if err != nil {
			unknown = []string{fmt.Sprintf("its random values may seem to change, since their key cannot be read: %v", err)}
		} else if secret == nil && cluster.Annotations[fleet.AnnotationRandomKey] == name && !b.p.View.Offline() {
			return nil, target.MissingKey(cluster)
		}
		return secret, nil
	}
	var files desired.FileSelector = b.selector
	if b.Unread != nil {
		files = unreadFiles{}
	}
	deployment, outcome := desired.DeploymentFor(b.Bundle, b.inputs, files, desired.ClusterInputs{
		Cluster: cluster, Groups: groups, RandomKey: randomKey,
	})
	d := Decision{Outcome: outcome, Cluster: cluster, Groups: groups}
	d.Layers = b.markSecret(d.Layers)
	if deployment == nil {
		return d
	}
	if d.Err = b.heldBy(deployment); d.Err != nil {
		return d
	}
	d.Release, d.Err = b.releaseFor(d, deployment, append(unknown, b.signatures.unknown...))
	return d
}

// releaseFor returns the release of a targeted cluster.
func (b *Bundle) releaseFor(d Decision, deployment *desired.Deployment, unknown []string) (*Release, error) {
	step := desired.RolloutStep{Cluster: d.Cluster, Name: b.deploymentName(d.Cluster)}
	bd, _ := deployment.Objects(b.Bundle, b.inputs, step)
	// A cluster that is made up, or not set up yet, has no namespace in which to look for staged copies.
	bd.Namespace = d.Cluster.Status.Namespace
	bd.Spec = fleet.BundleDeploymentSpec{Options: d.Options, HelmChartOptions: b.Spec.HelmOpOptions}
	in := deploymentInputs{layers: d.Layers, unknown: unknown}
	if bd.Spec.DeploymentID = deployment.Revision.ID; deployment.Files != nil {
		bd.Spec.DeploymentID = deployment.Files.Digest
		in.files = func(context.Context) ([]fleet.BundleResource, error) {
			selected, err := b.selector.Select(b.Bundle, bundledir.SelectionOf(d.Options))
			if err != nil && b.Unread != nil {
				err = b.Unread
			}
			return selected.Resources(), err
		}
	}
	r, err := b.p.releaseOf(bd, in)
	if err != nil {
		return nil, err
	}
	r.Signature = b.signatures.checked
	for i, c := range r.Copies {
		if c.Rotation != nil {
			// An invalid selector is reported for the Rotation.
			r.Copies[i].Wave, _ = rotation.WaveOf(&c.Rotation.Spec, d.Cluster, d.Groups)
		}
	}
	return r, nil
}

// heldBy returns the error for which the server would not write a cluster's deployment, or nil.
func (b *Bundle) heldBy(deployment *desired.Deployment) error {
	unresolved := errors.As(deployment.Err, new(desired.UnpinnedError)) ||
		errors.As(deployment.Err, new(desired.UnverifiedError))
	if b.lookupErr != nil && unresolved {
		return fmt.Errorf("%w; %w", deployment.Err, b.lookupErr)
	}
	if deployment.Err != nil || b.Spec.HelmOpOptions == nil {
		return deployment.Err
	}
	// A login that this user may not read is no error of the server's, and matters only once the chart is downloaded.
	_, err := chartLogin(b.p.View, b.Namespace, b.Spec.HelmOpOptions.SecretName)
	if fault.IsWaiting(err) || fault.IsPermanent(err) {
		return err
	}
	return nil
}

// deploymentName is the name that the server has given, or would give, the Bundle's deployment on a cluster.
func (b *Bundle) deploymentName(cluster *fleet.Cluster) string {
	// Rendering needs no right to read deployments, and the plain name is the usual one.
	sameName, _ := live.List[fleet.BundleDeployment](b.p.Base, "", fleet.LabelBundleName, b.Name)
	name, namespace := b.Name, naming.ClusterNamespace(cluster.Namespace, cluster.Name)
	for _, bd := range sameName {
		switch {
		case bd.Namespace != namespace:
		case bd.Labels[fleet.LabelBundleNamespace] == b.Namespace:
			return bd.Name
		case bd.Name == b.Name:
			name = naming.SecondDeployment(b.Namespace, b.Name)
		}
	}
	return name
}

// Why says why a cluster is not targeted.
func (d Decision) Why() []string {
	var reasons []string
	for _, step := range d.Steps {
		switch {
		case !step.Matched():
			reasons = append(reasons, fmt.Sprintf("%s: %s", step, step.Why(d.Cluster, d.Groups)))
		case step.DoNotDeploy:
			return []string{fmt.Sprintf("%s matches, and has doNotDeploy", step)}
		}
	}
	if len(reasons) == 0 {
		return []string{"there are no targets"}
	}
	return reasons
}
