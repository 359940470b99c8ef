package deployer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/kube/work"
	"github.com/drover-io/drover/pkg/internal/release"
	"github.com/drover-io/drover/pkg/internal/source"
)

// chartDownload is what became of one reconcile's download of a chart.
type chartDownload struct {
	// cancelled means that an edit or a deletion ended it. That event also starts the next reconcile.
	cancelled bool
	notices   []release.Notice
}

// watch makes the release's download end when its deployment or its login changes, and collects the source's warnings.
func (d *chartDownload) watch(inbox Inbox, bd *fleet.BundleDeployment, want *release.Desired) {
	if desired.FilesOf(bd.Spec.DeploymentID).Content != "" {
		// Files from Git are not downloaded here, and their post-renderer keeps using the context that they were loaded with.
		return
	}
	login := func() map[string][]byte {
		if options := bd.Spec.HelmChartOptions; options != nil {
			if secret := inbox.Secret(options.SecretName); secret != nil {
				return secret.Data
			}
		}
		return nil
	}
	load, used := want.Load, login()
	edited := func() bool {
		now := inbox.Deployment(bd.Name)
		return now == nil || now.UID != bd.UID || now.Generation > bd.Generation || !maps.EqualFunc(used, login(), bytes.Equal)
	}
	want.Load = func(ctx context.Context) (release.Chart, error) {
		chart, err := work.Until(source.WithWarnings(ctx, d.warn), edited, load)
		d.cancelled = d.cancelled || errors.Is(err, work.ErrObsolete)
		return chart, err
	}
}

func (d *chartDownload) warn(message string) {
	if notice := (release.Notice{Reason: source.ReasonDigestMismatch, Message: message}); !slices.Contains(d.notices, notice) {
		d.notices = append(d.notices, notice)
	}
}

// ChartAccess returns how a deployment's chart is downloaded. login is the data of the Secret that the options name.
func ChartAccess(options *fleet.BundleHelmOptions, login map[string][]byte, ref source.Ref) (source.Access, error) {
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
