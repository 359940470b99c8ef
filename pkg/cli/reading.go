package cli

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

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

const namespaceUsage = "the namespace (default: the context's)"

// addScope adds only the flags that choose the cluster and the namespace.
func (f *readFlags) addScope(cmd *cobra.Command, usage string) {
	f.clusterFlags.add(cmd)
	cmd.Flags().StringVarP(&f.namespace, "namespace", "n", "", usage)
	// This fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc("namespace", f.completeKind("Namespace"))
}

func (f *readFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	f.addScope(cmd, namespaceUsage)
	flags.BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "look in every namespace")
	flags.VarP(&f.output, "output", "o", "print json or yaml instead of text")
	const noFiles = cobra.ShellCompDirectiveNoFileComp
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{"json", "yaml"}, noFiles))
	_ = cmd.RegisterFlagCompletionFunc("context", func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		config, _ := f.loader().RawConfig()
		return slices.Sorted(maps.Keys(config.Contexts)), noFiles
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

var errOneObject = errors.New("give one object, as NAME or KIND/NAME")

// objectName accepts NAME, KIND/NAME and, as kubectl does, KIND NAME.
func objectName(args []string) (string, error) {
	if len(args) > 2 || len(args) == 2 && strings.Contains(args[0]+args[1], "/") {
		return "", errOneObject
	}
	return strings.Join(args, "/"), nil
}

// complete asks the cluster for the words that a shell offers. Errors give none.
func (f *readFlags) complete(words func(view *live.View, typed string) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), probeTimeout)
		defer cancel()
		view, err := f.view(ctx)
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		offered := words(view, typed)
		offered = slices.DeleteFunc(offered, func(word string) bool { return !strings.HasPrefix(word, typed) })
		slices.Sort(offered)
		return slices.Compact(offered), cobra.ShellCompDirectiveNoFileComp
	}
}

func (f *readFlags) completeKind(name string) cobra.CompletionFunc {
	return f.complete(func(view *live.View, _ string) (names []string) {
		kind, _ := live.KindNamed(name)
		objects, _ := view.Objects(live.Query{Kind: kind, Namespace: f.namespace})
		for _, object := range objects {
			names = append(names, object.GetName())
		}
		return names
	})
}

// completeListed is completeObject for all that "drover status" lists.
func (f *readFlags) completeListed(bare bool) cobra.CompletionFunc {
	return f.completeObject(bare, func(view *live.View) []metav1.Object {
		objects, _, _ := view.Listed(f.scope())
		return objects
	})
}

// completeKinds is completeObject for the objects of some kinds.
func (f *readFlags) completeKinds(kinds ...string) cobra.CompletionFunc {
	return f.completeObject(true, func(view *live.View) (all []metav1.Object) {
		for _, word := range kinds {
			kind, _ := live.KindNamed(word)
			objects, _ := view.Objects(live.Query{Kind: kind, Namespace: f.defaultNamespace()})
			all = append(all, objects...)
		}
		return all
	})
}

// completeObject offers KIND/NAME for the first argument. With bare it offers NAME, until a slash is typed.
func (f *readFlags) completeObject(bare bool, list func(*live.View) []metav1.Object) cobra.CompletionFunc {
	offer := f.complete(func(view *live.View, typed string) (names []string) {
		for _, object := range list(view) {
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
