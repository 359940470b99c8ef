package rollout

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

const (
	// DefaultDeadline is how long an update may take to become Ready.
	DefaultDeadline = 10 * time.Minute
	// RetryGrace is how long an error that the deployer retries may last. One
	// refused request should not roll a fleet back.
	RetryGrace = 15 * time.Second
)

// AnnotationStandingError is on a deployment for which no revision can be made, for a
// reason that is not the present rollout's. It goes when the error does.
const AnnotationStandingError = "drover.io/standing-error"

// Waves is the wave rollback setting of one Bundle.
type Waves struct {
	On       bool
	Deadline time.Duration
}

// ParseWaves reads the annotations that ask for wave rollback.
func ParseWaves(annotations map[string]string) (Waves, error) {
	waves := Waves{Deadline: DefaultDeadline}
	var err error
	if s, ok := annotations[fleet.AnnotationRollbackOnFailure]; ok {
		if waves.On, err = strconv.ParseBool(strings.TrimSpace(s)); err != nil {
			return waves, fmt.Errorf(`annotation %s is %.40q; set it to "true" or "false"`,
				fleet.AnnotationRollbackOnFailure, s)
		}
	}
	if s, ok := annotations[fleet.AnnotationProgressDeadline]; ok && waves.On {
		if waves.Deadline, err = time.ParseDuration(strings.TrimSpace(s)); err != nil || waves.Deadline <= 0 {
			return waves, fmt.Errorf("annotation %s is %.40q; set it to a positive duration, such as 10m",
				fleet.AnnotationProgressDeadline, s)
		}
	}
	return waves, nil
}

// Update is a cluster that has been given the new revision in place of a Ready
// one, and is not Ready with it.
type Update struct {
	Cluster string
	// Since is when it was released, or when it last stopped being Ready.
	Since time.Time
	// Failed says that the deployer gave up.
	Failed bool
	// RetryingSince is when an error began that may yet pass, if there is one.
	RetryingSince time.Time
	// Message is the error, or what is not ready.
	Message string
}

// Verdict is what the updates under way mean for their rollout.
type Verdict struct {
	// Cause is why the rollout has to be rolled back; empty if it may go on.
	Cause string
	// Late says that the cause is the deadline.
	Late bool
	// Recheck is when the verdict can change by time alone; zero if never.
	Recheck time.Duration
}

// Judge looks for a failed update. An error is a better cause than lateness, so it wins.
func (w Waves) Judge(updates []Update, now time.Time) Verdict {
	var verdict Verdict
	soonest := func(d time.Duration) {
		if verdict.Recheck == 0 || d < verdict.Recheck {
			verdict.Recheck = d
		}
	}
	for _, u := range updates {
		failed := u.Failed
		if !u.RetryingSince.IsZero() {
			left := max(u.RetryingSince.Sub(now), u.Since.Sub(now)) + min(RetryGrace, w.Deadline)
			failed = failed || left <= 0
			soonest(left)
		}
		if failed {
			return Verdict{Cause: fmt.Sprintf("the update failed on cluster %s: %s", u.Cluster, u.Message)}
		}
		if left := u.Since.Sub(now) + w.Deadline; left > 0 {
			soonest(left)
		} else if !verdict.Late {
			verdict.Late = true
			cause := fmt.Sprintf("cluster %s was not Ready within the progress deadline of %s: %s",
				u.Cluster, w.Deadline, u.Message)
			verdict.Cause = strings.TrimSuffix(cause, ": ")
		}
	}
	if verdict.Late {
		verdict.Recheck = 0
	}
	return verdict
}
