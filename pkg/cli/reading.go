package cli

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover-io/drover/pkg/internal/inspect/console"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/release"
)

// readFlags are kubectl's flags, for the commands that only read.
type readFlags struct {
	clusterFlags
	namespace     string
	allNamespaces bool
	output        format
}

// format is the value of -o.
type format string

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "format" }

func (f *format) Set(value string) error {
	if value != "json" && value != "yaml" {
		return errors.New("use json or yaml")
	}
	*f = format(value)
	return nil
}

func (f *readFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	f.clusterFlags.add(cmd)
	flags.StringVarP(&f.namespace, "namespace", "n", "", "the namespace (default: the context's)")
	flags.BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "look in every namespace")
	flags.VarP(&f.output, "output", "o", "print json or yaml instead of text")
	// These fail only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{"json", "yaml"}, cobra.ShellCompDirectiveNoFileComp))
	_ = cmd.RegisterFlagCompletionFunc("namespace", f.completeKind("Namespace"))
	_ = cmd.RegisterFlagCompletionFunc("context", func(*cobra.Command, []string, string) (names []string, _ cobra.ShellCompDirective) {
		config, _ := f.loader().RawConfig()
		for name := range config.Contexts {
			names = append(names, name)
		}
		slices.Sort(names)
		return names, cobra.ShellCompDirectiveNoFileComp
	})
}

// defaultNamespace is -n, or else the context's.
func (f *readFlags) defaultNamespace() string {
	if f.namespace != "" {
		return f.namespace
	}
	if namespace, _, err := f.loader().Namespace(); err == nil {
		return namespace
	}
	return "default"
}

// scope is the namespace to search, or "" for all.
func (f *readFlags) scope() string {
	if f.allNamespaces {
		return ""
	}
	return f.defaultNamespace()
}

func (f *readFlags) print(cmd *cobra.Command, report console.Report) error {
	return console.New(cmd.OutOrStdout()).Write(report, string(f.output))
}

func warn(cmd *cobra.Command, label string, lines ...string) {
	for _, line := range lines {
		console.New(cmd.ErrOrStderr()).Line(console.Yellow, "%s: %s", label, line)
	}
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

// objectName accepts NAME, KIND/NAME and, as kubectl does, KIND NAME.
func objectName(args []string) (string, error) {
	if len(args) > 2 || len(args) == 2 && strings.Contains(args[0]+args[1], "/") {
		return "", errors.New("give one object, as NAME or KIND/NAME")
	}
	return strings.Join(args, "/"), nil
}
