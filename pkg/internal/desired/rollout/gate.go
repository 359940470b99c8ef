package rollout

import (
	"cmp"
	"fmt"
	"time"
)

// Gate is what one partition waits for, before it starts and before the next one does.
type Gate struct {
	// Hold, if set, says why the partition cannot start.
	Hold string
	// AfterReady lets the partition start only when all before it are wholly Ready.
	AfterReady bool
	// NeedsApproval says that the partition asks for an approval, and has none for this change.
	NeedsApproval bool
	// Soak is how long the partition has to stay wholly Ready.
	Soak time.Duration
	// ReadySince is Partition.ReadySince of the last step. The caller stores it, so that a restart resumes the soak.
	ReadySince time.Time
}

type Progress int

const (
	// Blocked waits for an earlier partition.
	Blocked Progress = iota
	// Held has its turn, and its Gate holds it.
	Held
	// AwaitingApproval has its turn, and lacks its approval.
	AwaitingApproval
	// Updating has members that are outdated or not Ready.
	Updating
	// Soaking is wholly Ready, and has not been for long enough.
	Soaking
	// Done is wholly Ready, and has soaked.
	Done
)

func (g Gate) shut() bool { return g.Hold != "" || g.NeedsApproval }

// stop keeps a partition from starting, and says why.
func (g Gate) stop(p *Partition) string {
	if g.Hold != "" {
		p.Progress = Held
		return g.Hold
	}
	p.Progress = AwaitingApproval
	return fmt.Sprintf("partition %q needs approval", p.Name)
}

// soak takes a partition that is wholly Ready, and says why the next one has to wait, if it does.
func (g Gate) soak(p *Partition, now time.Time) string {
	p.Progress = Done
	if g.Soak <= 0 || len(p.Members) == 0 {
		return ""
	}
	if p.ReadySince = cmp.Or(g.ReadySince, now); now.Sub(p.ReadySince) >= g.Soak {
		return ""
	}
	p.Progress = Soaking
	return fmt.Sprintf("partition %q has to stay Ready for %s", p.Name, g.Soak)
}
