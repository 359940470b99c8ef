package preview

import (
	"fmt"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

// BundleAsReadable is Bundle, except that it goes on without a values Secret that the user may not read.
// The Bundle's targets and options are then known, and its releases have no values and do not render.
func (p *Previewer) BundleAsReadable(stored *fleet.Bundle) (*Bundle, error) {
	b, unread := p.Bundle(stored)
	if !live.IsUnread(unread) || stored.Spec.ValuesHash == "" {
		return b, unread
	}
	bare := *stored.DeepCopy()
	withoutSecretPatches(&bare.Spec)
	bare.Spec.ValuesHash = ""
	b, err := p.Bundle(&bare)
	if err == nil {
		b.Unread = fmt.Errorf("the Bundle's values could not be read: %w", unread)
	}
	return b, err
}

// unreadFiles stands in for the selector of a Bundle whose Secret could not be read.
type unreadFiles struct{}

func (unreadFiles) FilesFor(*fleet.Bundle, fleet.BundleDeploymentOptions) (*desired.Files, error) {
	return &desired.Files{}, nil
}

func (unreadFiles) DecryptedValues(*fleet.Bundle) [][]string { return nil }
