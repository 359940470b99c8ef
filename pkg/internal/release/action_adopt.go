package release

import "github.com/drover-io/drover/pkg/internal/base/fault"

// adoptIfSame stamps the latest revision, which another Helm wrote, if it has the desired chart and values or the
// desired objects. The release then gets no new revision.
func adoptIfSame(op *operation, chart Chart, adopted stamp) (bool, error) {
	d, latest := op.desired, op.history.latest()
	same, err := hasDesiredChart(op.ctx, d, latest)
	// A record's chart and values do not show whether it was patched.
	patched := len(d.Patches) > 0
	if same = same && !patched; err != nil || !same && chart.PostRender == nil && !patched {
		return false, err
	}
	made, err := renderLike(op, latest, chart)
	switch {
	case fault.IsPermanent(err) && same:
		// A chart may fail to render after an upgrade of Kubernetes. Its release runs on, with an unsigned record.
	case fault.IsPermanent(err), err == nil && !same && !hasObjects(op, latest, made.items):
		return false, nil
	case err != nil:
		return false, err
	default:
		if err := verifyAgainst(op, latest, made); err != nil {
			return false, err
		}
	}

	adopted.Unmatched = made.unmatched
	if adopted.Adopted = true; mentionsLookup(chart.Chart) {
		adopted.Lookups = []string{anyPath}
		adopted.LookupDigest = d.lookupDigest(adopted.Lookups)
	}
	latest.Stamp = &adopted
	latest.setOwner(op.owner)
	if err := op.history.save(latest); err != nil {
		return false, err
	}
	op.journal.notice(ReasonAdopted, "Adopted release %s at revision %d, which is as declared", d.Ref, latest.Version)
	return true, nil
}
