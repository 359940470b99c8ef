package release

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	// finalizerPatience is how long finalizers may take before that is a failure. A load balancer's or a claim's often takes half of it.
	finalizerPatience = time.Minute
	maxTerminating    = 5
)

// checkTerminated keeps an uninstall from ending while finalizers hold some of the objects that it has deleted.
// After a failure the release keeps its records, and the next attempt asks again.
func (op *operation) checkTerminated(finalized []item) error {
	var stuck []string
	progress := op.newProgress()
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
		if finalized = left; recent && progress.due() {
			progress.say(describeTerminating(stuck))
		}
		return !recent, nil
	})
	if err != nil && !errors.Is(err, errTimedOut) || len(stuck) == 0 {
		return err
	}
	return fmt.Errorf("%s; run the controller that handles those finalizers, or remove them", describeTerminating(stuck))
}

func describeTerminating(objects []string) string {
	objects = slices.Sorted(slices.Values(objects))
	if extra := len(objects) - maxTerminating; extra > 0 {
		objects = append(objects[:maxTerminating], fmt.Sprintf("and %d more", extra))
	}
	return "still terminating: " + strings.Join(objects, ", ")
}
