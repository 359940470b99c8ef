package helmop

import (
	"cmp"
	"maps"
	"time"

	"k8s.io/client-go/tools/cache"

	"github.com/drover-io/drover/pkg/internal/desired"
)

const (
	// editWait is how long an edit waits for a fresh answer when the versions that it has will do.
	editWait    = 2 * time.Second
	minInterval = time.Second
)

type versionOutcome struct {
	// pending is set while the Bundle has to wait for a lookup.
	pending bool
	// known is false while there is nothing to report, and what the status says should stay.
	known   bool
	polling bool
	// changed says that a lookup has just changed a version.
	changed bool
	err     error
}

// resolve adds the latest lookup's answer to the inputs, and starts a lookup if one is due. It never waits for one.
func (v *versionResolver) resolve(in *desired.HelmOpInputs, s *lookupState) versionOutcome {
	out := versionOutcome{known: true}
	if len(in.Ranges) == 0 {
		s.replace(nil)
		return out
	}
	interval, _ := in.Op.Spec.PollingInterval.Parse()
	if out.polling = interval > 0; out.polling {
		interval = max(interval, minInterval)
	}
	l := v.currentLookup(*in, s, interval)
	if l == nil {
		return out
	}
	switch answer := l.answer.Load(); {
	case answer != nil:
		out.changed, out.err = in.Pins.Add(l.in.SpecDigest, answer.versions), answer.err
	case l.previousErr != nil:
		// A retry changes nothing until it has its own answer.
		out.err = l.previousErr
	default:
		waited := v.helmOps.Due(cache.MetaObjectToName(in.Op), l.asked.Add(editWait))
		out.known, out.pending = false, len(in.Pins.Versions) < len(in.Ranges) || in.Pins.Spec != in.SpecDigest && !waited
	}
	in.LookupErr = out.err
	return out
}

// currentLookup returns the lookup that counts for this spec, or nil if none was needed. It starts one that is due.
func (v *versionResolver) currentLookup(in desired.HelmOpInputs, s *lookupState, interval time.Duration) *lookup {
	due := func(t time.Time) bool { return v.helmOps.Due(cache.MetaObjectToName(in.Op), t) }
	next := &lookup{in: in, access: accessDigest(in), asked: time.Now()}

	last := s.latest.Load()
	if last == nil || last.in.SpecDigest != in.SpecDigest ||
		last.in.Verification.Keys.ID() != in.Verification.Keys.ID() {
		s.replace(nil)
		switch {
		case in.Pins.Spec != in.SpecDigest, interval > 0 && due(s.firstPoll(in.Op, interval)):
		case len(in.Pins.Versions) < len(in.Ranges):
			next.kept = maps.Clone(in.Pins.Versions)
		default:
			return nil
		}
		return v.start(s, next)
	}
	answer, sameAccess := last.answer.Load(), last.access == next.access
	if answer == nil && sameAccess {
		return last
	}
	if answer == nil {
		next.previousErr, next.kept, next.polled = last.previousErr, last.kept, last.polled
		return v.start(s, next)
	}
	if next.previousErr = answer.err; answer.err != nil && sameAccess {
		next.failures = last.failures + 1
	}
	switch polled := cmp.Or(last.polled, answer.at); {
	case interval > 0 && due(polled.Add(interval)):
		if answer.err == nil {
			// HelmOps that poll one repository share its index.
			next.maxAge = interval / 2
		}
		v.start(s, next)
	case answer.err != nil && (!sameAccess || due(answer.retryAt)):
		next.kept, next.polled = answer.versions, polled
		if v.start(s, next); !sameAccess {
			return next
		}
	}
	// The last answer is taken even so, or quick polls could replace every answer before it is read.
	return last
}
