package preview

import (
	"cmp"
	"fmt"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/patch"
	"github.com/drover-io/drover/pkg/internal/desired/target"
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

// signatureNote is what a report says of signatures. Both fields are empty for an object that asks for none.
type signatureNote struct {
	checked string
	unknown []string
}

// readableKeys leaves out keys that the server may have and this user has not: that is no reason to show nothing.
func readableKeys(view *live.View, v desired.Verification) (_ desired.Verification, note signatureNote) {
	switch {
	case v.Keys != nil:
		note.checked = fmt.Sprintf("deployed only if a key in Secret %s has signed it", v.Keys.Secret())
	case v.Err != nil && !fault.IsPermanent(v.Err) && (!fault.IsWaiting(v.Err) || view.Offline()):
		note.unknown = []string{fmt.Sprintf("the server checks signatures, and this does not (%v)", v.Err)}
		v.Err = nil
	}
	return v, note
}

// withoutSecretPatches turns each patch whose text is in a Secret into one that changes nothing.
func withoutSecretPatches(spec *fleet.BundleSpec) {
	for _, options := range target.AllOptions(spec) {
		for n, p := range options.Patches {
			if p.Patch == patch.Placeholder {
				options.Patches[n] = fleet.Patch{Patch: "[]", Target: cmp.Or(p.Target, &fleet.PatchTarget{Kind: "Secret"})}
			}
		}
	}
}
