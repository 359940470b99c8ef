package live

import fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"

// DependableFrom returns the Bundles that one of a namespace may depend on. A selector can match those
// of any namespace, so they are all, unless the user may list only that one.
func (v *View) DependableFrom(namespace string) ([]*fleet.Bundle, error) {
	bundles, err := List[fleet.Bundle](v, "")
	if IsUnread(err) {
		return List[fleet.Bundle](v, namespace)
	}
	return bundles, err
}
