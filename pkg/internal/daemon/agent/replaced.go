package agent

import (
	"context"
	"errors"
)

// errReplaced ends a session because another cluster answers at the address of the agent's own.
var errReplaced = errors.New("the agent's own cluster has been replaced")

// serve runs a session, and another whenever an agent that runs outside its cluster finds that rebuilt.
func (a *agent) serve(ctx context.Context, current *credential, pending bool) error {
	for {
		if a.connection.Replaced() {
			fresh, err := a.connection.Reopen()
			if err != nil {
				return err
			}
			a.connection = fresh
		}
		if err := a.runSession(ctx, current, pending); !errors.Is(err, errReplaced) {
			return err
		}
	}
}

// restoreCredential stores the credential on a cluster that has lost it by being rebuilt. It never replaces another agent's.
func (s store) restoreCredential(ctx context.Context, current *credential) error {
	if secret, err := s.read(ctx, secretCredential); secret != nil || err != nil {
		return err
	}
	if err := s.provideNamespace(ctx); err != nil {
		return err
	}
	return s.write(ctx, secretCredential, current.data)
}
