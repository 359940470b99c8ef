package replicas

import (
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// These are a stored format. Replicas that disagreed on one of them would push to the same cluster.
const (
	// Count is the number of slices, and so the most replicas that can share them.
	Count = 16
	// Format marks the Leases, and ends the identity of a leader that keeps to them.
	Format = "slices-v1"

	labelFormat = "drover.io/replicas"
	// annotationInstallation, on a replica's Lease, is the name under which it holds Leases downstream.
	annotationInstallation = "drover.io/installation"
	// annotationReplicaUID, on a slice's Lease, is the UID of its holder's Lease.
	annotationReplicaUID = "drover.io/replica-uid"
)

// SliceOf returns the slice of a Cluster. It goes by the name alone, since replicas whose caches differ must agree.
func SliceOf(namespace, name string) int {
	return int(crc32.ChecksumIEEE([]byte(namespace+"/"+name)) % Count)
}

// The names are few and fixed, so that RBAC can list them and none has to be deleted.
func replicaLease(i int) string { return fmt.Sprintf("drover-replica-%d", i) }
func sliceLease(i int) string   { return fmt.Sprintf("drover-slice-%d", i) }

// leases are those of one reading, with our own writes since. One that does not exist is nil.
type leases struct{ replicas, slices [Count]*coordinationv1.Lease }

func holderOf(lease *coordinationv1.Lease) string {
	if lease == nil {
		return ""
	}
	return ptr.Deref(lease.Spec.HolderIdentity, "")
}

// heldBy returns the index of an identity's own Lease, or -1.
func (l *leases) heldBy(identity string) int {
	return slices.IndexFunc(l.replicas[:], func(lease *coordinationv1.Lease) bool {
		return identity != "" && holderOf(lease) == identity
	})
}

// share returns how many slices the replica with that index is to have. Together, the shares are all slices.
func (l *leases) share(index int) int {
	replicas, before := 0, 0
	for i, lease := range l.replicas {
		if holderOf(lease) != "" {
			if replicas++; i < index {
				before++
			}
		}
	}
	if before < Count%replicas {
		return Count/replicas + 1
	}
	return Count / replicas
}

// isFree reports whether a slice's last holder is known to have stopped: it gave the slice up, or lost its own Lease.
// A Lease that was deleted shows nothing of the kind, since its holder may not have noticed yet.
func (l *leases) isFree(slice *coordinationv1.Lease) bool {
	holder := holderOf(slice)
	return holder == "" || slices.ContainsFunc(l.replicas[:], func(lease *coordinationv1.Lease) bool {
		return lease != nil && string(lease.UID) == slice.Annotations[annotationReplicaUID] && holderOf(lease) != holder
	})
}

// sighting says since when a Lease has been as it is, by this process's clock.
type sighting struct {
	resourceVersion string
	since           time.Time
}

// read lists the Leases. It polls, since one list is consistent, also after a restore of etcd, and a watch may lag.
func (m *Member) read(ctx context.Context) (*leases, error) {
	list, err := m.Leases.List(ctx, metav1.ListOptions{LabelSelector: labelFormat + "=" + Format})
	if err != nil {
		return nil, err
	}
	byName := map[string]*coordinationv1.Lease{}
	for i := range list.Items {
		lease := &list.Items[i]
		byName[lease.Name] = lease
		last, known := m.seen[lease.Name]
		if last.resourceVersion == lease.ResourceVersion {
			continue
		}
		m.seen[lease.Name] = sighting{lease.ResourceVersion, time.Now()}
		if installation := lease.Annotations[annotationInstallation]; known && installation != "" && holderOf(lease) != "" {
			m.siblings.Store(installation, true)
		}
	}
	var l leases
	for i := range Count {
		l.replicas[i], l.slices[i] = byName[replicaLease(i)], byName[sliceLease(i)]
	}
	return &l, nil
}

// hasRunOut reports whether a replica's Lease has not been renewed for its duration.
func (m *Member) hasRunOut(lease *coordinationv1.Lease) bool {
	duration := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
	return time.Since(m.seen[lease.Name].since) > duration
}

// write sets a Lease's holder, and replaces *lease with what is stored. It fails if anyone has written it since.
func (m *Member) write(
	ctx context.Context, lease **coordinationv1.Lease, name, holder string, edit func(*coordinationv1.Lease),
) (err error) {
	next := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{labelFormat: Format}}}
	if *lease != nil {
		next = (*lease).DeepCopy()
	}
	if holderOf(next) != holder {
		next.Spec.HolderIdentity, next.Spec.AcquireTime = &holder, new(metav1.NowMicro())
	}
	if edit != nil {
		edit(next)
	}
	if *lease == nil {
		next, err = m.Leases.Create(ctx, next, metav1.CreateOptions{})
	} else {
		next, err = m.Leases.Update(ctx, next, metav1.UpdateOptions{})
	}
	if err != nil {
		return fmt.Errorf("writing the Lease %s: %w", name, err)
	}
	*lease = next
	return nil
}
