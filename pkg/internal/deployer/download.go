package deployer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"helm.sh/helm/v3/pkg/chart"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/chartref"
	"github.com/drover-io/drover/pkg/internal/kube/work"
	"github.com/drover-io/drover/pkg/internal/release"
	"github.com/drover-io/drover/pkg/internal/source"
)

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
	return d.charts.Load(ctx, ref, access)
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
	if notice := (release.Notice{Reason: source.ReasonDigestMismatch, Message: message}); !slices.Contains(d.notices, notice) {
		d.notices = append(d.notices, notice)
	}
}

// ChartAccess returns how a deployment's chart is downloaded. login is the data of the Secret that the options name.
func ChartAccess(options *fleet.BundleHelmOptions, login map[string][]byte, ref chartref.Ref) (source.Access, error) {
	options = cmp.Or(options, &fleet.BundleHelmOptions{})
	access, err := source.AccessFromSecret(login)
	if err != nil {
		return source.Access{}, fmt.Errorf("helmSecretName: %w", err)
	}
	access.InsecureSkipTLSVerify = options.InsecureSkipTLSVerify
	access.CA = source.JoinPEM(access.CA, options.CABundle)
	access.Addresses = source.ChartRule(options.AllowedRepoPatterns, ref)
	return access, nil
}
