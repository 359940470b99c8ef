package cli

import (
	"cmp"
	"fmt"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"

	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/web"
)

type uiFlags struct {
	readFlags
	listen string
}

func uiCommand() *cobra.Command {
	var f uiFlags
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Serve a web page that shows the fleet, and acts on it",
		Long: `Serves a page with what needs you now, what runs where, each release's waves, history and values,
and where each Secret goes. It can approve, pause, resume, sync, freeze, roll back and confirm a removal.

It prints the address as its first line, and runs until it is interrupted. The address has a random token:
whoever has it sees and does what your kubeconfig may. The page never shows a Secret's value.

Without -n it shows every namespace or, if you may not list across namespaces, the context's.`,
		Example: `  drover ui
  drover ui -n fleet-default --listen 127.0.0.1:8080`,
		Args: cobra.NoArgs,
		RunE: f.run,
	}
	f.addScope(cmd, "show only this namespace")
	flags := cmd.Flags()
	flags.BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "show every namespace, or fail")
	flags.StringVar(&f.listen, "listen", "127.0.0.1:0", "the `ADDRESS` to serve on, where the port 0 is any free one")
	return cmd
}

func (f *uiFlags) run(cmd *cobra.Command, _ []string) error {
	client, err := f.connect()
	if err != nil {
		return err
	}
	namespace, err := f.readableScope(cmd, client)
	if err != nil {
		return err
	}
	config, _ := f.loader().RawConfig()
	// The page says when a watch has failed, and client-go would say it again for every attempt.
	ctx := klog.NewContext(cmd.Context(), logr.Discard())
	err = web.Serve(ctx, web.Options{
		Client: client, KubeContext: cmp.Or(f.context, config.CurrentContext), Namespace: namespace, Listen: f.listen,
		Ready: func(address string, public bool) {
			_, _ = fmt.Fprintln(cmd.OutOrStdout(), address)
			if public {
				warn(cmd, "Warning", "other machines can reach this address, and its token travels unencrypted")
			}
		},
	})
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// readableScope returns the namespace to show, or "" for all. It fails if nothing can be listed there.
func (f *uiFlags) readableScope(cmd *cobra.Command, client *live.Client) (string, error) {
	// No object has this name, so the answer is short however large the fleet is.
	mayList := func(namespace string) (err error) {
		view := live.NewView(cmd.Context(), client)
		for _, kind := range live.Declaring() {
			_, err = view.Objects(live.Query{Kind: kind, Namespace: namespace, Fields: "metadata.name=-"})
			if !apierrors.IsForbidden(err) {
				return err
			}
		}
		return err
	}
	if f.namespace == "" || f.allNamespaces {
		if err := mayList(""); f.allNamespaces || !apierrors.IsForbidden(err) {
			return "", err
		}
	}
	err := mayList(f.defaultNamespace())
	if apierrors.IsForbidden(err) {
		err = fmt.Errorf("you may list no release in namespace %s; name your workspace with -n", f.defaultNamespace())
	}
	return f.defaultNamespace(), err
}
