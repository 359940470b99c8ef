package cli

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover-io/drover/pkg/controllers"
	"github.com/drover-io/drover/pkg/internal/daemon/server"
	"github.com/drover-io/drover/pkg/internal/deployer"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

func serverCommand() *cobra.Command {
	var options server.Options
	var daemon daemonFlags
	var apis []string
	var apiServerCA string
	cmd := &cobra.Command{
		Use:   "server",
		Short: "Run the controllers on a management cluster",
		Long: `Run the controllers on a management cluster.

The server installs its CRDs, creates the workspace fleet-local with the Cluster "local",
and deploys to every Cluster that has a kubeconfig. It stops on SIGTERM.`,
		Example: `  # Serve both APIs on the cluster of the current context
  drover server

  # Serve only HelmCharts, beside a running Fleet
  drover server --controllers=helmchart

  # One process for a trial, which never takes a release off more than three clusters at once
  drover server --kubeconfig mgmt.yaml --listen 127.0.0.1:8080 --leader-elect=false --max-removals 3`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			for _, api := range apis {
				options.APIs = append(options.APIs, controllers.API(api))
			}
			if len(apis) == 0 {
				options.APIs = []controllers.API{controllers.Fleet, controllers.HelmChart}
			}
			if cmd.Flags().Changed("api-server-ca") {
				if options.Fleet.APIServerCA, err = readCA(apiServerCA); err != nil {
					return err
				}
			}
			options.CredentialProviders = daemon.credentialProviders
			if err := options.Validate(); err != nil {
				return err
			}
			if options.Config, options.Log, err = daemon.start(cmd); err != nil {
				return err
			}
			options.Listen, options.Profiling, options.LeaderElect = daemon.listen, daemon.pprof, daemon.leaderElect
			options.Election = daemon.election
			return daemon.logExit(options.Log, server.Run(cmd.Context(), options))
		},
	}
	daemon.add(cmd)
	flags := cmd.Flags()
	flags.StringSliceVar(&apis, "controllers", []string{string(controllers.Fleet), string(controllers.HelmChart)},
		"the APIs to serve: fleet, helmchart or both")
	flags.StringVar(&options.Namespace, "system-namespace", deployer.DefaultAgentNamespace,
		"the namespace of installation-wide objects, such as known SSH hosts")
	flags.StringVar(&options.LeaseNamespace, "leader-elect-namespace", "kube-system", "the namespace of the Leases")
	flags.BoolVar(&options.SkipCRDs, "skip-crds", false, "wait for the CRDs instead of installing them")
	flags.BoolVar(&options.Fleet.SkipLocalCluster, "skip-local-cluster", false,
		"do not create fleet-local, its Cluster and its ClusterGroup")
	flags.StringVar(&options.Fleet.LocalAgentNamespace, "local-agent-namespace", "",
		"the agentNamespace that the Cluster \"local\" is created with, where its service accounts are")
	flags.BoolVar(&options.Fleet.SkipGitRepos, "skip-gitrepos", false, "do not serve GitRepos")
	flags.BoolVar(&options.Fleet.FleetMetrics, "fleet-metrics", false,
		"also serve Fleet's metrics, such as fleet_bundle_state, for its dashboards and alerts")
	flags.StringVar(&options.Fleet.MaxRemovals, "max-removals", "",
		"how many clusters, or what percentage, one retargeting may take a release off without confirmation (default: any)")
	flags.StringVar(&options.Fleet.APIServerURL, "api-server-url", "",
		"where agents reach this cluster's API server (default: where the server does)")
	flags.StringVar(&apiServerCA, "api-server-ca", "",
		"the CA that agents trust there, as a PEM file or PEM text; \"\" for the system's (default: the server's own)")
	flags.BoolVar(&options.Fleet.InsecureSkipHostKeyChecks, "insecure-skip-host-key-checks", false,
		"accept any SSH host key of a Git server")
	flags.StringVar(&options.HelmChart.ControllerName, "controller-name", os.Getenv("CONTROLLER_NAME"),
		"serve the HelmCharts whose managed-by annotation has this name or is absent "+
			"(default: $CONTROLLER_NAME, or helm-controller)")
	flags.StringVar(&options.HelmChart.Namespace, "namespace", "", "serve the HelmCharts of this namespace only")
	flags.StringVar(&options.HelmChart.JobClusterRole, "job-cluster-role", os.Getenv("JOB_CLUSTER_ROLE"),
		"a ClusterRole that limits what HelmCharts may do (default: $JOB_CLUSTER_ROLE, or cluster-admin)")
	return cmd
}

// readCA takes PEM text, or the path of a file that holds some. Its result is never nil.
func readCA(textOrPath string) ([]byte, error) {
	if textOrPath == "" || strings.Contains(textOrPath, "-----BEGIN") {
		return append([]byte{}, textOrPath...), nil
	}
	pem, err := os.ReadFile(textOrPath)
	if err == nil {
		pem, err = values.Normalize(pem)
	}
	if err != nil {
		return nil, fmt.Errorf("--api-server-ca is neither PEM text nor a readable file: %w", err)
	}
	if len(pem) == 0 {
		return nil, fmt.Errorf("--api-server-ca: %s is empty", textOrPath)
	}
	return pem, nil
}
