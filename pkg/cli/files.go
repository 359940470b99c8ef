package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-io/drover/pkg/internal/inspect/input"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

type fileFlags struct {
	paths     []string
	recursive bool
}

func (f *fileFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringArrayVarP(&f.paths, "filename", "f", nil, "a file, a folder, or - for standard input; can be repeated")
	cmd.Flags().BoolVarP(&f.recursive, "recursive", "R", false, "also read the folders below those of -f")
	_ = cmd.MarkFlagFilename("filename", "yaml", "yml", "json")
}

// given is what -f and PATH name.
type given struct {
	documents []input.Document
	// folders are to be built into Bundles.
	folders []string
}

// read takes each PATH for a folder to build, unless it is a file of objects.
func (f *fileFlags) read(cmd *cobra.Command, args []string, flags *readFlags) (given, error) {
	if len(f.paths)+len(args) == 0 {
		return given{}, fmt.Errorf("nothing to %s: give -f FILE, or the PATH of a folder with a fleet.yaml", cmd.Name())
	}
	var g given
	paths := slices.Clone(f.paths)
	for _, path := range args {
		if info, err := os.Stat(path); path == "-" || err == nil && !info.IsDir() {
			paths = append(paths, path)
		} else {
			g.folders = append(g.folders, path)
		}
	}
	set, err := input.Read(paths, f.recursive, cmd.InOrStdin())
	if err != nil {
		return g, err
	}
	for _, file := range set.FleetFiles {
		g.folders = append(g.folders, filepath.Dir(file))
	}
	problems := set.Broken
	for _, d := range set.Documents {
		for _, finding := range d.Findings {
			if finding.Fatal {
				problems = append(problems, errors.New(finding.String()))
			} else {
				warn(cmd, "Warning", finding.String())
			}
		}
		switch {
		case d.Object != nil:
			problems = append(problems, place(&d, flags))
			g.documents = append(g.documents, d)
		case d.Kind == "" && len(d.Findings) == 0 && !slices.Contains(set.FleetFiles, d.File):
			problems = append(problems, errors.New(d.At("",
				"this document has no apiVersion and kind; for a fleet.yaml, give its folder as PATH").String()))
		}
	}
	if len(g.documents)+len(g.folders) == 0 && errors.Join(problems...) == nil {
		return g, errors.New("the files hold no object that Drover reads, such as a HelmOp, a HelmChart or a GitRepo")
	}
	return g, errors.Join(problems...)
}

// place gives an object its namespace, as kubectl does.
func place(d *input.Document, flags *readFlags) error {
	switch namespace := d.Object.GetNamespace(); {
	case !live.KindOf(d.Object).Namespaced:
		d.Object.SetNamespace("")
	case namespace == "":
		d.Object.SetNamespace(flags.defaultNamespace())
	case flags.namespace != "" && flags.namespace != namespace:
		return errors.New(d.At("metadata.namespace",
			"this %s is in namespace %s, and -n says %s: leave -n out", d.Kind, namespace, flags.namespace).String())
	}
	return nil
}

// applyTo shows the documents applied, and returns their objects as they would be stored.
func (g given) applyTo(view *live.View) ([]metav1.Object, error) {
	var objects []metav1.Object
	for _, d := range g.documents {
		object, err := view.Apply(d.Object, d.JSON)
		if err != nil {
			return nil, err
		}
		replaced := func(earlier metav1.Object) bool { return live.RefOf(earlier) == live.RefOf(object) }
		objects = append(slices.DeleteFunc(objects, replaced), object)
	}
	return objects, nil
}

func (g given) has(kind string) bool {
	return slices.ContainsFunc(g.documents, func(d input.Document) bool { return d.Kind == kind })
}
