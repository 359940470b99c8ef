package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/spf13/cobra"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/inspect/console"
	"github.com/drover-io/drover/pkg/internal/inspect/input"
	"github.com/drover-io/drover/pkg/internal/inspect/lint"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/preview"
	"github.com/drover-io/drover/pkg/internal/migrate/preflight"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
	"github.com/drover-io/drover/pkg/internal/source/sops"
)

type checkFlags struct {
	readFlags
	files fileFlags
}

func checkCommand() *cobra.Command {
	var f checkFlags
	cmd := &cobra.Command{
		Use:   "check [-f FILE]",
		Short: "Check files, or a running Fleet or helm-controller before moving to Drover",
		Long: `With files it needs no cluster, and reports by line: unknown and misplaced keys with their
likely spelling, fields that are unsupported, targets that can never match, and a dependsOn that
names nothing. Only for a dependency that is not among the files does it ask the cluster, if there is
one. It reads Fleet's and helm-controller's objects, Rotations, Notifiers and fleet.yaml.
If SOPS_AGE_KEY_FILE is set, it also reports encrypted files beside a fleet.yaml that do not decrypt.

Without files it reads a running installation, in every namespace unless -n names one, and
reports what Drover would adopt, what would behave differently, what is unsupported, which
chart sources it cannot reach, and what must be stopped first. It builds each GitRepo, and
lists for each release the objects that would be added, changed or pruned. It also reports
mistakes in copies, Rotations, Notifiers and dependsOn. It changes nothing.

Exit status: 0 for no findings, 1 for findings, 2 for an error.`,
		Example: `  drover check -f kafka.yaml
  drover check -R -f .
  drover check --context production`,
		RunE: f.run,
	}
	f.add(cmd)
	f.files.add(cmd)
	cmd.Flags().Lookup("namespace").Usage = "the namespace to report on (default: all)"
	return errorsExitTwo(cmd)
}

func (f *checkFlags) run(cmd *cobra.Command, args []string) error {
	report, findings, err := f.report(cmd, slices.Concat(f.files.paths, args))
	if err != nil {
		return err
	}
	if err := f.print(cmd, report); err != nil || findings == 0 {
		return err
	}
	return errFound
}

func (f *checkFlags) report(cmd *cobra.Command, paths []string) (report console.Report, findings int, err error) {
	if len(paths) > 0 {
		set, err := input.Read(paths, f.files.recursive, cmd.InOrStdin())
		if err != nil {
			return nil, 0, err
		}
		if len(set.Documents)+len(set.Broken)+len(set.FleetFiles) == 0 {
			return nil, 0, errors.New("the files are empty, so nothing was checked: check what wrote them")
		}
		checked := lint.Check(set, f.storedBundles(cmd))
		for _, name := range set.FleetFiles {
			for _, w := range bundledir.LeftOut(name, sops.KeysFromEnvironment()) {
				checked.Findings = append(checked.Findings, input.Finding{File: w.File, Message: w.Message})
			}
		}
		return checked, len(checked.Findings), nil
	}
	view, err := f.view(cmd.Context())
	if err != nil {
		return nil, 0, fmt.Errorf("%w; to check files instead, give -f", err)
	}
	if f.allNamespaces {
		f.namespace = ""
	}
	checked, err := preflight.Check(preview.New(view, view), f.namespace)
	if err != nil {
		return nil, 0, err
	}
	return checked, checked.Findings(), nil
}

// storedBundles connects only when it is called, and gives up on a cluster that does not answer soon.
func (f *checkFlags) storedBundles(cmd *cobra.Command) lint.Stored {
	connect := sync.OnceValue(func() *live.View {
		client, err := f.probe(cmd.Context())
		if err != nil {
			return nil
		}
		return live.NewView(cmd.Context(), client)
	})
	return func(namespace string) ([]*fleet.Bundle, bool) {
		view := connect()
		if view == nil {
			return nil, false
		}
		bundles, err := view.DependableFrom(cmp.Or(namespace, f.defaultNamespace()))
		return bundles, err == nil
	}
}
