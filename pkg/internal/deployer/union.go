package deployer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/base/redact"
	"github.com/drover-io/drover/pkg/internal/deployer/connection"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/staging"
	"github.com/drover-io/drover/pkg/internal/release"
)

// annotationKeptBy lists the deployments with keepResources that hold a copy, or held it when they went. Such a copy is never pruned.
const annotationKeptBy = "drover.io/kept-by"

// outcome is how one copy stands.
type outcome struct {
	// sourceNamespace is that of the source which has the destination.
	sourceNamespace string
	// uid is empty if the copy is not there.
	uid types.UID
	// digest is of the content. It stays in memory, and in the data of release records.
	digest  string
	secrets redact.Values
	// borrowed marks an equal copy that is in another Cluster's set.
	borrowed bool
	// sourceUID is that of the source as it was staged.
	sourceUID types.UID
	// isSource marks a destination that is the source's own place, on the management cluster. Nothing is ever written there.
	isSource bool
	// everHeld marks a copy that has been in the set since the deployer started.
	everHeld bool
	// ceded marks a copy that a chart is taking over just now.
	ceded bool
	err   error
}

func (o outcome) sameAs(other outcome) bool {
	return o.sourceNamespace == other.sourceNamespace && o.uid == other.uid && o.digest == other.digest && fmt.Sprint(o.err) == fmt.Sprint(other.err)
}

// change is what a deployment wants of a sync, besides its claim.
type change struct {
	by string
	// drop leaves the claim, once the sync has succeeded. With markKept those copies stay for good.
	drop     []copyID
	markKept bool
	// fromChart are objects that the deployment's chart has given up, and that become copies.
	fromChart []copyID
}

// claimant is one deployment's claim on one copy.
type claimant struct {
	claim
	name string
	uid  types.UID
}

func (c *copies) setFor(namespace string) applyset.Set {
	d := c.deployer
	return applyset.Set{
		Purpose: connection.PurposeDelivered, Owner: fleet.GroupVersion.WithKind("Cluster"),
		Namespace: d.Cluster.Namespace, Name: d.Cluster.Name, Scope: d.Identity + "/" + namespace,
	}
}

// takeTurn waits until no other sync works on a namespace.
func (c *copies) takeTurn(namespace string) *union {
	for {
		c.mu.Lock()
		u := c.unionLocked(namespace)
		c.mu.Unlock()
		u.turn.Lock()
		c.mu.Lock()
		current := c.unions[namespace] == u
		c.mu.Unlock()
		if current {
			return u
		}
		u.turn.Unlock()
	}
}

// sync applies the union of a namespace's claims. pruneErr is about copies that nobody claims any more.
func (c *copies) sync(ctx context.Context, namespace string, ch change) (outcomes map[copyID]outcome, pruneErr, err error) {
	u := c.takeTurn(namespace)
	defer u.turn.Unlock()
	set := c.setFor(namespace)
	live, err := c.delivered.Sets.Members(ctx, set)
	if err != nil {
		return nil, nil, err
	}

	claimants := c.claimants(u, ch)
	for key := range live {
		id := copyID{key.Kind, key.Name}
		if claimants[id] == nil {
			claimants[id] = []claimant{}
		}
	}
	outcomes = map[copyID]outcome{}
	var members []applyset.Member
	for id, all := range claimants {
		member, o, declared := c.member(namespace, id, all, live[applyset.Key{Kind: id.kind, Namespace: namespace, Name: id.name}], u.outcomes[id], ch)
		if declared {
			members = append(members, member)
		}
		if len(all) > 0 {
			outcomes[id] = o
		}
	}
	result, err := c.delivered.Sets.Apply(ctx, set, members)
	if err != nil {
		return nil, nil, err
	}

	for _, member := range members {
		key := applyset.KeyOf(member.Object)
		id := copyID{key.Kind, key.Name}
		if o, claimed := outcomes[id]; claimed && !member.Hold {
			outcomes[id] = o.after(member, result.Live[key], result.Failed[key], live[key])
			delete(result.Failed, key)
		}
	}
	pruneErr = result.Err()
	c.record(namespace, u, outcomes, result.Recreated, ch, pruneErr == nil)
	return outcomes, pruneErr, nil
}

func (c *copies) claimants(u *union, ch change) map[copyID][]claimant {
	c.mu.Lock()
	defer c.mu.Unlock()
	claimants := map[copyID][]claimant{}
	for _, name := range slices.Sorted(maps.Keys(u.claims)) {
		for id, uid := range u.claims[name].copies {
			if name != ch.by || !slices.Contains(ch.drop, id) {
				claimants[id] = append(claimants[id], claimant{claim: *u.claims[name], name: name, uid: uid})
			}
		}
	}
	return claimants
}

