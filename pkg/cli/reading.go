package cli

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-io/drover/pkg/internal/inspect/console"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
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

// warnIfNoServer warns if no server runs for the objects or, without objects, if none runs at all.
func warnIfNoServer(cmd *cobra.Command, view *live.View, objects ...metav1.Object) {
	if missing := view.NoServer(objects...); missing != nil {
		warn(cmd, "Warning", missing.Message)
	}
}

// objectName accepts NAME, KIND/NAME and, as kubectl does, KIND NAME.
func objectName(args []string) (string, error) {
	if len(args) > 2 || len(args) == 2 && strings.Contains(args[0]+args[1], "/") {
		return "", errors.New("give one object, as NAME or KIND/NAME")
	}
	return strings.Join(args, "/"), nil
}

// completionTimeout keeps a cluster that is down from hanging the user's shell.
const completionTimeout = 3 * time.Second

// complete asks the cluster for the words that a shell offers. Errors give none.
func (f *readFlags) complete(words func(view *live.View, typed string) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		client, err := f.connect()
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		offered := words(live.NewView(ctx, client), typed)
		offered = slices.DeleteFunc(offered, func(word string) bool { return !strings.HasPrefix(word, typed) })
		slices.Sort(offered)
		return slices.Compact(offered), cobra.ShellCompDirectiveNoFileComp
	}
}

func (f *readFlags) completeKind(name string) cobra.CompletionFunc {
	return f.complete(func(view *live.View, _ string) (names []string) {
		kind, _ := live.KindNamed(name)
		query := live.Query{Kind: kind}
		if kind.Namespaced {
			query.Namespace = f.namespace
		}
		objects, _ := view.Objects(query)
		for _, object := range objects {
			names = append(names, object.GetName())
		}
		return names
	})
}

// completeName offers KIND/NAME for the first argument, and with bare also NAME.
func (f *readFlags) completeName(bare bool) cobra.CompletionFunc {
	offer := f.complete(func(view *live.View, typed string) (names []string) {
		objects, _, _ := view.Listed(f.scope())
		for _, object := range objects {
			if bare && !strings.Contains(typed, "/") {
				names = append(names, object.GetName())
			} else {
				names = append(names, strings.ToLower(live.KindOf(object).Kind)+"/"+object.GetName())
			}
		}
		return names
	})
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return offer(cmd, args, typed)
	}
}
