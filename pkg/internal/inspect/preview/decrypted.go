package preview

import (
	"context"
	"errors"
	"strings"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/redact"
	"github.com/drover-io/drover/pkg/internal/deployer"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/inspect/manifest"
	"github.com/drover-io/drover/pkg/internal/release"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
)

// bundleFiles are the files that a release's chart is made of. The zero value is for a chart that is downloaded.
type bundleFiles struct {
	bd   *fleet.BundleDeployment
	read func(context.Context) ([]fleet.BundleResource, error)
}

// decrypted returns what SOPS had encrypted of the files. Files that cannot be read fail when the chart is loaded.
func (f bundleFiles) decrypted(ctx context.Context) bundledir.Decrypted {
	if f.read == nil {
		return bundledir.Decrypted{}
	}
	resources, _ := f.read(ctx)
	return bundledir.DecryptedIn(resources)
}

// replacing returns d with a chart in whose files change has replaced whatever was encrypted.
func (f bundleFiles) replacing(d release.Desired, decrypted bundledir.Decrypted, change func(any) any) release.Desired {
	if !decrypted.HasFiles() {
		return d
	}
	files := func(context.Context) ([]fleet.BundleResource, error) { return decrypted.Replace(change), nil }
	// The same deployment has given d, so there is no error.
	replaced, _ := deployer.ReleaseFor(f.bd, deployer.ReleaseInputs{Files: files})
	d.Load = replaced.Load
	return d
}

func sameTruthDecoy(value any) any {
	same, _ := manifest.Decoys(values.Tree{"": value})
	return same[""]
}

func otherTruthDecoy(value any) any {
	_, other := manifest.Decoys(values.Tree{"": value})
	return other[""]
}

// hideIn takes what was encrypted out of the error of a chart that did not load.
func hideIn(err error, decrypted bundledir.Decrypted) error {
	if masked := decrypted.Secrets(nil).Text(err.Error()); masked != err.Error() {
		return errors.New(strings.ReplaceAll(masked, redact.Mask, manifest.Hidden))
	}
	return err
}