// member declares one copy. live is nil unless the copy is in the set. Without declared, the copy is pruned.
func (c *copies) member(namespace string, id copyID, all []claimant, live applyset.Object, last outcome, ch change) (m applyset.Member, o outcome, declared bool) {
	held := applyset.Member{Object: staging.Blank(id.kind, namespace, id.name), Hold: true}
	o.sourceNamespace, o.everHeld = sourceFor(all, live), last.everHeld || live != nil
	o.isSource = last.isSource && o.sourceNamespace == namespace
	holders := slices.DeleteFunc(slices.Clone(all), func(h claimant) bool { return h.name == nobody || h.sourceNamespace != o.sourceNamespace })
	if last.ceded {
		return held, last, true
	}
	keepers := keepersAfter(live, holders, id, ch)
	if len(holders) == 0 && len(keepers) == 0 {
		return held, o, len(all) > 0 || live != nil && slices.Contains(c.declaredIn(namespace), id)
	}

	var obj applyset.Object
	if staged := c.staged(id, o.sourceNamespace); staged != nil {
		o.sourceUID = staging.SourceUID(staged)
		if !staging.IsWithdrawn(staged) || live != nil || slices.ContainsFunc(holders, func(h claimant) bool { return h.uid != "" }) {
			obj = staging.Delivered(staged, namespace, id.name)
		}
	}
	// It is remembered, since a source that is deleted or replaced goes before its staged copy says so.
	o.isSource = o.isSource || o.sourceUID != "" && slices.ContainsFunc(holders, func(h claimant) bool { return h.uid == o.sourceUID })
	if o.isSource && live == nil {
		if obj != nil {
			o = o.showing(obj, o.sourceUID)
		}
		return held, o, false
	}
	if obj == nil || len(holders) == 0 {
		if live == nil {
			return held, o, false
		}
		// The content stays as it is, and only the marks may change.
		obj = staging.SameContent(live)
	}
	annotations := map[string]string{staging.AnnotationSource: o.sourceNamespace + "/" + id.name}
	if len(keepers) > 0 {
		annotations[annotationKeptBy] = strings.Join(keepers, ",")
	}
	obj.SetAnnotations(annotations)
	obj.SetLabels(fleetLabel(live, holders))
	adopt := func(found applyset.Object) bool {
		if found.GetUID() == o.sourceUID || c.takenByChart(id, found) {
			return false
		}
		return slices.Contains(ch.fromChart, id) && found.GetLabels()[applyset.LabelSet] == "" || c.mayAdopt(id, found, obj, holders, last)
	}
	// With Helm's marks on it, its former release would prune it.
	return applyset.Member{Object: obj, Exact: true, Adopt: adopt, FormerOwner: release.IsHelmMark}, o, true
}

// sourceFor returns the namespace of the source that has a destination: the first to claim it keeps it.
func sourceFor(all []claimant, live applyset.Object) string {
	if live != nil {
		present, _, _ := strings.Cut(live.GetAnnotations()[staging.AnnotationSource], "/")
		if len(all) == 0 || len(keepersOf(live)) > 0 || slices.ContainsFunc(all, func(h claimant) bool { return h.name == nobody || h.sourceNamespace == present }) {
			if present != "" {
				return present
			}
		}
	}
	source := ""
	for _, h := range slices.Backward(all) {
		if h.uid != "" {
			return h.sourceNamespace
		}
		if h.name != nobody {
			source = h.sourceNamespace
		}
	}
	return source
}

func keepersOf(live metav1.Object) []string {
	if live == nil {
		return nil
	}
	return strings.FieldsFunc(live.GetAnnotations()[annotationKeptBy], func(r rune) bool { return r == ',' })
}

// keepersAfter returns who keeps a copy. Only a deployment itself ever takes its name off the list.
func keepersAfter(live applyset.Object, holders []claimant, id copyID, ch change) []string {
	keepers := keepersOf(live)
	set := func(name string, keeps bool) {
		if keepers = slices.DeleteFunc(keepers, func(keeper string) bool { return keeper == name }); keeps {
			keepers = append(keepers, name)
		}
	}
	for _, h := range holders {
		set(h.name, h.keep)
	}
	if slices.Contains(ch.drop, id) {
		set(ch.by, ch.markKept && live != nil)
	}
	slices.Sort(keepers)
	return keepers
}

