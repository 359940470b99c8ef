package cli

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/drover-io/drover/pkg/internal/base/version"
)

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
