package bundledir

import (
	"fmt"
	"path"
	"slices"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// rawFiles is what raw rendering makes of a Bundle's literal files.
type rawFiles struct {
	// objects holds the file of each object, by kind and name.
	objects map[[2]string]string
	// skipped holds, by file, the metadata.name of each document that is not empty and is no object. It can be "".
	skipped map[string][]string
}

// CheckSkipped refuses a build that would prune an object only because its document is now skipped,
// as when it has lost its apiVersion. deployed are the resources of the Bundle that it would replace.
func (b Built) CheckSkipped(deployed []fleet.BundleResource) error {
	if len(deployed) == 0 || slices.Equal(deployed, b.Bundle.Spec.Resources) {
		return nil
	}
	before, _ := decode(deployed) // what cannot be decoded deploys nothing
	now, _ := decode(b.Bundle.Spec.Resources)
	var checked []style
	for _, selection := range selectionsOf(&b.Bundle.Spec) {
		s, err := styleOf(now, selection)
		if was, _ := styleOf(before, selection); err != nil || !s.raw() || !was.raw() || slices.Contains(checked, s) {
			continue
		}
		checked = append(checked, s)
		if err := lostBySkipping(before, now, s.overlayNames()); err != nil {
			return fault.Permanent("%w", err)
		}
	}
	return nil
}

func lostBySkipping(beforeFiles, nowFiles files, overlays []string) error {
	now := readRaw(nowFiles, overlays)
	if len(now.skipped) == 0 {
		return nil
	}
	before := readRaw(beforeFiles, overlays)
	var faults []string
	for object, held := range before.objects {
		if _, kept := now.objects[object]; kept {
			continue
		}
		for name, skipped := range now.skipped {
			// The file may have been renamed in the same commit.
			if name == held && len(skipped) > len(before.skipped[name]) ||
				slices.Contains(skipped, object[1]) && !slices.Contains(before.skipped[name], object[1]) {
				faults = append(faults, fmt.Sprintf("%s holds a document that is skipped, so %s %s would be pruned",
					name, object[0], object[1]))
			}
		}
	}
	if len(faults) == 0 {
		return nil
	}
	return fmt.Errorf("%s: give each document an apiVersion and a kind, and a file of its own if an overlay patches it; "+
		"to remove the object, delete the document", slices.Min(faults))
}

func readRaw(all files, overlays []string) rawFiles {
	read := rawFiles{objects: map[[2]string]string{}, skipped: map[string][]string{}}
	f, err := overlay(withoutHidden(all), overlays, "")
	if err != nil {
		return read // such a target is not deployed to
	}
	for _, name := range f.names() {
		if rendered, templated := rawUse(f, name); !rendered || templated {
			continue
		}
		found, skipped, _ := documentsIn(name, f[name])
		for _, m := range found {
			read.objects[[2]string{m.kind, m.name}] = name
		}
		if len(skipped) > 0 {
			read.skipped[name] = skipped
		}
	}
	for _, name := range patchedInPart(all, overlays) {
		documents, _ := filledDocuments(name, all[name])
		for _, document := range documents[1:] {
			object, _ := document.(values.Tree)
			read.skipped[name] = append(read.skipped[name], nameOf(object))
		}
	}
	return read
}

// patchedInPart returns the files of several documents that the overlays patch, which keeps the first alone.
func patchedInPart(all files, overlays []string) (names []string) {
	for _, overlay := range overlays {
		for _, file := range all.below(path.Join(overlaysDir, overlay)).names() {
			if base, isPatch := patchTarget(file); isPatch && !slices.Contains(names, base) {
				if documents, _ := filledDocuments(base, all[base]); len(documents) > 1 {
					names = append(names, base)
				}
			}
		}
	}
	return names
}
