package deployer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/drover-io/drover/pkg/internal/release"
	"github.com/drover-io/drover/pkg/internal/site"
)

const (
	// sweepEvery costs no request while there is nothing to remove.
	sweepEvery = 2 * time.Minute
	// maxLeftovers is how many a condition names.
	maxLeftovers = 10
)

// leftover is a release or a copy that bears another identity.
type leftover struct {
	name string
	// near marks one of this Cluster's workspace. It is likelier an earlier Cluster's than another installation's, and is named first.
	near bool
}

// sweep removes the releases and copies that bear this Cluster's identity and have no
// deployment, and reports those that bear another.
func (d *Deployer) sweep(ctx context.Context) error {
	d.chores.AddAfter(chore{do: sweep}, wait.Jitter(sweepEvery, 0.5))
	found, err := d.Site.Releases.Releases(ctx, release.Secrets)
	if err != nil {
		return err
	}
	declared, present := map[string]bool{}, map[string]bool{}
	for _, bd := range d.Inbox.Deployments() {
		declared[d.ownerOf(bd).Marks().Owner], present[bd.Name] = true, true
	}
	var orphans []release.Found
	var leftovers []leftover
	scope := release.Owner{Scope: d.Identity}.Marks().Scope
	for _, r := range found {
		switch {
		case !r.Marks.OfKind(ownerKind) || r.Open || declared[r.Marks.Owner]:
		case r.Marks.Scope == scope:
			orphans = append(orphans, r)
		default:
			leftovers = append(leftovers, leftover{"release " + r.String(), strings.HasPrefix(r.OwnerName, ownerKind+" "+d.Cluster.Namespace+"/")})
		}
	}
	err = d.removeOrphans(ctx, orphans, present)
	d.reportLeftovers(append(leftovers, d.strangeCopies(ctx)...), err)
	return err
}

func (d *Deployer) removeOrphans(ctx context.Context, orphans []release.Found, present map[string]bool) error {
	if len(orphans) == 0 && len(d.copies.holdersBeyond(present)) == 0 {
		return nil
	}
	confirmed, err := d.Inbox.Confirm(ctx, d.Identity)
	if err != nil {
		return err
	}
	declared := map[string]bool{}
	for _, bd := range confirmed {
		declared[d.ownerOf(&bd).Marks().Owner], present[bd.Name] = true, true
	}
	var errs []error
	stillRunning := map[string]bool{}
	for _, orphan := range orphans {
		if declared[orphan.Marks.Owner] {
			continue
		}
		d.Log.WithField("release", orphan.String()).Infof("Removing a release whose deployment is gone: it was of %s", orphan.OwnerName)
		if err := d.Site.Releases.Sweep(ctx, orphan); err != nil {
			errs, stillRunning[orphan.Namespace] = append(errs, err), true
		}
	}
	for _, holder := range d.copies.holdersBeyond(present) {
		if !stillRunning[holder.namespace] {
			errs = append(errs, d.copies.abandon(ctx, holder))
		}
	}
	return errors.Join(errs...)
}

// strangeCopies names the copies that some other Cluster delivered, and that no deployer here looks after.
func (d *Deployer) strangeCopies(ctx context.Context) (found []leftover) {
	sets := d.copies.delivered.Sets
	for _, set := range sets.Sets(site.PurposeDelivered) {
		if d.copies.delivered.Serves(site.IdentityOf(set)) {
			continue
		}
		members, _ := sets.Members(ctx, set)
		for key, live := range members {
			if len(keepersOf(live)) == 0 {
				found = append(found, leftover{key.String(), set.Namespace == d.Cluster.Namespace})
			}
		}
	}
	return found
}

func (d *Deployer) reportLeftovers(found []leftover, sweepErr error) {
	var near, far, parts []string
	for _, l := range found {
		if l.near {
			near = append(near, l.name)
		} else {
			far = append(far, l.name)
		}
	}
	slices.Sort(near)
	slices.Sort(far)
	if names := append(near, far...); len(names) > 0 {
		if extra := len(names) - maxLeftovers; extra > 0 {
			names = append(names[:maxLeftovers], fmt.Sprintf("and %d more", extra))
		}
		parts = append(parts, "Left untouched, since another Drover installation or an earlier Cluster deployed them: "+
			strings.Join(names, ", ")+". Declare them under the same names to adopt them, or remove them yourself")
	}
	if sweepErr != nil {
		parts = append(parts, "Removing what no deployment declares failed: "+sweepErr.Error())
	}
	d.editContact(func(c *Contact) { c.Leftovers, c.Swept = strings.Join(parts, ". "), true })
}
