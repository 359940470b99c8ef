package cli

import (
	"context"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/policy"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

// readStorage returns the registry that "drover apply" pushes to, or nil. The server holds it to the Policies.
func (a *applyFlags) readStorage(ctx context.Context) (*desired.Storage, error) {
	if a.output != "" {
		return nil, nil
	}
	client, err := a.connect()
	if err != nil {
		// Writing the Bundles reports it, after the faults of the files.
		return nil, nil
	}
	reader := live.NewView(ctx, client).Reader()
	storage, err := desired.ReadStorage(reader, policy.Rules{}, a.build.Namespace, a.ociSecret)
	if err != nil && !fault.IsPermanent(err) && a.ociSecret == "" {
		// A job that may not read the default Secret is not meant to use it.
		return nil, nil
	}
	return storage, err
}
