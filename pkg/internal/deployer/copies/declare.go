package copies

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/release"
)

// annotationKeptBy lists the deployments with keepResources that hold a copy, or held it when they were removed.
// Such a copy is never pruned.
const annotationKeptBy = "drover.io/kept-by"

// destination is what a sync knows of one copy.
type destination struct {
	ID
	namespace string
	claimants []claimant
	// live is nil unless the copy is in the set.
	live applyset.Object
	// last is the outcome of the sync before.
	last outcome
}

// isUnaccounted reports whether the copy is there, and no status accounted for it at the start.
func (d destination) isUnaccounted() bool {
	return d.live != nil && slices.ContainsFunc(d.claimants, func(c claimant) bool { return c.deployment == nobody })
}

// declare returns a copy's member of the apply set, and what is known of its outcome before the apply.
// Without a member the copy is pruned, or not created.
func declare(options *Options, req request, d destination) (*applyset.Member, outcome) {
	untouched := &applyset.Member{Object: desired.BlankCopy(d.Kind, d.namespace, d.Name), Hold: true}
	if slices.ContainsFunc(d.claimants, func(c claimant) bool { return c.yielded }) {
		return untouched, d.last
	}
	o := outcome{source: d.source(options.Inbox), everHeld: d.last.everHeld || d.live != nil}
	if o.firstDigest, o.synced = d.last.firstDigest, true; !d.last.synced && d.live != nil {
		o.firstDigest = digestOf(d.live)
	}
	// It is remembered, since a source that is deleted or replaced goes before its staged copy says so.
	o.isSource = d.last.isSource && d.hasNameOf(o.source)
	holders := slices.DeleteFunc(slices.Clone(d.claimants), func(c claimant) bool {
		return c.deployment == nobody || !c.uses(o.source)
	})
	for _, c := range holders {
		o.holders = append(o.holders, c.deployment)
	}
	for _, c := range d.claimants {
		if c.deployment != nobody && c.wanted != o.source && canDeliver(options.Inbox, c.claimedCopy) {
			o.clashing = append(o.clashing, c.deployment)
		}
	}
	keepers := d.keepersAfter(req, holders)
	if len(holders) == 0 && len(keepers) == 0 {
		if len(d.claimants) > 0 || d.live != nil && IsListed(options.Inbox, d.namespace, d.ID) {
			return untouched, o
		}
		return nil, o
	}

	var obj applyset.Object
	if staged := stagedCopy(options.Inbox, o.source); staged != nil {
		o.sourceUID = desired.CopySourceUID(staged)
		deliveredBefore := d.live != nil || slices.ContainsFunc(holders, func(c claimant) bool { return c.uid != "" })
		if deliveredBefore || !desired.IsWithdrawnCopy(staged) {
			obj = desired.DeliveredCopy(staged, d.namespace, d.Name)
			o.version = staged.GetAnnotations()[fleet.AnnotationContentVersion]
			o.restart = staged.GetAnnotations()[fleet.AnnotationRestartOnChange] == "true"
		}
	}
	if o.sourceUID != "" && slices.ContainsFunc(holders, func(c claimant) bool { return c.uid == o.sourceUID }) {
		o.isSource = true
	}
	if o.isSource && d.live == nil {
		if obj != nil {
			o = o.withContent(obj, o.sourceUID)
		}
		return nil, o
	}
	if obj == nil || len(holders) == 0 {
		if d.live == nil {
			return nil, o
		}
		// The content stays as it is, and only the labels and annotations may change.
		obj = desired.SameContent(d.live)
	}
	annotations := o.source.Annotations()
	if len(keepers) > 0 {
		annotations[annotationKeptBy] = strings.Join(keepers, ",")
	}
	obj.SetAnnotations(annotations)
	obj.SetLabels(fleetLabel(d.live, holders))
	if d.isUnaccounted() && !IsListed(options.Inbox, d.namespace, d.ID) {
		// Its holders claim it only as a precaution, and the sweep needs the label to tell whose copy it was.
		obj.SetLabels(fleetLabel(d.live, []claimant{{deployment: d.live.GetLabels()[fleet.LabelFleetCopy]}}))
	}
	adopt := func(found applyset.Object) bool {
		if found.GetUID() == o.sourceUID || d.wasSource(found, o.source) || takenByChart(options.Inbox, d.ID, found) {
			return false
		}
		return slices.Contains(req.fromChart, d.ID) && !inAnySet(found) || mayAdopt(options, found, obj, holders, d.last)
	}
	// With Helm's marks on the copy, the release that it was taken from would prune it.
	return &applyset.Member{Object: obj, Exact: true, Adopt: adopt, FormerOwner: release.IsHelmMark}, o
}

// keepersAfter returns who keeps the copy once req is carried out. Only a deployment itself takes its name off the list.
func (d destination) keepersAfter(req request, holders []claimant) []string {
	keepers := keepersOf(d.live)
	set := func(deployment string, keeps bool) {
		if keepers = slices.DeleteFunc(keepers, func(keeper string) bool { return keeper == deployment }); keeps {
			keepers = append(keepers, deployment)
		}
	}
	for _, c := range holders {
		set(c.deployment, c.keepResources)
	}
	if slices.Contains(req.drop, d.ID) {
		set(req.deployment, req.markKept && d.live != nil)
	}
	slices.Sort(keepers)
	return keepers
}

func keepersOf(live metav1.Object) []string {
	if live == nil {
		return nil
	}
	return strings.FieldsFunc(live.GetAnnotations()[annotationKeptBy], func(r rune) bool { return r == ',' })
}

// fleetLabel names one holder, as Fleet would. It stays the same one for as long as it can.
func fleetLabel(live applyset.Object, holders []claimant) map[string]string {
	var name string
	for _, c := range holders {
		present := live != nil && live.GetLabels()[fleet.LabelFleetCopy] == c.deployment
		if validation.IsValidLabelValue(c.deployment) == nil && (name == "" || present) {
			name = c.deployment
		}
	}
	if name == "" {
		return nil
	}
	return map[string]string{fleet.LabelFleetCopy: name}
}

// stagedCopy returns a source's staged copy, or nil.
func stagedCopy(inbox Inbox, source desired.CopySource) applyset.Object {
	name := source.StagedName()
	if source.Kind == "Secret" {
		if secret := inbox.Secret(name); secret != nil {
			return secret
		}
	} else if configMap := inbox.ConfigMap(name); configMap != nil {
		return configMap
	}
	return nil
}
