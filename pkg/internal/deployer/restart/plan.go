package restart

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/deployer/copies"
)

const (
	// labelPrefix starts the labels that say which content a workload was started with. They are no annotations,
	// because a Deployment gets a new generation from those, and "kubectl rollout undo" would take them back.
	labelPrefix = "started-with.drover.io/"
	// annotationRestartedAt is on the pod template. It is not kubectl's, which a chart may declare.
	annotationRestartedAt = "drover.io/restarted-at"
)

// place names a copy on its cluster.
type place struct {
	namespace string
	copies.ID
}

func placeOf(c copies.Copy) place { return place{c.Namespace, c.ID} }

// Plan holds all that decides about one deployment's restarts during one reconcile. It makes no request.
type Plan struct {
	// Copies are those of the deployment that are in place.
	Copies []copies.Copy
	// Invalid is set if the deployment's annotation is. Nothing is then restarted or forgotten on its account.
	Invalid error

	// all says that the deployment asks for restarts, and not just a Rotation for its own source.
	all bool
	// key makes the labels' versions. It is nil if no copy restarts anything.
	key []byte
	// seen holds each copy's digest at the last reconcile. It stands in for a label that is not there yet.
	seen map[place]string
	// now is what a restart writes into the pod template.
	now string
}

func (p Plan) restarts(c copies.Copy) bool { return p.all || c.Restart }

func (p Plan) find(at place) (copies.Copy, bool) {
	n := slices.IndexFunc(p.Copies, func(c copies.Copy) bool { return placeOf(c) == at })
	if n < 0 {
		return copies.Copy{}, false
	}
	return p.Copies[n], true
}

func labelFor(id copies.ID) string {
	return labelPrefix + strings.ToLower(id.Kind) + "-" + naming.Hash(id.Name)[:16]
}

// mac returns a part of a keyed digest that fits into a label.
func (p Plan) mac(length int, parts ...string) string {
	digest := naming.KeyedDigest(p.key, []byte(naming.Hash(parts...)))
	return digest[len(digest)-length:]
}

// versionPrefix names the format and the key. A version with another prefix says nothing of the content.
func (p Plan) versionPrefix() string { return "v1-" + p.mac(8) + "-" }

// version also covers the copy's place, so that labels do not show which Secrets are equal.
func (p Plan) version(at place, digest string) string {
	return p.versionPrefix() + p.mac(32, at.namespace, at.Kind, at.Name, digest)
}

// marks are the labels of this package that one workload should have.
type marks struct {
	// running is what its pods were started with, and restarted what they would be started with now.
	running, restarted map[string]string
	// changed are the copies in which the two differ, and for which it is due a restart.
	changed []copies.Copy
}

// marksFor goes by a workload's pod template, and by the labels that it has on the cluster.
func (p Plan) marksFor(workload *unstructured.Unstructured, labels map[string]string) marks {
	m := marks{running: map[string]string{}, restarted: map[string]string{}}
	for _, id := range usedBy(workload) {
		at, label := place{workload.GetNamespace(), id}, labelFor(id)
		c, known := p.find(at)
		running := labels[label]
		switch {
		case m.running[label] != "":
			// The workload uses it more than once.
		case known && p.restarts(c):
			if !strings.HasPrefix(running, p.versionPrefix()) {
				running = p.version(at, p.lastSeen(c))
			}
			m.running[label], m.restarted[label] = running, running
			// A copy that cannot be written may hold someone else's edit, which must not reach the pods.
			if now := p.version(at, c.Digest); now != running && !c.Stale {
				m.restarted[label], m.changed = now, append(m.changed, c)
			}
		case running != "" && (!known || p.Invalid != nil):
			// Only a label that is known to be unwanted goes, since a restart may be due on it.
			m.running[label], m.restarted[label] = running, running
		}
	}
	return m
}

func (p Plan) lastSeen(c copies.Copy) string { return cmp.Or(p.seen[placeOf(c)], c.Digest) }

// ownLabels returns those of an object's labels that are this package's.
func ownLabels(obj metav1.Object) map[string]string {
	labels := obj.GetLabels()
	maps.DeleteFunc(labels, func(key, _ string) bool { return !strings.HasPrefix(key, labelPrefix) })
	return labels
}

// Amend is release.Desired.AmendWorkload. It keeps the marks of earlier restarts, which writing the whole object would
// take away. A restart that is due goes into the same write, so that an upgrade and a restart roll the pods once.
func (p Plan) Amend(want, live *unstructured.Unstructured) {
	var m marks
	var restartedAt string
	if live == nil {
		m = p.marksFor(want, nil)
	} else if m, restartedAt = p.marksFor(want, live.GetLabels()), restartTime(live); len(m.changed) > 0 {
		restartedAt = p.now
	}
	for label, version := range m.restarted {
		ensureMap(want.Object, "metadata", "labels")[label] = version
	}
	if restartedAt != "" {
		ensureMap(want.Object, "spec", "template", "metadata", "annotations")[annotationRestartedAt] = restartedAt
	}
}

func restartTime(workload *unstructured.Unstructured) string {
	at, _, _ := unstructured.NestedString(workload.Object,
		"spec", "template", "metadata", "annotations", annotationRestartedAt)
	return at
}

// ensureMap returns the map at a path, and makes the maps that are missing or null, as a chart's often are.
func ensureMap(tree map[string]any, path ...string) map[string]any {
	for _, key := range path {
		inner, _ := tree[key].(map[string]any)
		if inner == nil {
			inner = map[string]any{}
			tree[key] = inner
		}
		tree = inner
	}
	return tree
}
