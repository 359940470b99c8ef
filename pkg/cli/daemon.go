package cli

import (
	"fmt"
	"os"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/client-go/rest"

	"github.com/drover-io/drover/pkg/internal/base/credential"
	"github.com/drover-io/drover/pkg/internal/base/isolate"
	"github.com/drover-io/drover/pkg/internal/daemon/process"
)

// daemonFlags are the flags of the commands that keep running.
type daemonFlags struct {
	clusterFlags
	credentialProviders       string
	listen, logFormat         string
	leaderElect, debug, pprof bool
	election                  process.Timings
}

func (f *daemonFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	f.clusterFlags.add(cmd)
	flags.StringVar(&f.listen, "listen", ":8080", "the address of /healthz, /readyz and /metrics")
	flags.BoolVar(&f.leaderElect, "leader-elect", true, "work only while holding a Lease, so that replicas can stand by")
	election, usual := &f.election, process.DefaultTimings
	flags.DurationVar(&election.LeaseDuration, "leader-elect-lease-duration", usual.LeaseDuration,
		"how long after its last renewal a Lease may be taken over")
	flags.DurationVar(&election.RenewDeadline, "leader-elect-renew-deadline", usual.RenewDeadline,
		"how long a leader tries to renew before it stops")
	flags.DurationVar(&election.RetryPeriod, "leader-elect-retry-period", usual.RetryPeriod, "how often a leader renews its Lease")
	flags.StringVar(&f.credentialProviders, "credential-providers", os.Getenv(credential.FileVariable),
		"a file that lists the programs which give short-lived logins (default: $"+credential.FileVariable+")")
	flags.BoolVar(&f.debug, "debug", false, "log more; no Secret's value is logged at any level")
	flags.StringVar(&f.logFormat, "log-format", "text", "text or json")
	flags.BoolVar(&f.pprof, "pprof", false, "serve Go's profiles under /debug/pprof")
}

// logExit keeps a JSON log whole, by putting the error that ends the process into it.
func (f *daemonFlags) logExit(log *logrus.Entry, err error) error {
	if err == nil || f.logFormat != "json" {
		return err
	}
	log.Error(err)
	return exitError{code: 1}
}

// start sets up logging, and finds the cluster.
func (f *daemonFlags) start(cmd *cobra.Command) (*rest.Config, *logrus.Entry, error) {
	if err := f.election.Validate(); err != nil {
		return nil, nil, err
	}
	log, err := process.NewLog(cmd.Context(), cmd.ErrOrStderr(), f.logFormat, f.debug)
	if err != nil {
		return nil, nil, err
	}
	config, err := f.restConfig()
	return config, log, err
}

// withRenderLimits gives a command that renders charts the flags that limit that.
func withRenderLimits(cmd *cobra.Command) *cobra.Command {
	timeout := cmd.Flags().Duration("render-timeout", isolate.DefaultTimeout,
		"how long loading or rendering one chart, or one kustomize build, may take")
	memory := cmd.Flags().String("render-memory", resource.NewQuantity(isolate.DefaultMemory, resource.BinarySI).String(),
		"how much memory loading or rendering one chart, or one kustomize build, may take")
	apply := func() error {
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
		return nil
	}
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if err := apply(); err != nil {
			// diff and check have an exit code of their own for a bad flag, and diff an output format.
			return cmd.FlagErrorFunc()(cmd, err)
		}
		return nil
	}
	return cmd
}
