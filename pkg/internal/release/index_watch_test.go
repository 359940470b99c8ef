package release

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestOnlyDroversRecordsAreRemembered(t *testing.T) {
	index, marks := newIndex(nil), Owner{Kind: "Bundle", Name: "web"}.Marks()
	sink := &recordSink{index: index}
	sink.BeginList()
	for n := range 1000 {
		sink.Put(&metav1.ObjectMeta{Namespace: "n", Name: recordKey(fmt.Sprint(n), 1), Labels: map[string]string{"name": fmt.Sprint(n), "version": "1"}})
	}
	sink.Put(&metav1.ObjectMeta{Namespace: "n", Name: recordKey("web", 1), Labels: map[string]string{"name": "web", labelScope: marks.Scope, labelOwner: marks.Owner}})
	sink.EndList(1)
	if owned := index.ownedBy(marks); len(index.entries) != 1 || len(owned) != 1 || owned[0].String() != "n/web" {
		t.Fatalf("%d releases are remembered, and the owner has %v", len(index.entries), owned)
	}

	// It went while the watch was down.
	sink.BeginList()
	sink.EndList(2)
	if len(index.entries)+len(index.owned) > 0 {
		t.Errorf("still remembered: %v, %v", index.entries, index.owned)
	}
}
