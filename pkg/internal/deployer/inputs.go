package deployer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"helm.sh/helm/v3/pkg/chart"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/deployer/copies"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/chartref"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/kube/work"
	"github.com/drover-io/drover/pkg/internal/release"
	"github.com/drover-io/drover/pkg/internal/source"
)

// An input and its deployment are written one after the other, and arrive by different watches.
// These say how long the two may be out of step before the status reports it.
const (
	stagedCopyGrace = 5 * time.Second
	// The Bundle reports a write that fails, so this one only has to outlast a busy server.
	secretGrace = 30 * time.Second
)

// baseInputs returns the inputs that take no request and cannot be missing.
func (o *Options) baseInputs(bd *fleet.BundleDeployment) ReleaseInputs {
	return ReleaseInputs{DeploymentName: o.releasedAs(bd), AgentScope: o.AgentScope}
}

// prepared is what an upgrade starts from.
type prepared struct {
	inputs    ReleaseInputs
	namespace *releaseNamespace
	delivery  copies.Delivery
}

// prepare reads the release's inputs, checks that it may be deployed, and delivers its copies, which valuesFrom may read.
// After an error the inputs hold what was read until then, so that those secrets can still be masked.
func (r *reconciler) prepare(
	ctx context.Context, bd *fleet.BundleDeployment, state *deploymentState, base ReleaseInputs,
) (p prepared, err error) {
	if p.inputs, err = readSecrets(r.Inbox, r.Charts, bd, state, base); err != nil {
		return p, err
	}
	if err := r.checkDependencies(bd, state); err != nil {
		return p, err
	}
	as, err := r.accounts.choose(ctx, bd)
	if err != nil {
		return p, err
	}
	p.inputs.User, p.namespace = as.user, namespaceOf(bd, state, as)
	if err := p.namespace.checkAllowed(ctx); err != nil {
		return p, err
	}
	ref := releaseRef(p.inputs.DeploymentName, bd.Spec.Options)
	p.delivery, err = deliverCopies(ctx, r.copies.For(bd, state.watch), p.namespace, ref)
	p.inputs.Copies = p.delivery.Copies
	if errors.As(err, new(copies.NotStagedError)) && state.withinGrace(&state.unstagedSince, stagedCopyGrace) {
		return p, errNotYet
	}
	if err != nil {
		return p, err
	}
	state.unstagedSince = time.Time{}
	p.inputs.ValuesFrom, err = readValuesFrom(ctx, bd, state, as)
	return p, err
}

// deliverCopies writes the copies that a deployment lists, if its account could write them by itself.
func deliverCopies(
	ctx context.Context, holder copies.Holder, namespace *releaseNamespace, ref release.Ref,
) (copies.Delivery, error) {
	bd := namespace.bd
	if err := copies.Validate(bd.Spec.Options.DownstreamResources); err != nil {
		return copies.Delivery{}, err
	}
	if listed := copies.Listed(bd); len(listed) > 0 {
		held := holder.Held()
		// The rights to a copy are checked once for each revision.
		unchecked := slices.DeleteFunc(listed, func(id copies.ID) bool {
			return isApplied(bd) && slices.ContainsFunc(held, func(h fleet.HeldCopy) bool {
				return h.Namespace == namespace.name && h.Kind == id.Kind && h.Name == id.Name
			})
		})
		if err := namespace.as.mayWrite(ctx, namespace.name, unchecked); err != nil {
			return copies.Delivery{}, err
		}
		if deployed, _ := deployedRef(bd); deployed.Namespace != namespace.name && len(held) == 0 {
			if err := namespace.create(ctx); err != nil {
				return copies.Delivery{}, err
			}
		}
	}
	return holder.Deliver(ctx, ref, func() error { return namespace.create(ctx) })
}

// declaredRelease returns the release with its values and chart, and delivers nothing. A record is verified against it.
func (r *reconciler) declaredRelease(
	ctx context.Context, bd *fleet.BundleDeployment, state *deploymentState, base ReleaseInputs,
) (release.Desired, error) {
	in, err := readSecrets(r.Inbox, r.Charts, bd, state, base)
	if err != nil {
		return release.Desired{}, err
	}
	as, err := r.accounts.choose(ctx, bd)
	if err != nil {
		return release.Desired{}, err
	}
	if in.ValuesFrom, err = readValuesFrom(ctx, bd, state, as); err != nil {
		return release.Desired{}, err
	}
	in.User, in.Download = as.user, (&chartDownload{inbox: r.Inbox, charts: r.Charts, bd: bd}).load
	want, err := ReleaseFor(bd, in)
	want.Waiting = r.waitReporter(ctx, bd, state)
	return want, err
}

