package deployer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/release"
)

const (
	// sweepEvery costs no request while there is nothing to remove.
	sweepEvery = 2 * time.Minute
	// sweepGrace gives a deployment that is about to be created again the time to appear.
	sweepGrace = 3 * time.Second
)

// BundleKey returns a deployment's key in its Cluster's status.knownBundles.
func BundleKey(bd *fleet.BundleDeployment) string { return bundleOf(bd).String() }

func ownerMark(bundleKey string) string {
	namespace, name, _ := strings.Cut(bundleKey, "/")
	return release.Owner{Kind: ownerKind, Namespace: namespace, Name: name}.Marks().Owner
}

// removedBundles returns the entries of status.knownBundles that have no deployment.
func removedBundles(cluster *fleet.Cluster, deployments []*fleet.BundleDeployment) map[string]string {
	if cluster == nil {
		return nil
	}
	removed := maps.Clone(cluster.Status.KnownBundles)
	for _, bd := range deployments {
		delete(removed, BundleKey(bd))
	}
	return removed
}

// sweep removes the releases and copies whose deployments were removed without an uninstall,
// and reports what else has no deployment.
func (d *Deployer) sweep(ctx context.Context) error {
	found, err := d.Connection.Releases.Releases(ctx, release.Secrets)
	if err != nil {
		return err
	}
	deployments := d.Inbox.Deployments()
	// These hold the deployments' owner marks, their names, and their release namespaces.
	declared, present, used := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, bd := range deployments {
		used[bd.Spec.Options.ReleaseNamespace()] = true
		declared[d.ownerOf(bd).Marks().Owner], present[bd.Name] = true, true
	}
	var orphans []release.Found
	var leftovers []leftover
	unverified := map[string]bool{}
	scope := ScopeOf(d.Identity)
	for _, r := range found {
		switch {
		case r.Unverified && r.Marks.Scope == scope:
			leftovers = append(leftovers, leftover{release.UnverifiedError{Ref: r.Ref}.Error(), true})
			unverified[r.Namespace] = true
		case !r.Marks.OfKind(ownerKind) || declared[r.Marks.Owner]:
		case r.Marks.Scope == scope:
			orphans = append(orphans, r)
		case !r.Open && !d.sharesCluster(r.Marks.Scope):
			near := used[r.Namespace] || strings.HasPrefix(r.OwnerName, ownerKind+" "+d.Cluster.Namespace+"/")
			leftovers = append(leftovers, releaseLeftover(r, near))
		}
	}
	due := len(orphans) > 0 || len(d.copies.Orphans(present)) > 0 ||
		len(removedBundles(d.Inbox.Cluster(), deployments)) > 0
	if due && d.holdOf(nil) != nil {
		d.tasks.AddAfter(sweepTask, sweepGrace)
	} else if due {
		var unknown []leftover
		unknown, err = d.removeOrphans(ctx, orphans, present, unverified)
		leftovers = append(leftovers, unknown...)
	}
	inUse := func(identity string) bool { return d.sharesCluster(ScopeOf(identity)) }
	for key, workspace := range d.copies.Leftovers(ctx, inUse) {
		leftovers = append(leftovers, copyLeftover(key, used[key.Namespace] || workspace == d.Cluster.Namespace))
	}
	d.reportLeftovers(leftovers, err)
	return err
}

