package bundle

import (
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
)

// bundleFiles are the files of one version of a Bundle.
type bundleFiles struct {
	*bundledir.Selector
	// whole names the Content of all the resources, as Fleet and Drover's first release stored it.
	whole, sha256sum string
	// digests says what a cluster renders of the whole Content of an earlier version.
	digests map[contentSelection]string
}

type contentSelection struct {
	content   string
	selection bundledir.Selection
}

func newBundleFiles(b *fleet.Bundle, inputs *desired.BundleInputs) *bundleFiles {
	f := &bundleFiles{Selector: bundledir.NewSelector(b, inputs), digests: map[contentSelection]string{}}
	f.whole, f.sha256sum = bundledir.Digest(b.Spec.Resources)
	return f
}

// ensureContents writes the Contents that the targeted clusters are to have. f is nil for a chart that is downloaded.
func ensureContents(m *clients.Management, b *fleet.Bundle, f *bundleFiles, targeted []*placement) error {
	if f == nil {
		return nil
	}
	defer f.DropFiles()
	checked := map[string]bool{}
	for _, p := range targeted {
		files := desired.FilesOf(p.want.Revision.ID)
		if p.want.Err != nil || checked[files.Content] {
			continue
		}
		checked[files.Content] = true
		// The Content of an earlier version of the whole Bundle cannot be made again.
		if m.Contents.Cached("", files.Content) != nil || !files.Selected && files.Content != f.whole {
			continue
		}
		resources := b.Spec.Resources
		if files.Selected {
			chosen, err := f.Select(b, p.want.selection)
			if err != nil {
				return err
			}
			resources, _ = chosen.Split()
		}
		content, err := bundledir.Pack(resources)
		if err != nil {
			return err
		}
		if _, err := m.Contents.Create(content); err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("storing the Bundle's files in Content %s: %w", content.Name, err)
		}
	}
	return nil
}
