package replicas

import (
	"fmt"
	"math/rand"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func lease(uid, holder, replicaUID string) *coordinationv1.Lease {
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{UID: types.UID(uid), Annotations: map[string]string{annotationReplicaUID: replicaUID}},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &holder},
	}
}

func TestSlicesAreThoseOfEarlierVersions(t *testing.T) {
	if north, east := SliceOf("shop", "north"), SliceOf("shop", "east"); north != 1 || east != 14 {
		t.Errorf("the slices are %d and %d: a change needs another Format", north, east)
	}
}

func TestSharesAddUpToAllSlices(t *testing.T) {
	random := rand.New(rand.NewSource(1))
	for replicas := 1; replicas <= Count; replicas++ {
		var l leases
		indexes, sum := random.Perm(Count)[:replicas], 0
		for _, i := range indexes {
			l.replicas[i] = lease("", fmt.Sprint("replica", i), "")
		}
		for _, i := range indexes {
			if sum += l.share(i); l.share(i) < Count/replicas || l.share(i) > Count/replicas+1 {
				t.Errorf("one of %d replicas gets %d slices", replicas, l.share(i))
			}
		}
		if sum != Count {
			t.Errorf("%d replicas get %d slices", replicas, sum)
		}
	}
}

func TestASliceIsTakenOnlyFromWhoHasStopped(t *testing.T) {
	const atOnce, afterAWait, never = "at once", "after a wait", "never"
	held := lease("", "other", "uid")
	for name, c := range map[string]struct {
		slice, replica *coordinationv1.Lease
		seenBefore     bool
		want           string
	}{
		"new":                          {nil, nil, false, atOnce},
		"given up":                     {lease("", "", "uid"), lease("uid", "other", ""), true, atOnce},
		"its holder runs":              {held, lease("uid", "other", ""), true, never},
		"its holder's Lease was ended": {held, lease("uid", "", ""), true, atOnce},
		"a third has that Lease":       {held, lease("uid", "third", ""), true, atOnce},
		"that Lease was deleted":       {held, nil, true, afterAWait},
		"that Lease was made anew":     {held, lease("newer", "third", ""), true, afterAWait},
		"its own Lease was deleted":    {nil, lease("uid", "other", ""), true, afterAWait},
	} {
		m, l := New(Options{LeaseDuration: time.Minute}), &leases{}
		if l.slices[0], l.replicas[0] = c.slice, c.replica; c.seenBefore {
			m.seen[sliceLease(0)] = sighting{}
		}
		got := atOnce
		if !m.mayTake(l, 0) {
			if got, m.doubted[0] = afterAWait, time.Now().Add(-time.Hour); !m.mayTake(l, 0) {
				got = never
			}
		}
		if got != c.want {
			t.Errorf("%s: it is taken %s, want %s", name, got, c.want)
		}
	}
}

func TestASliceIsFinishedOnlyWithItsLastHold(t *testing.T) {
	m, slice := New(Options{}), SliceOf("shop", "east")
	m.held.add(slice)
	hold, _ := m.Hold("shop", "east")
	m.held.stop(slice)
	if _, again := m.Hold("shop", "east"); again || hold.Stop.Err() == nil || hold.Lease.Err() != nil {
		t.Error("a slice that is handed over has to refuse new work, and let the rest finish")
	}
	if m.forget(); hold.Lease.Err() == nil || !m.held.inUse() || m.held.state(slice) != finishing {
		t.Error("a slice that is lost has to end its work, and stay in use until that has returned")
	}
	if hold.Release(); m.held.inUse() || m.held.state(slice) != finished {
		t.Error("it is not finished after its last hold")
	}
}