// removeOrphans deals with what has this identity and no deployment. That a deployment is absent does not show that
// someone removed it: a restored etcd snapshot lacks all later ones. So what the Cluster has never known stays,
// and is returned. present holds the names of deployments, and unverified the namespaces with a release that cannot be
// uninstalled.
func (d *Deployer) removeOrphans(
	ctx context.Context, orphans []release.Found, present, unverified map[string]bool,
) (unknown []leftover, err error) {
	cluster, confirmed, err := d.Inbox.Confirm(ctx, d.Identity)
	if err != nil {
		return nil, err
	}
	declared, removed := map[string]bool{}, maps.Clone(cluster.Status.KnownBundles)
	for _, bd := range confirmed {
		declared[d.ownerOf(&bd).Marks().Owner], present[bd.Name] = true, true
		delete(removed, BundleKey(&bd))
	}
	keys, removedNames := map[string]string{}, map[string]bool{}
	for key, name := range removed {
		keys[ownerMark(key)], removedNames[name] = key, true
	}

	var errs []error
	// These are namespaces: with a release that has yet to be uninstalled, and with one that stays.
	uninstalling, occupied := map[string]bool{}, map[string]bool{}
	for _, orphan := range orphans {
		switch key := keys[orphan.Marks.Owner]; {
		case declared[orphan.Marks.Owner]:
		case key == "":
			unknown, occupied[orphan.Namespace] = append(unknown, releaseLeftover(orphan, true)), true
		case orphan.Open:
			// Its deployment's last reconcile has not ended, and starts another sweep when it does.
			uninstalling[orphan.Namespace] = true
		default:
			d.Log.WithField("release", orphan.String()).
				Infof("Removing a release whose deployment is gone: it was of %s", orphan.OwnerName)
			if err := d.Connection.Releases.Sweep(ctx, orphan); err != nil {
				errs, uninstalling[orphan.Namespace] = append(errs, err), true
			}
		}
	}
	for _, claim := range d.copies.Orphans(present) {
		if uninstalling[claim.Namespace] {
			continue
		}
		kept, err := d.copies.Abandon(ctx, claim, func(deployment string) bool {
			// A deployment that is still there no longer lists the copy, but a release that stays may use it.
			return !unverified[claim.Namespace] &&
				(removedNames[deployment] || d.hasDeployment(deployment) && !occupied[claim.Namespace])
		})
		for _, key := range kept {
			unknown = append(unknown, copyLeftover(key, true))
		}
		errs = append(errs, err)
	}
	if err := errors.Join(errs...); err != nil || len(uninstalling) > 0 || len(removed) == 0 {
		return unknown, err
	}
	return unknown, d.Inbox.PatchClusterStatus(ctx, forgetBundles(cluster, removed))
}

// forgetBundles returns the merge patch that takes Bundles out of status.knownBundles.
func forgetBundles(cluster *fleet.Cluster, bundles map[string]string) []byte {
	var patch struct {
		Metadata struct {
			UID types.UID `json:"uid"`
		} `json:"metadata"`
		Status struct {
			KnownBundles map[string]*string `json:"knownBundles"`
		} `json:"status"`
	}
	patch.Metadata.UID, patch.Status.KnownBundles = cluster.UID, map[string]*string{}
	for key := range bundles {
		patch.Status.KnownBundles[key] = nil
	}
	// Strings always encode.
	body, _ := json.Marshal(patch)
	return body
}

// maxLeftovers is how many a condition names.
const maxLeftovers = 10

// leftover is a release or a copy that no deployment looks after, and that is not this Cluster's to remove.
type leftover struct {
	// text names it, with the command that removes it.
	text string
	// near marks one of this Cluster's workspace, or in a namespace that it deploys to.
	// That is more likely an earlier Cluster's than another installation's, and is named first.
	near bool
}

// releaseLeftover advises against hooks, since nobody has verified the record and the user is likely an administrator.
func releaseLeftover(r release.Found, near bool) leftover {
	return leftover{fmt.Sprintf("release %s (helm uninstall -n %s %s --no-hooks)", r.Ref, r.Namespace, r.Name), near}
}

func copyLeftover(key applyset.Key, near bool) leftover {
	text := fmt.Sprintf("%s (kubectl delete -n %s %s %s)", key, key.Namespace, strings.ToLower(key.Kind), key.Name)
	return leftover{text, near}
}

// sharesCluster reports whether a scope is that of a Cluster of this installation that stands for the same cluster.
func (d *Deployer) sharesCluster(scope string) bool {
	cluster := d.Inbox.ClusterWith(scope)
	return cluster != nil && (cluster.Status.ClusterUID == "" || cluster.Status.ClusterUID == d.Connection.ClusterUID())
}

func (d *Deployer) reportLeftovers(found []leftover, sweepErr error) {
	var near, far, parts []string
	for _, l := range found {
		if l.near {
			near = append(near, l.text)
		} else {
			far = append(far, l.text)
		}
	}
	slices.Sort(near)
	slices.Sort(far)
	if names := slices.Compact(append(near, far...)); len(names) > 0 {
		parts = append(parts, "Left untouched, since another Drover installation or an earlier Cluster deployed them, "+
			"or they are newer than a restored backup. Declare them under the same names to adopt them, "+
			"or review and remove them on that cluster: "+status.JoinSome(names, maxLeftovers, ", "))
	}
	if sweepErr != nil {
		parts = append(parts, "Removing what no deployment declares failed: "+sweepErr.Error())
	}
	d.contact.update(func(c *Contact) { c.Leftovers, c.Swept = strings.Join(parts, ". "), true })
}
