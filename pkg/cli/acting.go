package cli

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-io/drover/pkg/internal/inspect/action"
	"github.com/drover-io/drover/pkg/internal/inspect/console"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

var errOneObject = errors.New("give one object, as NAME or KIND/NAME")

// actionFlags are the flags of the commands that change one object.
type actionFlags struct{ readFlags }

func (f *actionFlags) add(cmd *cobra.Command) {
	f.clusterFlags.add(cmd)
	cmd.Flags().StringVarP(&f.namespace, "namespace", "n", "", "the namespace (default: the context's)")
	// This fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc("namespace", f.completeKind("Namespace"))
}

// resolve connects, and finds the one object of the given kinds that the arguments name.
func (f *readFlags) resolve(cmd *cobra.Command, args []string, kinds ...string) (*live.View, metav1.Object, error) {
	name, err := objectName(args)
	if err != nil || name == "" {
		return nil, nil, errOneObject
	}
	client, err := f.connect()
	if err != nil {
		return nil, nil, err
	}
	view := live.NewView(cmd.Context(), client)
	object, err := action.Resolve(view, f.defaultNamespace(), name, kinds...)
	if err == nil {
		warnIfNoServer(cmd, view, object)
	}
	return view, object, err
}

// completeKinds offers NAME, or KIND/NAME once a slash is typed, for the first argument.
func (f *readFlags) completeKinds(kinds ...string) cobra.CompletionFunc {
	offer := f.complete(func(view *live.View, typed string) (names []string) {
		for _, word := range kinds {
			kind, _ := live.KindNamed(word)
			prefix := ""
			if strings.Contains(typed, "/") {
				prefix = strings.ToLower(word) + "/"
			}
			objects, _ := view.Objects(live.Query{Kind: kind, Namespace: f.defaultNamespace()})
			for _, object := range objects {
				names = append(names, prefix+object.GetName())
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

// perform carries an action out, and says what has happened.
func perform(cmd *cobra.Command, view *live.View, planned *action.Action) error {
	warnings, err := planned.Run(cmd.Context(), view.Client)
	warn(cmd, "Note", slices.Concat(planned.Warnings, warnings)...)
	if err != nil {
		return err
	}
	console.New(cmd.OutOrStdout()).Line(console.Green, "%s: %s.", planned.Object, planned.Result)
	return nil
}
