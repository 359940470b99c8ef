package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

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
		if kind == live.KindFor[fleet.Cluster]() {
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
		objects, _, _ := view.Declared(f.scope())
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
