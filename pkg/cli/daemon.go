package cli

import (
	"errors"
	"fmt"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/drover-io/drover/pkg/internal/daemon/process"
)

// daemonFlags are the flags of the commands that keep running.
type daemonFlags struct {
	kubeconfig, context       string
	listen, logFormat         string
	leaderElect, debug, pprof bool
	election                  process.Timings
}

func (f *daemonFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "the kubeconfig file (default: $KUBECONFIG, ~/.kube/config, or the pod's own account)")
	flags.StringVar(&f.context, "context", "", "the kubeconfig's context (default: the current one)")
	flags.StringVar(&f.listen, "listen", ":8080", "the address of /healthz, /readyz and /metrics")
	flags.BoolVar(&f.leaderElect, "leader-elect", true, "work only while holding a Lease, so that replicas can stand by")
	election, usual := &f.election, process.DefaultTimings
	flags.DurationVar(&election.LeaseDuration, "leader-elect-lease-duration", usual.LeaseDuration, "how long after its last renewal a Lease may be taken over")
	flags.DurationVar(&election.RenewDeadline, "leader-elect-renew-deadline", usual.RenewDeadline, "how long a leader tries to renew before it stops")
	flags.DurationVar(&election.RetryPeriod, "leader-elect-retry-period", usual.RetryPeriod, "how often a leader renews its Lease")
	flags.BoolVar(&f.debug, "debug", false, "log more; no Secret's value is logged at any level")
	flags.StringVar(&f.logFormat, "log-format", "text", "text or json")
	flags.BoolVar(&f.pprof, "pprof", false, "serve Go's profiles under /debug/pprof")
}

// ended keeps a JSON log whole, by putting the error that ends the process into it.
func (f *daemonFlags) ended(log *logrus.Entry, err error) error {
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
	config, err := loadKubeconfig(f.kubeconfig, f.context)
	return config, log, err
}

// loadKubeconfig follows kubectl's rules where file or context is empty.
func loadKubeconfig(file, context string) (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = file
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: context}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured: pass --kubeconfig, set KUBECONFIG, or run in a pod")
	}
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	config.UserAgent, config.WarningHandler = "drover", rest.NoWarnings{}
	return config, nil
}
