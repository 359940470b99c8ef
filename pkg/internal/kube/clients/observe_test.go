package clients

import (
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

func TestAReplacedObjectIsADeletionAndAnAddition(t *testing.T) {
	first := &fleet.Schedule{ObjectMeta: metav1.ObjectMeta{UID: "first", Generation: 1}}
	edited := &fleet.Schedule{ObjectMeta: metav1.ObjectMeta{UID: "first", Generation: 2}}
	second := &fleet.Schedule{ObjectMeta: metav1.ObjectMeta{UID: "second", Generation: 2}}
	var seen [][2]*fleet.Schedule
	handler := handlerFor(func(old, now *fleet.Schedule) { seen = append(seen, [2]*fleet.Schedule{old, now}) })
	handler.OnUpdate(first, edited)
	handler.OnUpdate(edited, second)
	if want := [][2]*fleet.Schedule{{first, edited}, {edited, nil}, {nil, second}}; !slices.Equal(seen, want) {
		t.Errorf("got %v, want %v", seen, want)
	}
}
