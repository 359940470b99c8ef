package release

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	// finalizerPatience is how long finalizers may take before their object is reported.
	finalizerPatience = 10 * time.Second
	maxTerminating    = 5
)

// checkTerminated keeps an uninstall from ending while finalizers hold some of the objects that it has deleted.
// It waits only briefly, so that status names them. The release keeps its records, and the next attempt asks again.
func (op *operation) checkTerminated(finalized []item) error {
	var stuck []string
	err := op.poll(finalizerPatience, func() (bool, error) {
		var left []item
		var recent bool
		stuck = nil
		for _, i := range finalized {
			live, err := op.objects.get(i)
			if err != nil {
				return false, err
			}
			// One that is not being deleted is a new one, such as a controller's.
			if live != nil && live.GetDeletionTimestamp() != nil {
				left = append(left, i)
				stuck = append(stuck, fmt.Sprintf("%s (finalizers: %s)", i.id(), strings.Join(live.GetFinalizers(), ", ")))
				recent = recent || time.Since(live.GetDeletionTimestamp().Time) < finalizerPatience
			}
		}
		finalized = left
		return !recent, nil
	})
	if err != nil && !errors.Is(err, errTimedOut) || len(stuck) == 0 {
		return err
	}
	slices.Sort(stuck)
	if extra := len(stuck) - maxTerminating; extra > 0 {
		stuck = append(stuck[:maxTerminating], fmt.Sprintf("and %d more", extra))
	}
	return fmt.Errorf("still terminating: %s; run the controller that handles those finalizers, or remove them", strings.Join(stuck, ", "))
}