// readSecrets adds the values and the files to in. It waits until the Secrets that hold them, and the chart's login,
// are those that the deployment names.
func readSecrets(
	inbox Inbox, charts *source.Charts, bd *fleet.BundleDeployment, state *deploymentState, in ReleaseInputs,
) (ReleaseInputs, error) {
	spec := &bd.Spec
	if err := desired.CheckDeploymentFormat(spec); err != nil {
		return in, err
	}
	secretFiles, stale := readSecretFiles(inbox, bd)
	if access := spec.HelmChartOptions; access != nil && access.SecretName != "" && inbox.Secret(access.SecretName) == nil {
		stale = access.SecretName
	}
	var storage *corev1.Secret
	if files := desired.FilesOf(spec.DeploymentID); files.InRegistry {
		if storage = storageSecret(inbox, bd); storage == nil {
			stale = files.Content
		}
	}
	var data []byte
	if spec.ValuesHash != "" {
		name := naming.ValuesSecret(bd.Name)
		secret := inbox.Secret(name)
		if secret != nil && naming.KeyedDigest(secret.Data[fleet.KeySalt], secret.Data[fleet.KeyValues]) == spec.ValuesHash {
			data = secret.Data[fleet.KeyValues]
		} else {
			stale = name
		}
	}
	if stale != "" {
		if state.withinGrace(&state.secretStaleSince, secretGrace) {
			return in, errNotYet
		}
		return in, fault.Waiting("waiting for the server to write Secret %s/%s", bd.Namespace, stale)
	}
	state.secretStaleSince = time.Time{}

	in.SecretFiles = secretFiles
	in.Files = func(ctx context.Context) ([]fleet.BundleResource, error) {
		if storage != nil {
			return pullFiles(ctx, charts, storage, bd, in)
		}
		return readFiles(ctx, inbox, spec.DeploymentID, secretFiles)
	}
	var err error
	if data != nil {
		in.Values, err = values.FromJSON(&apiextensionsv1.JSON{Raw: data})
	}
	return in, err
}

// chartDownload gets one deployment's chart from its repository.
type chartDownload struct {
	inbox  Inbox
	charts *source.Charts
	bd     *fleet.BundleDeployment
	// cancelled means that an edit or a deletion ended the download. That event also starts the next reconcile.
	cancelled bool
	// notices are the source's warnings.
	notices []release.Notice
}

// login returns the data of the Secret with the repository's credentials, or nil.
func (d *chartDownload) login() map[string][]byte {
	if options := d.bd.Spec.HelmChartOptions; options != nil {
		if secret := d.inbox.Secret(options.SecretName); secret != nil {
			return secret.Data
		}
	}
	return nil
}

func (d *chartDownload) load(ctx context.Context, ref chartref.Ref) (*chart.Chart, error) {
	access, err := ChartAccess(d.bd.Spec.HelmChartOptions, d.login(), ref)
	if err != nil {
		return nil, err
	}
	access.Digests = desired.DigestsOf(d.bd.Spec.DeploymentID)
	access.Workspace = d.bd.Labels[fleet.LabelBundleNamespace]
	return d.charts.Load(source.WithRetry(ctx, d.bd.Annotations[fleet.AnnotationSync]), ref, access)
}

// loadUntilEdited is load, which ends when the deployment or its login changes.
func (d *chartDownload) loadUntilEdited(ctx context.Context, ref chartref.Ref) (*chart.Chart, error) {
	login := d.login()
	edited := func() bool {
		now := d.inbox.Deployment(d.bd.Name)
		return now == nil || now.UID != d.bd.UID || now.Generation > d.bd.Generation ||
			!maps.EqualFunc(login, d.login(), bytes.Equal)
	}
	loaded, err := work.Until(source.WithWarnings(ctx, d.warn), edited, func(ctx context.Context) (*chart.Chart, error) {
		return d.load(ctx, ref)
	})
	d.cancelled = d.cancelled || errors.Is(err, work.ErrObsolete)
	return loaded, err
}

func (d *chartDownload) warn(message string) {
	d.notices = status.AppendNew(d.notices, release.Notice{Reason: source.ReasonDigestMismatch, Message: message})
}

// ChartAccess returns how a deployment's chart is downloaded. login is the data of the Secret that the options name.
func ChartAccess(options *fleet.BundleHelmOptions, login map[string][]byte, ref chartref.Ref) (source.Access, error) {
	options = cmp.Or(options, &fleet.BundleHelmOptions{})
	access, err := source.AccessFromSecret(login)
	if err != nil {
		return source.Access{}, fmt.Errorf("helmSecretName: %w", err)
	}
	access.InsecureSkipTLSVerify = options.InsecureSkipTLSVerify
	access.CA = values.JoinPEM(access.CA, options.CABundle)
	access.Addresses = source.ChartRule(options.AllowedRepoPatterns, ref)
	return access, nil
}
