package target

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

const nameRule = "use at most 253 lower-case letters, digits, dashes and dots"

func isName(name string) bool { return len(validation.IsDNS1123Subdomain(name)) == 0 }

// CheckCopy says why no cluster could use the name, as or keys of an entry of downstreamResources, or is nil.
func CheckCopy(entry fleet.DownstreamResource) error {
	if entry.As != "" && !isName(entry.As) {
		return fmt.Errorf("as %.300q is not a name, and cannot be a template: %s", entry.As, nameRule)
	}
	// Taking it for no limit would send everything, where the author may have meant nothing.
	if entry.Keys != nil && len(entry.Keys) == 0 {
		return errors.New("keys is empty: list the keys to copy, or leave the field out to copy all")
	}
	for _, key := range entry.Keys {
		if len(validation.IsConfigMapKey(key)) > 0 {
			return fmt.Errorf("keys has %.300q, which is not a key: "+
				"use letters, digits, dashes, dots and underscores", key)
		}
	}
	return values.CheckText("name", entry.Name)
}

// resolveCopies turns the entries into those of one cluster, in place. Entries that mean the same
// come out the same, so that the order of keys is no part of a deployment's ID.
func resolveCopies(entries []fleet.DownstreamResource, c *fleet.Cluster) error {
	for i, written := range entries {
		entry, err := resolveCopy(written, c)
		if err != nil {
			return fmt.Errorf("downstreamResources: %s %.300q: %w", written.Kind, written.Name, err)
		}
		entries[i] = entry
		for _, other := range entries[:i] {
			if copyKey(other) == copyKey(entry) && !sameSource(other, entry) {
				return fmt.Errorf("downstreamResources: two entries clash over the copy %s %q, "+
					"with different sources or keys: give one of them another name with as",
					entry.Kind, entry.CopyName())
			}
		}
	}
	return nil
}

func resolveCopy(entry fleet.DownstreamResource, c *fleet.Cluster) (fleet.DownstreamResource, error) {
	if err := CheckCopy(entry); err != nil {
		return entry, err
	}
	if values.Templated(entry.Name) {
		cluster, err := templateInputs(c)
		if err != nil {
			return entry, err
		}
		var seeded bool
		cluster.Seeded = &seeded
		switch entry.Name, err = values.Text("name", entry.Name, cluster); {
		case err != nil:
			return entry, err
		case seeded:
			return entry, errors.New("a name cannot use random or time functions")
		case !isName(entry.Name):
			return entry, fmt.Errorf("the template gives %.300q, which is not a name: %s", entry.Name, nameRule)
		}
	}
	if entry.As == entry.Name {
		entry.As = ""
	}
	entry.Keys = keySet(entry)
	return entry, nil
}

func keySet(entry fleet.DownstreamResource) []string {
	return slices.Compact(slices.Sorted(slices.Values(entry.Keys)))
}

func copyKey(entry fleet.DownstreamResource) [2]string {
	return [2]string{strings.ToLower(entry.Kind), entry.CopyName()}
}

func sameSource(a, b fleet.DownstreamResource) bool {
	return a.Name == b.Name && slices.Equal(keySet(a), keySet(b))
}

// mergeCopies lets an entry replace those below it that have its copy's name.
// Entries of one list that clash all stay, so that they are reported.
func mergeCopies(base, over []fleet.DownstreamResource) []fleet.DownstreamResource {
	merged := mergeByKey(base, over, copyKey)
	for _, entry := range over {
		kept := func(other fleet.DownstreamResource) bool {
			return copyKey(other) == copyKey(entry) && sameSource(other, entry)
		}
		if !slices.ContainsFunc(merged, kept) {
			merged = append(merged, entry)
		}
	}
	return merged
}
