package web

import (
	"cmp"
	"fmt"
	"slices"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// tone is a CSS class, which stands for a colour and a shape.
type tone string

const (
	toneBad    tone = "bad"
	toneAway   tone = "away"
	toneWarn   tone = "warn"
	toneAsk    tone = "ask"
	toneBusy   tone = "busy"
	toneFrozen tone = "frozen"
	toneHeld   tone = "held"
	toneIdle   tone = "idle"
	toneOK     tone = "ok"
)

var mostUrgentFirst = []tone{toneBad, toneAway, toneWarn, toneAsk, toneBusy, toneFrozen, toneHeld, toneIdle, toneOK}

// state is how something is, as a word with its shape and colour.
type state struct {
	Tone tone
	Word string
}

var (
	stateReady       = state{toneOK, "Ready"}
	stateFailed      = state{toneBad, "Failed"}
	stateUnreachable = state{toneAway, "Unreachable"}
	stateHeld        = state{toneAway, "Held"}
	stateRolledBack  = state{toneBad, "Rolled back"}
	stateDrifted     = state{toneWarn, "Drifted"}
	stateApproval    = state{toneAsk, "Awaiting approval"}
	stateRemovalHeld = state{toneAsk, "Removal held"}
	stateRollingOut  = state{toneBusy, "Rolling out"}
	stateUpdating    = state{toneBusy, "Updating"}
	stateRemoving    = state{toneBusy, "Removing"}
	stateFrozen      = state{toneFrozen, "Frozen"}
	statePaused      = state{toneHeld, "Paused"}
	stateOffSchedule = state{toneHeld, "Window closed"}
	stateWaiting     = state{toneIdle, "Waiting"}
	stateNoClusters  = state{toneIdle, "No clusters"}
	stateUnknown     = state{toneIdle, "Not known"}
)

func stateOutOfReach(clusters int) state { return state{toneAway, number(clusters) + " out of reach"} }

// compare puts the more urgent state first.
func (s state) compare(other state) int {
	if s == other {
		return 0
	}
	return cmp.Or(slices.Index(mostUrgentFirst, s.Tone)-slices.Index(mostUrgentFirst, other.Tone),
		cmp.Compare(s.Word, other.Word))
}

// deploymentState takes objects that are not ready for a failure if their Bundle has failed.
func deploymentState(s fleet.BundleState, failed bool) state {
	switch s {
	case fleet.Ready:
		return stateReady
	case fleet.ErrApplied:
		return stateFailed
	case fleet.Modified:
		return stateDrifted
	case fleet.WaitApplied:
		return stateUpdating
	case fleet.NotReady:
		if failed {
			return state{toneBad, "Not ready"}
		}
		return state{toneBusy, "Not ready"}
	}
	return stateWaiting
}

// phaseState is for a Rotation, a wave or a partition, whose phases have the same names.
func phaseState(phase drover.Phase) state {
	switch phase {
	case drover.Complete:
		return state{toneOK, "Complete"}
	case drover.AwaitingApproval:
		return stateApproval
	case drover.Progressing:
		return stateRollingOut
	case drover.Soaking:
		return state{toneBusy, "Soaking"}
	case drover.Halted:
		return state{toneBad, "Halted"}
	case drover.RolledBack:
		return stateRolledBack
	}
	return stateWaiting
}

func holdState(reason fleet.HoldReason) state {
	switch reason {
	case fleet.HoldFrozen:
		return stateFrozen
	case fleet.HoldOffSchedule:
		return stateOffSchedule
	case fleet.HoldPaused:
		return statePaused
	case fleet.HoldApproval:
		return stateApproval
	case fleet.HoldSoak:
		return phaseState(drover.Soaking)
	case fleet.HoldRemovalLimit, fleet.HoldMissingGroup:
		return stateRemovalHeld
	}
	return stateWaiting
}

// tally counts things by their state, with the most urgent last.
type tally []share

type share struct {
	state
	Count int
}

func (t *tally) add(s state, n int) {
	if n <= 0 {
		return
	}
	i, found := slices.BinarySearchFunc(*t, s, func(have share, s state) int { return s.compare(have.state) })
	if !found {
		*t = slices.Insert(*t, i, share{state: s})
	}
	(*t)[i].Count += n
}

func tallyOf(summary fleet.BundleSummary, failed bool) (t tally) {
	t.add(stateReady, summary.Ready)
	t.add(deploymentState(fleet.NotReady, failed), summary.NotReady)
	t.add(stateUpdating, summary.WaitApplied)
	t.add(stateFailed, summary.ErrApplied)
	t.add(stateDrifted, summary.Modified)
	t.add(stateWaiting, summary.OutOfSync+summary.Pending)
	return t
}

func (t tally) Total() (n int) {
	for _, s := range t {
		n += s.Count
	}
	return n
}

// Done counts what is as it should be.
func (t tally) Done() int { return t.with(toneOK) }

// worst puts clusters that are out of reach after all other trouble, since a large fleet always has some.
func (t tally) worst() state {
	for _, s := range slices.Backward(t) {
		if s.Tone != toneAway && s.Tone != toneOK {
			return s.state
		}
	}
	if len(t) == 0 {
		return stateNoClusters
	}
	return t[len(t)-1].state
}

// with counts what has a tone.
func (t tally) with(wanted tone) (n int) {
	for _, s := range t {
		if s.Tone == wanted {
			n += s.Count
		}
	}
	return n
}

// segment is a part of a bar, in percent of its length.
type segment struct {
	Tone     tone
	X, Width string
}

// Segments fill a bar from the left. What waits comes last.
func (t tally) Segments() (segments []segment) {
	// However few its members, each state stays wide enough to be seen.
	const least = 1.5
	x := 0.0
	for _, waits := range []bool{false, true} {
		for _, s := range t {
			if (s.Tone == toneIdle || s.Tone == toneHeld) == waits {
				width := least + (100-least*float64(len(t)))*float64(s.Count)/float64(t.Total())
				segments = append(segments, segment{s.Tone, fmt.Sprintf("%.1f%%", x), fmt.Sprintf("%.1f%%", width)})
				x += width
			}
		}
	}
	return segments
}
