package cli

import (
	"github.com/spf13/cobra"

	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/plan"
	"github.com/drover-io/drover/pkg/internal/inspect/preview"
)

type diffFlags struct {
	readFlags
	files             fileFlags
	delete, brief     bool
	name, kubeVersion string
	controllerName    string
}

func diffCommand() *cobra.Command {
	var f diffFlags
	cmd := &cobra.Command{
		Use:   "diff (-f FILE | PATH...)",
		Short: "Show what a change would do to every cluster, before it is applied",
		Long: `Plans what applying the files, or committing the folders of PATH, would do: which clusters
gain or lose a release, and which objects and copies are created, changed, recreated or pruned.
Clusters with the same outcome are shown once, and removals come first. Clusters, ClusterGroups,
Policies, Secrets and ConfigMaps among the files count for every release that they affect.
For new content in a Secret or ConfigMap, and for a Rotation, it shows the waves and the workloads
that would restart.

It reads only the management cluster, and says what it cannot know from there.

Exit status: 0 for no change, 1 for changes, 2 for an error.`,
		Example: `  drover diff -f kafka.yaml
  drover diff --delete -f traefik-config.yaml
  drover diff apps/web                      # from the root of the Git checkout`,
		RunE: f.run,
	}
	f.add(cmd)
	f.files.add(cmd)
	cmd.Flags().BoolVar(&f.delete, "delete", false, "plan deleting the objects instead of applying them")
	cmd.Flags().BoolVar(&f.brief, "brief", false, "name the objects, and leave the diffs out")
	cmd.Flags().StringVar(&f.controllerName, "controller-name", "", "the server's --controller-name, if it has one")
	addBuildFlags(cmd, &f.name, &f.kubeVersion)
	return errorsExitTwo(cmd)
}

func (f *diffFlags) run(cmd *cobra.Command, args []string) error {
	given, err := f.files.read(cmd, args, &f.readFlags)
	if err != nil {
		return err
	}
	client, err := f.connect()
	if err != nil {
		return err
	}
	version, err := kubeVersion(cmd.Context(), f.kubeVersion, client)
	if err != nil {
		return err
	}
	base := live.NewView(cmd.Context(), client)
	p := preview.New(base.Fork(), base)
	request := plan.Request{Delete: f.delete, ControllerName: f.controllerName, KubeVersion: version}
	if f.delete {
		for _, d := range given.documents {
			p.View.Delete(d.Object)
			request.Objects = append(request.Objects, d.Object)
		}
	} else if request.Objects, err = given.applyTo(p.View); err != nil {
		return err
	}
	if len(given.folders) > 0 {
		if request.Build, err = p.Folders(preview.Folders{Paths: given.folders, Namespace: f.namespace, Name: f.name}); err != nil {
			return err
		}
	}
	result, err := plan.Make(p, request)
	if err != nil {
		return err
	}
	warn(cmd, "Warning", result.Warnings...)
	result.Brief = f.brief
	if err := f.print(cmd, result); err != nil {
		return err
	}
	if result.Err() == nil && result.Changes {
		return errFound
	}
	return result.Err()
}
