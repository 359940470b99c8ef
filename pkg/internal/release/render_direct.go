package release

import (
	"bytes"

	"github.com/drover-io/drover/pkg/internal/fault"
)

// postRenderer adapts a function to Helm.
type postRenderer func(manifest string) (string, error)

func (p postRenderer) Run(rendered *bytes.Buffer) (*bytes.Buffer, error) {
	manifest, err := p(rendered.String())
	return bytes.NewBufferString(manifest), err
}

// shape is storedForm for what Helm's own action has rendered.
func (d *Desired) shape(chart Chart, manifest string) (_ string, _ []item, err error) {
	if chart.PostRender != nil {
		if manifest, _, err = postRender(chart, manifest, nil, len(d.Secrets) > 0); err != nil {
			return "", nil, err
		}
	}
	return d.storedForm(manifest)
}

func renderFailure(err error) error { return declined{fault.Permanent("%w", err)} }
