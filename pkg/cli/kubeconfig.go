package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

// clusterFlags choose the management cluster. Where they are empty, kubectl's rules apply.
type clusterFlags struct{ kubeconfig, context string }

func (f *clusterFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.kubeconfig, "kubeconfig", "",
		"the kubeconfig file (default: $KUBECONFIG, ~/.kube/config, or the pod's own account)")
	cmd.Flags().StringVar(&f.context, "context", "", "the kubeconfig's context (default: the current one)")
}

func (f *clusterFlags) loader() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = f.kubeconfig
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: f.context})
}

var errNoCluster = errors.New("no cluster is configured: pass --kubeconfig, or set KUBECONFIG")

func (f *clusterFlags) restConfig() (*rest.Config, error) {
	config, err := f.loader().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errNoCluster
	}
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w; check --kubeconfig and --context", err)
	}
	config.UserAgent, config.WarningHandler = "drover", rest.NoWarnings{}
	return config, nil
}

func (f *clusterFlags) connect() (*live.Client, error) {
	config, err := f.restConfig()
	if err != nil {
		return nil, err
	}
	config.UserAgent = "drover-cli"
	return live.Connect(config)
}

func (f *clusterFlags) view(ctx context.Context) (*live.View, error) {
	client, err := f.connect()
	if err != nil {
		return nil, err
	}
	return live.NewView(ctx, client), nil
}

// probeTimeout is how long a command, or a shell's completion, waits for a cluster that it can do without.
const probeTimeout = 3 * time.Second

// probe is connect, and fails unless the cluster answers soon.
func (f *clusterFlags) probe(ctx context.Context) (*live.Client, error) {
	client, err := f.connect()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	_, err = client.Version(ctx)
	return client, err
}