// fleetLabel names one holder, as Fleet would. It stays the same one for as long as it can.
func fleetLabel(live applyset.Object, holders []claimant) map[string]string {
	var name string
	for _, h := range holders {
		if validation.IsValidLabelValue(h.name) == nil && (name == "" || live != nil && live.GetLabels()[fleet.LabelFleetCopy] == h.name) {
			name = h.name
		}
	}
	if name == "" {
		return nil
	}
	return map[string]string{fleet.LabelFleetCopy: name}
}

// staged returns a source's staged copy, or nil.
func (c *copies) staged(id copyID, sourceNamespace string) applyset.Object {
	inbox, name := c.deployer.Inbox, naming.StagedCopy(id.kind, sourceNamespace, id.name)
	if id.kind == "Secret" {
		if secret := inbox.Secret(name); secret != nil {
			return secret
		}
	} else if configMap := inbox.ConfigMap(name); configMap != nil {
		return configMap
	}
	return nil
}

// after fills in what the apply made of a member. before is the copy as the set held it, if it did.
func (o outcome) after(member applyset.Member, written applyset.Object, err error, before applyset.Object) outcome {
	o.err, o.everHeld = err, o.everHeld || written != nil
	if foreign, ok := errors.AsType[*applyset.ForeignError](err); ok {
		switch {
		case foreign.Live.GetUID() == o.sourceUID:
			written, o.isSource, o.err = foreign.Live, true, nil
		case sameSource(foreign.Live, member.Object) && digestOf(foreign.Live) == digestOf(member.Object):
			written, o.borrowed, o.err = foreign.Live, true, nil
		}
	}
	if written == nil {
		written = before
	}
	if written == nil {
		return o
	}
	if errors.As(err, new(*applyset.AlteredError)) {
		// Its content changes with each write, and a chart that looks it up must not be upgraded each time.
		return o.showing(member.Object, written.GetUID())
	}
	return o.showing(written, written.GetUID())
}

// showing returns the outcome of a copy that is there with obj's content.
func (o outcome) showing(obj applyset.Object, uid types.UID) outcome {
	o.uid, o.digest = uid, digestOf(obj)
	if secret, ok := obj.(*corev1.Secret); ok {
		o.secrets = redact.FromData(secret.Data)
	}
	return o
}

func dataOf(obj applyset.Object) map[string][]byte {
	configMap, ok := obj.(*corev1.ConfigMap)
	if !ok {
		return obj.(*corev1.Secret).Data
	}
	data := map[string][]byte{}
	maps.Copy(data, configMap.BinaryData)
	for key, value := range configMap.Data {
		data[key] = []byte(value)
	}
	return data
}

func digestOf(obj applyset.Object) string {
	var parts []string
	if secret, ok := obj.(*corev1.Secret); ok {
		parts = append(parts, string(secret.Type))
	}
	data := dataOf(obj)
	for _, key := range slices.Sorted(maps.Keys(data)) {
		parts = append(parts, key, string(data[key]))
	}
	return naming.Hash(parts...)
}

// record takes a sync's outcomes into the claims, and wakes the deployments that they concern.
func (c *copies) record(namespace string, u *union, outcomes map[copyID]outcome, recreated []applyset.Key, ch change, dropped bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if held := u.claims[ch.by]; held != nil && dropped && len(ch.drop) > 0 {
		held.copies = maps.Clone(held.copies)
		maps.DeleteFunc(held.copies, func(id copyID, _ types.UID) bool { return slices.Contains(ch.drop, id) })
		if len(held.copies) == 0 {
			c.dropClaimLocked(holder{namespace, ch.by})
		}
	}
	for name, held := range u.claims {
		for id := range held.copies {
			o, synced := outcomes[id]
			if !synced || name == nobody {
				continue
			}
			if o.uid != "" && o.sourceNamespace == held.sourceNamespace {
				held.copies[id] = o.uid
			}
			key := applyset.Key{Kind: id.kind, Namespace: namespace, Name: id.name}
			if slices.Contains(recreated, key) {
				c.notices[name] = append(c.notices[name], release.Notice{
					Reason: release.ReasonRecreated, Message: fmt.Sprintf("Recreated the copy %s, because its type or its immutable content changed", key),
				})
			}
			if name != ch.by && !o.sameAs(u.outcomes[id]) {
				c.deployer.releases.Add(name)
			}
		}
	}
	u.outcomes = outcomes
	if len(u.claims) == 0 {
		delete(c.unions, namespace)
	}
}

// anyKept reports whether a namespace holds a copy that is never to be pruned.
func (c *copies) anyKept(ctx context.Context, namespace string) bool {
	members, err := c.delivered.Sets.Members(ctx, c.setFor(namespace))
	return err != nil || slices.ContainsFunc(slices.Collect(maps.Values(members)), func(live applyset.Object) bool { return len(keepersOf(live)) > 0 })
}
