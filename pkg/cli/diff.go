package cli

import (
	"errors"
	"io"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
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

It reads only the management cluster, and says what it cannot know from there, or may not read.
A release of which it cannot tell counts as changed.

-o markdown prints a comment for a pull request. With -o, an error is printed in that format too.

Exit status: 0 for no change, 1 for changes, 2 for an error.`,
		Example: `  drover diff -f kafka.yaml
  drover diff -f kafka.yaml -o markdown > comment.md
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
	output := cmd.Flags().Lookup("output")
	output.Value, output.Usage = diffFormat{&f.output}, "print json, yaml or markdown instead of text"
	usageError := errorsExitTwo(cmd).FlagErrorFunc()
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		readOutputFlag(cmd)
		return usageError(cmd, f.printFailure(cmd, err))
	})
	return cmd
}

// readOutputFlag sets -o from a command line whose parsing has stopped at an earlier flag.
func readOutputFlag(cmd *cobra.Command) {
	args, _ := cmd.Context().Value(argsKey{}).([]string)
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.AddFlagSet(cmd.Flags())
	flags.ParseErrorsAllowlist.UnknownFlags = true
	// The first error is the one that is reported.
	_ = flags.ParseAll(args, func(flag *pflag.Flag, value string) error {
		if flag.Name != "output" {
			return nil
		}
		return flag.Value.Set(value)
	})
}

const markdown format = "markdown"

// diffFormat is format, with markdown.
type diffFormat struct{ *format }

func (f diffFormat) Set(value string) error {
	if value == string(markdown) {
		*f.format = markdown
	} else if f.format.Set(value) != nil {
		return errors.New("use json, yaml or markdown")
	}
	return nil
}

func (f *diffFlags) printPlan(cmd *cobra.Command, result *plan.Plan) error {
	if f.output == markdown {
		_, err := io.WriteString(cmd.OutOrStdout(), result.Markdown())
		return err
	}
	return f.print(cmd, result)
}

// printFailure gives whatever reads the output an error in the format that it expects, and returns that error.
func (f *diffFlags) printFailure(cmd *cobra.Command, err error) error {
	if f.output == "" {
		return err
	}
	return errors.Join(err, f.printPlan(cmd, &plan.Plan{Error: err.Error(), Releases: []plan.Release{}}))
}

func (f *diffFlags) run(cmd *cobra.Command, args []string) error {
	result, err := f.plan(cmd, args)
	if err != nil {
		return f.printFailure(cmd, err)
	}
	warn(cmd, "Warning", result.Warnings...)
	result.Brief = f.brief
	if err := f.printPlan(cmd, result); err != nil {
		return err
	}
	if result.Err() == nil && result.Changes {
		return errFound
	}
	return result.Err()
}

func (f *diffFlags) plan(cmd *cobra.Command, args []string) (*plan.Plan, error) {
	given, err := f.files.read(cmd, args, &f.readFlags)
	if err != nil {
		return nil, err
	}
	client, err := f.connect()
	if err != nil {
		return nil, err
	}
	version, err := kubeVersion(cmd.Context(), f.kubeVersion, client)
	if err != nil {
		return nil, err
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
		return nil, err
	}
	if len(given.folders) > 0 {
		folders := preview.Folders{Paths: given.folders, Namespace: f.namespace, Name: f.name}
		if _, err := live.List[fleet.Bundle](base, f.namespace); live.IsUnread(err) {
			// Someone who may not search all namespaces means their own.
			folders.Namespace = f.defaultNamespace()
		}
		if request.Build, err = p.Folders(folders); err != nil {
			if request.Build != nil {
				warn(cmd, "Warning", request.Build.Warnings...)
			}
			return nil, err
		}
	}
	result, err := plan.Make(p, request)
	if err != nil {
		return nil, err
	}
	if missing := base.NoServer(request.Objects...); missing != nil {
		result.Warnings = append(result.Warnings, missing.Message)
	}
	return result, nil
}
