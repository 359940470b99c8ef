package cli

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v2"
	"k8s.io/client-go/rest"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/controllers/bundleset"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/inspect/console"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/source"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
	"github.com/drover-io/drover/pkg/internal/source/sops"
)

func applyCommand() *cobra.Command {
	var flags applyFlags
	cmd := &cobra.Command{
		Use:   "apply [flags] NAME [PATH...]",
		Short: "Build Bundles from directories, and write them to the cluster or a file",
		Long: `Builds a Bundle from each directory with a fleet.yaml, as a GitRepo called NAME would, and
writes them to the management cluster. Bundles of NAME that are no longer found are removed,
unless a directory fails to build. PATH defaults to the working directory.

Files that SOPS has encrypted are decrypted with the age keys in the file that
SOPS_AGE_KEY_FILE names. --output refuses them, since it would show their plain text.

The flags are those of "fleet apply".`,
		Example: `  drover apply -n fleet-default shop apps/web apps/db
  drover apply -o - shop .                  # print the Bundles; needs no cluster
  drover apply --driven-scan shop web:dev.yaml web:prod.yaml`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("a NAME is needed: it prefixes the Bundles' names, as in \"drover apply shop .\"")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			return runApply(cmd, &flags, args[0], args[1:])
		},
	}
	flags.bind(cmd.Flags())
	return cmd
}

func runApply(cmd *cobra.Command, flags *applyFlags, name string, paths []string) error {
	options, warnings, err := flags.options(name, paths)
	if err != nil {
		return err
	}
	if options.Keys = sops.KeysFromEnvironment(); options.Keys != nil && flags.output != "" {
		options.Keys = sops.Refusing(errors.New("--output would show its plain text: " +
			"write the Bundles to a cluster, or look at them with \"drover render\""))
	}
	storage, storageErr := flags.readStorage(cmd.Context())
	options.InRegistry = storage != nil || flags.ociSecret != ""
	var result bundledir.Result
	if flags.rawBundle == "" {
		result = bundledir.BuildLocal(cmd.Context(), options)
	} else {
		data, err := readFileOrStdin(flags.rawBundle, cmd.InOrStdin())
		if err != nil {
			return err
		}
		result = bundledir.FromManifest(flags.rawBundle, data, options)
	}
	for _, w := range append(warnings, result.Warnings...) {
		warn(cmd, "Warning", w.String())
	}

	switch {
	case flags.output != "" && result.Err() != nil:
		// Part of a set, piped on, would pass for the whole.
		return result.Err()
	case flags.output != "":
		return printBundles(result.Bundles, flags.output, cmd.OutOrStdout())
	case len(result.Bundles) == 0:
		return result.Err()
	}
	config, err := flags.restConfig()
	if err != nil {
		return err
	}
	if storageErr != nil {
		return errors.Join(result.Err(), storageErr)
	}
	charts := source.NewCharts(source.Options{Patient: true})
	if storage != nil {
		shown := len(result.Warnings)
		result.Push(cmd.Context(), charts, storage)
		for _, w := range result.Warnings[shown:] {
			warn(cmd, "Warning", w.String())
		}
	}
	pull := func(ctx context.Context, b *fleet.Bundle) ([]fleet.BundleResource, error) {
		if storage == nil {
			return nil, nil
		}
		return bundledir.Pull(ctx, charts, storage, b.Spec.ContentsID)
	}
	extent := bundleset.ExtentOf(result)
	if flags.rawBundle != "" {
		extent = bundleset.Some
	}
	if client, err := live.Connect(config); err == nil {
		// The Bundles may be for Fleet, so only a server that has stopped is worth a warning.
		if missing := live.NewView(cmd.Context(), client).NoServer(&fleet.Bundle{}); missing != nil && missing.Stopped {
			warn(cmd, "Warning", missing.Message)
		}
	}
	err = writeBundles(cmd.Context(), config, options, result.Bundles, extent, pull, console.New(cmd.OutOrStdout()))
	return errors.Join(result.Err(), err)
}

func readFileOrStdin(name string, stdin io.Reader) ([]byte, error) {
	if name == "-" {
		return io.ReadAll(io.LimitReader(stdin, values.MaxSize+1))
	}
	return os.ReadFile(name)
}

func printBundles(built []bundledir.Built, output string, stdout io.Writer) error {
	var text bytes.Buffer
	for _, b := range built {
		object, err := b.Tree()
		if err != nil {
			return err
		}
		document, err := yaml.Marshal(object)
		if err != nil {
			return err
		}
		text.WriteString("---\n")
		text.Write(document)
	}
	if output == "-" {
		_, err := text.WriteTo(stdout)
		return err
	}
	// The values are inline, and may be secret.
	return os.WriteFile(output, text.Bytes(), 0o600)
}

func writeBundles(
	ctx context.Context, config *rest.Config,
	o bundledir.Options, built []bundledir.Built, extent bundleset.Extent,
	pull func(context.Context, *fleet.Bundle) ([]fleet.BundleResource, error), out *console.Printer,
) error {
	var names []string
	for _, b := range built {
		names = append(names, b.Bundle.Name)
	}
	set, err := bundleset.Direct(ctx, config, o.Namespace, o.Name, names)
	if err != nil {
		return err
	}
	set.Pull = pull
	outcome, err := set.Write(ctx, built, extent)
	for _, group := range []struct {
		names []string
		what  string
	}{
		{outcome.Created, "created"},
		{outcome.Updated, "updated"},
		{outcome.Unchanged, "unchanged"},
		{outcome.Donating, "gives objects away: it is upgraded once the Bundles that take them are deployed"},
		{outcome.Retiring, "retiring: it is deleted once the changed Bundles are deployed"},
		{outcome.Deleted, "deleted"},
	} {
		for _, name := range group.names {
			out.Line(console.Plain, "Bundle %s/%s %s", o.Namespace, name, group.what)
		}
	}
	return errors.Join(slices.Concat(outcome.Errors, outcome.Waiting, []error{err})...)
}
