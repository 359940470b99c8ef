package action

import (
	"fmt"
	"strings"
	"testing"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
)

func TestWhatIsApproved(t *testing.T) {
	next := &drover.Approval{Wave: "us", Token: "token"}
	soaking := []drover.WaveStatus{{Name: "eu", Phase: drover.Soaking}}
	approved := []drover.WaveStatus{{Name: "eu", Phase: drover.Soaking, Approved: true}}
	for _, c := range []struct {
		status     drover.RotationStatus
		wave, want string
	}{
		{drover.RotationStatus{Phase: drover.AwaitingApproval, NextApproval: next}, "", "token"},
		{drover.RotationStatus{Phase: drover.AwaitingApproval, NextApproval: next}, "eu", "wave us next, and --wave says eu"},
		{drover.RotationStatus{Phase: drover.Progressing, NextApproval: next, Waves: soaking}, "", "token"},
		{drover.RotationStatus{Phase: drover.Progressing, NextApproval: next, Waves: approved}, "", "add --wave us"},
		{drover.RotationStatus{Phase: drover.Progressing, NextApproval: next, Waves: approved}, "us", "token"},
		{drover.RotationStatus{Phase: drover.Complete}, "", "is Complete, and no wave awaits approval"},
		{drover.RotationStatus{Phase: drover.RolledBack, NextApproval: next}, "", "is RolledBack"},
	} {
		if got := fmt.Sprint(nextApproval(c.status, c.wave)); !strings.Contains(got, c.want) {
			t.Errorf("%+v with --wave %q: got %s, want %s", c.status, c.wave, got, c.want)
		}
	}
}
