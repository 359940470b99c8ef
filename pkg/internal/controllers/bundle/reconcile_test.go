package bundle

import (
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

func TestTheRetryAfterAPanicReadsEveryCluster(t *testing.T) {
	b, st := &fleet.Bundle{}, &state{}
	changeAfterAStep := func() {
		st.take(b)
		st.last = &lastStep{revisit: sets.New("failed")}
		st.changes.add("changed")
	}
	changeAfterAStep()
	if namespaces, _ := st.take(b); !namespaces.Equal(sets.New("changed", "failed")) {
		t.Fatalf("without a panic it reads %v", namespaces)
	}

	changeAfterAStep()
	func() {
		defer func() {
			if recover() == nil {
				t.Fatal("a reconciler without clients did not panic")
			}
		}()
		_, _ = (&reconciler{}).reconcile(t.Context(), b, st)
	}()
	if namespaces, last := st.take(b); namespaces != nil || last != nil {
		t.Errorf("the retry reads only %v, and builds on the step %+v", namespaces, last)
	}
}
