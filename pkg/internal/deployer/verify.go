package deployer

import (
	"slices"

	"github.com/drover-io/drover/pkg/internal/release"
)

// completeRelease returns the deployment's release with its values and chart, for a pass that has not read them.
func (p *pass) completeRelease() (release.Desired, error) {
	// The steps add to the values, and must start from none each time.
	described := p.desired
	defer func() { p.desired = described }()
	for _, step := range []func() error{p.readValues, p.chooseAccount, p.readValuesFrom, p.chooseChart} {
		if err := step(); err != nil {
			return release.Desired{}, err
		}
	}
	return p.desired, nil
}

// verifyRecord has the record of a release that must not change now checked against its declaration, and signed.
// A failure changes nothing, and the check is made again before anything is done on the record's word.
func (p *pass) verifyRecord(observed release.Result) {
	if !observed.Unverified || p.bd.Spec.DeploymentID == "" || observed.Ref != p.desired.Ref {
		return
	}
	desired, err := p.completeRelease()
	if err == nil {
		var result release.Result
		result, err = p.state.handle.Verify(p.ctx, desired)
		p.notice(result.Notices...)
	}
	if err != nil {
		p.Log.WithField("deployment", p.bd.Name).Warnf("Verifying the record of release %s: %v", observed.Ref, err)
	}
}

// reportUnverified has the Cluster's Leftovers brought up to date when a release was left for want of a signature.
func (p *pass) reportUnverified(result release.Result) {
	if slices.ContainsFunc(result.Notices, func(n release.Notice) bool { return n.Reason == release.ReasonUnverified }) {
		p.chores.Add(chore{do: sweep})
	}
}
