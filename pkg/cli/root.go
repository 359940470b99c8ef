// Package cli is Drover's command line.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/drover-io/drover/pkg/internal/base/version"
)

// exitError ends a command with a given exit code. Without a cause, nothing is printed.
type exitError struct {
	code  int
	cause error
}

func (e exitError) Error() string { return fmt.Sprint(e.cause) }

// Main runs the command that args name, and returns the exit code.
func Main(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)

	root := NewCommand()
	exit := exitError{code: 1, cause: execute(ctx, root, args)}
	if exit.cause == nil {
		return 0
	}
	errors.As(exit.cause, &exit)
	if exit.cause != nil {
		_, _ = fmt.Fprintln(root.ErrOrStderr(), "Error:", exit.cause)
	}
	return exit.code
}

// argsKey holds the whole command line in a command's context. Cobra forgets what follows a flag that it refuses.
type argsKey struct{}

func execute(ctx context.Context, root *cobra.Command, args []string) error {
	root.SetArgs(args)
	return root.ExecuteContext(context.WithValue(ctx, argsKey{}, args))
}

// NewCommand returns the command "drover" with all its subcommands.
func NewCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "drover",
		Short: "Deploy Helm releases, and the Secrets they need, to one Kubernetes cluster or a thousand",
		Long: `Drover deploys Helm releases, and the Secrets they need, to one Kubernetes cluster or a thousand.
It serves the APIs of Rancher Fleet (fleet.cattle.io) and of k3s helm-controller (helm.cattle.io).`,
		Example: `  # Run the controllers on the cluster of the current context
  drover server

  # See what a change would do, apply it, and wait for it
  drover diff -f helmop.yaml
  kubectl apply -f helmop.yaml
  drover status -n fleet-default my-app --wait`,
		SilenceUsage:  true,
		SilenceErrors: true,
		Version:       versionLine(),
	}
	root.SetVersionTemplate("{{.Version}}\n")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
	})
	root.AddCommand(
		withRenderLimits(serverCommand()),
		withRenderLimits(agentCommand()),
		statusCommand(),
		withRenderLimits(uiCommand()),
		versionsCommand(),
		historyCommand(),
		rollbackCommand(),
		approveCommand(),
		notifyCommand(),
		freezeCommand(),
		unfreezeCommand(),
		pauseCommand(),
		resumeCommand(),
		syncCommand(),
		drainCommand(),
		withRenderLimits(renderCommand()),
		withRenderLimits(diffCommand()),
		withRenderLimits(explainCommand()),
		withRenderLimits(checkCommand()),
		detachCommand(),
		versionCommand(),
		withRenderLimits(applyCommand()),
	)
	return root
}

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

func versionLine() string {
	return fmt.Sprintf("drover %s (%s, %s/%s)", version.String(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print Drover's version",
		Example: "  drover version",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), versionLine())
			return err
		},
	}
}
