package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/preview"
	"github.com/drover-io/drover/pkg/internal/release"
)

type renderFlags struct {
	readFlags
	files             fileFlags
	cluster           string
	labels, groups    []string
	name, kubeVersion string
}

func renderCommand() *cobra.Command {
	var f renderFlags
	cmd := &cobra.Command{
		Use:   "render (-f FILE | PATH...)",
		Short: "Print the manifests that a cluster would get",
		Long: `Renders a HelmOp, a HelmChart with its HelmChartConfig, a GitRepo, a Bundle, or the folders of
PATH with their fleet.yaml. Copies come first, then CRDs, objects and hooks. The data of Secrets,
and whatever is made from a Secret's values, is shown as (hidden). A comment gives the source and
keys of a shaped copy, its Rotation and wave, and the workloads that new content restarts.

--cluster renders for a Cluster of the management cluster. --cluster-label alone contacts no
cluster: Secrets, ClusterGroups and Policies then count only if -f gives them.`,
		Example: `  drover render -f kafka.yaml --cluster edge-1
  drover render -f kafka.yaml --cluster-label env=prod
  drover render -f traefik.yaml -f traefik-config.yaml
  drover render apps/web --cluster-label env=dev`,
		RunE: f.run,
	}
	f.add(cmd)
	f.files.add(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.cluster, "cluster", "", "the Cluster to render for")
	flags.StringArrayVar(&f.labels, "cluster-label", nil, "a label of the cluster, as key=value; can be repeated")
	flags.StringSliceVar(&f.groups, "cluster-group", nil, "a ClusterGroup that the cluster counts as a member of")
	addBuildFlags(cmd, &f.name, &f.kubeVersion)
	_ = cmd.RegisterFlagCompletionFunc("cluster", f.completeKind("Cluster"))
	return cmd
}

func addBuildFlags(cmd *cobra.Command, name, kubeVersion *string) {
	cmd.Flags().StringVar(name, "name", "",
		`for PATH: the GitRepo, or the NAME of "drover apply" (default: the one that deploys PATH now)`)
	cmd.Flags().StringVar(kubeVersion, "kube-version", "",
		"the Kubernetes version that charts see (default: the management cluster's)")
}

func (f *renderFlags) run(cmd *cobra.Command, args []string) error {
	choice := preview.ClusterChoice{Name: f.cluster, Groups: f.groups}
	var err error
	if choice.Labels, err = labels.ConvertSelectorToLabelsMap(strings.Join(f.labels, ",")); err != nil {
		return fmt.Errorf("--cluster-label takes key=value: %w", err)
	}
	given, err := f.files.read(cmd, args, &f.readFlags)
	if err != nil {
		return err
	}
	client, err := f.clusterIfUseful(cmd, given)
	if err != nil {
		return err
	}
	if choice.KubeVersion, err = kubeVersion(cmd.Context(), f.kubeVersion, client); err != nil {
		return err
	}
	base := live.NewView(cmd.Context(), client)
	p := preview.New(base.Fork(), base)
	objects, err := given.applyTo(p.View)
	if err != nil {
		return err
	}
	var build *preview.Build
	if len(given.folders) > 0 {
		folders := preview.Folders{Paths: given.folders, Namespace: f.namespace, Name: f.name, AnyCluster: true, Cluster: f.cluster}
		if build, err = p.Folders(folders); build != nil {
			warn(cmd, "Warning", build.Warnings...)
		}
		if err != nil {
			return err
		}
	}
	manifests, err := preview.Render(p, objects, build, choice)
	if err != nil {
		return err
	}
	warn(cmd, "Note", manifests.Notes...)
	if f.output != "" {
		warn(cmd, "Note", manifests.Copies...)
	}
	return f.print(cmd, manifests)
}

// clusterIfUseful returns nil where rendering goes without a cluster.
func (f *renderFlags) clusterIfUseful(cmd *cobra.Command, g given) (*live.Client, error) {
	asked := f.kubeconfig != "" || f.context != ""
	switch {
	case f.cluster != "":
		client, err := f.connect()
		if errors.Is(err, errNoCluster) && g.has("Cluster") {
			return nil, nil
		}
		return client, err
	case len(f.labels)+len(f.groups) > 0 || len(g.documents) == 0 && !asked:
		return nil, nil
	}
	client, err := f.probe(cmd.Context())
	if err == nil || asked {
		return client, err
	}
	if !errors.Is(err, errNoCluster) {
		warn(cmd, "Note", fmt.Sprintf("rendering from the files alone: %v", err))
	}
	return nil, nil
}

// kubeVersion is the user's choice, or else the management cluster's version,
// which is a HelmChart's own and the best guess at the others'.
func kubeVersion(ctx context.Context, chosen string, client *live.Client) (string, error) {
	switch {
	case chosen != "":
		return chosen, nil
	case client == nil:
		return release.DefaultKubeVersion, nil
	}
	return client.Version(ctx)
}
