package preview

import (
	"fmt"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired"
)

// signatureNote is what a report says of signatures. Both fields are empty for an object that asks for none.
type signatureNote struct {
	checked string
	unknown []string
}

// cannotRead reports whether the server may have keys that this user has not: that is no reason to show nothing.
func (p *Previewer) cannotRead(v desired.Verification) bool {
	return v.Err != nil && !fault.IsPermanent(v.Err) && (!fault.IsWaiting(v.Err) || p.View.Offline())
}

func (p *Previewer) describe(v desired.Verification) signatureNote {
	switch {
	case p.cannotRead(v):
		note := fmt.Sprintf("the server checks signatures, and this does not (%v)", v.Err)
		return signatureNote{unknown: []string{note}}
	case v.Keys != nil:
		return signatureNote{checked: fmt.Sprintf("deployed only if a key in Secret %s has signed it", v.Keys.Secret())}
	}
	return signatureNote{}
}
