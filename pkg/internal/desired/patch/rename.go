package patch

import (
	"bytes"
	"errors"
	"slices"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

// followRenames points references at the objects that a JSON patch has renamed, as a kustomization does at its end.
// Only a whole build runs that code. It finds the old names in the annotations that the patches have left.
func followRenames(objects []*object) error {
	if !slices.ContainsFunc(objects, func(o *object) bool { return o.renamed }) {
		return nil
	}
	errFailed := errors.New("a patch renames an object, and kustomize cannot tell which references are to it: " +
		"patch them too, or leave the name")
	distinct := resmap.New()
	var members []*object
	for _, o := range objects {
		// A build takes no hook that lacks a name, or has that of another object.
		if !o.IsNilOrEmpty() && o.GetName() != "" && distinct.Append(o.Resource) == nil {
			members = append(members, o)
		}
	}
	text, err := distinct.AsYaml()
	files := filesys.MakeFsInMemory()
	if errors.Join(err, files.WriteFile("/objects.yaml", text),
		files.WriteFile("/kustomization.yaml", []byte("resources: [objects.yaml]"))) != nil {
		return errFailed
	}
	built, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(files, "/")
	if err != nil {
		return errFailed
	}
	for _, o := range members {
		// A build leaves out what is marked as local configuration.
		if after, missing := built.GetByCurrentId(o.CurId()); missing == nil {
			was, _ := o.MarshalJSON() // AsYaml has done the same.
			now, _ := after.MarshalJSON()
			o.Resource, o.changed = after, o.changed || !bytes.Equal(was, now)
		}
	}
	return nil
}
