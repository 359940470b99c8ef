package web

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

// eventsOf returns an object's Events, the latest first. They are not cached, since a cluster has very many.
func (r request) eventsOf(object metav1.Object) answer[[]*corev1.Event] {
	ref := live.RefOf(object)
	return r.events.get(r.server, ref, object.GetResourceVersion(), func(view *live.View) ([]*corev1.Event, error) {
		about := fields.SelectorFromSet(fields.Set{"involvedObject.kind": ref.Kind, "involvedObject.name": ref.Name})
		events, err := live.Select[corev1.Event](view, live.Query{Namespace: ref.Namespace, Fields: about.String()})
		// Other projects have a kind Cluster or Bundle too.
		events = slices.DeleteFunc(events, func(e *corev1.Event) bool {
			return e.InvolvedObject.GroupVersionKind().Group != live.KindOf(object).Group
		})
		// Names end in the time of creation, which orders the Events of one second.
		slices.Reverse(events)
		slices.SortStableFunc(events, func(a, b *corev1.Event) int {
			return b.LastTimestamp.Compare(a.LastTimestamp.Time)
		})
		return events, err
	})
}
