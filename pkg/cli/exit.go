package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
)

// errFound ends a command that has printed changes or findings.
var errFound = exitError{code: 1}

// errorsExitTwo keeps every error of cmd apart from errFound, as diff(1) does, so
// that a pipeline does not take a mistyped flag for a change.
func errorsExitTwo(cmd *cobra.Command) *cobra.Command {
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		err := run(cmd, args)
		if err == nil || errors.As(err, new(exitError)) {
			return err
		}
		return exitError{code: 2, cause: err}
	}
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return exitError{code: 2, cause: fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())}
	})
	return cmd
}
