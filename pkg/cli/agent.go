package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/drover-io/drover/pkg/internal/base/credential"
	"github.com/drover-io/drover/pkg/internal/controllers/registration"
	"github.com/drover-io/drover/pkg/internal/daemon/agent"
	"github.com/drover-io/drover/pkg/internal/deployer"
)

const (
	agentNamespaceVariable = "DROVER_AGENT_NAMESPACE"
	// maxAgentValues is what a Secret can hold.
	maxAgentValues = 1 << 20
)

func agentCommand() *cobra.Command {
	var daemon daemonFlags
	var valuesFile string
	var labels []string
	cmd := &cobra.Command{
		Use:   "agent",
		Short: "Join a cluster to a management cluster, and deploy to it from within",
		Long: `Join a cluster to a management cluster, and deploy to it from within.

The agent joins with a ClusterRegistrationToken's values: those of --values, or else those in
the Secret fleet-agent-bootstrap. It keeps its credential in the Secret fleet-agent, and needs
no values after that. Both Secrets are in cattle-fleet-system, or in $` + agentNamespaceVariable + `.`,
		Example: `  # On the management cluster, take the values of a token
  kubectl -n fleet-default get secret my-token -o jsonpath='{.data.values}' | base64 -d > values.yaml

  # Join the cluster of edge.yaml, and serve it
  drover agent --kubeconfig edge.yaml --values values.yaml --label env=prod --listen 127.0.0.1:8081 --leader-elect=false`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			options := agent.Options{
				Namespace: cmp.Or(os.Getenv(agentNamespaceVariable), deployer.DefaultAgentNamespace),
				Listen:    daemon.listen, Profiling: daemon.pprof, LeaderElect: daemon.leaderElect, Election: daemon.election,
			}
			if problems := validation.IsDNS1123Label(options.Namespace); len(problems) > 0 {
				return fmt.Errorf("$%s is no namespace's name: %s", agentNamespaceVariable, problems[0])
			}
			if options.Labels, err = parseAgentLabels(labels); err != nil {
				return err
			}
			if cmd.Flags().Changed("values") {
				if options.Values, err = readAgentValues(valuesFile); err != nil {
					return fmt.Errorf("--values: %w", err)
				}
			}
			const remedy = "this cluster's agent downloads the chart, so ask the operator to add it to the agent's " +
				"--credential-providers"
			if options.Providers, err = credential.Load(daemon.credentialProviders, remedy); err != nil {
				return err
			}
			if options.Config, options.Log, err = daemon.start(cmd); err != nil {
				return err
			}
			return daemon.logExit(options.Log, agent.Run(cmd.Context(), options))
		},
	}
	daemon.add(cmd)
	cmd.Flags().StringVar(&valuesFile, "values", "",
		"a file with a ClusterRegistrationToken's values (default: the bootstrap Secret)")
	cmd.Flags().StringSliceVar(&labels, "label", nil, "key=value, for the Cluster that joining creates; may be repeated")
	return cmd
}

func parseAgentLabels(pairs []string) (map[string]string, error) {
	labels := map[string]string{}
	for _, pair := range pairs {
		key, value, found := strings.Cut(pair, "=")
		if !found {
			return nil, fmt.Errorf("--label %q has no value: write key=value", pair)
		}
		if err := registration.CheckLabel(key, value); err != nil {
			return nil, fmt.Errorf("--label: %w", err)
		}
		labels[key] = value
	}
	return labels, nil
}

func readAgentValues(path string) (*registration.Values, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, maxAgentValues+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxAgentValues {
		return nil, fmt.Errorf("%s is larger than 1 MiB, which no token's values are", path)
	}
	return registration.ParseValues(path, data)
}
