package status

import fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"

// Cause returns a key that is equal for messages that differ only in numbers, and in the names of what they are about.
func Cause(message string, names ...string) string {
	for _, name := range names {
		message = normalizedMessage(fleet.NonReadyResource{Name: name, Message: message})
	}
	return message
}
