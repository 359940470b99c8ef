package cli

import (
	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"github.com/drover-io/drover/pkg/internal/daemon/process"
)

// daemonFlags are the flags of the commands that keep running.
type daemonFlags struct {
	clusterFlags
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
