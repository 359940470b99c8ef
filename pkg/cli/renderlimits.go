package cli

import (
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/drover-io/drover/pkg/internal/base/isolate"
)

// withRenderLimits gives a command that renders charts the flags that limit that.
func withRenderLimits(cmd *cobra.Command) *cobra.Command {
	timeout := cmd.Flags().Duration("render-timeout", isolate.DefaultTimeout,
		"how long loading or rendering one chart, or one kustomize build, may take")
	memory := cmd.Flags().String("render-memory", resource.NewQuantity(isolate.DefaultMemory, resource.BinarySI).String(),
		"how much memory loading or rendering one chart, or one kustomize build, may take")
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *timeout <= 0 {
			return fmt.Errorf("--render-timeout is %s: give a duration above zero, such as 30s", *timeout)
		}
		size, err := resource.ParseQuantity(*memory)
		if err != nil || size.CmpInt64(isolate.MinMemory) < 0 || size.CmpInt64(1<<50) > 0 {
			return fmt.Errorf("--render-memory is %q: give a quantity of at least %dMi, such as 512Mi or 1Gi",
				*memory, isolate.MinMemory>>20)
		}
		if cmd.Flags().Changed("render-timeout") || cmd.Flags().Changed("render-memory") {
			isolate.SetLimits(isolate.Limits{Timeout: *timeout, Memory: size.Value()})
		}
		return run(cmd, args)
	}
	return cmd
}
