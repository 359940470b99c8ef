package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	helm "helm.sh/helm/v3/pkg/release"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

// history is the records of one release, read once and kept current by its own writes.
type history struct {
	ctx  context.Context
	core corev1client.CoreV1Interface
	ref  Ref
	key  signingKey
	// records are in order of revision.
	records []*record
	// seen holds each resourceVersion that was read or written, so that the watch events for them can be dropped.
	seen map[string]bool
	// writeErr is the last write that failed. It may have taken effect all the same.
	writeErr error
	// misnamed is set if an object has the labels of a record, and not its name. It is not among the records.
	misnamed bool
}

// unreadableError is a record that is damaged, or of a newer format.
type unreadableError struct{ error }

func (e unreadableError) Unwrap() error { return e.error }

// add decodes a record, and checks its signature.
func (h *history) add(meta metav1.ObjectMeta, data []byte) error {
	h.seen[meta.ResourceVersion] = true
	signature := meta.Annotations[annotationSignature]
	p, err := decodePayload(data)
	err = firstError(fault.CheckVersionMark("its signature", signature, signatureFormat),
		fault.CheckVersionMark("its label "+labelOwner, meta.Labels[labelOwner], marksFormat),
		fault.CheckVersionMark("its label "+labelScope, meta.Labels[labelScope], marksFormat), err)
	if _, newer := errors.AsType[*fault.FormatError](err); newer {
		return unreadableError{fmt.Errorf("the record %s/%s of release %s cannot be read: %w",
			meta.Namespace, meta.Name, h.ref.Name, err)}
	}
	if err != nil {
		return unreadableError{fmt.Errorf("the record %s/%s of release %s is damaged (%w): restore or delete it",
			meta.Namespace, meta.Name, h.ref.Name, err)}
	}
	if meta.Name != recordKey(h.ref.Name, p.Version) {
		// No Helm writes this. It could share its number with a real record, and be taken for that.
		h.misnamed = true
		return nil
	}
	// Helm goes by these two when it upgrades or uninstalls, and not by where the record is.
	p.Name, p.Namespace, p.Labels = h.ref.Name, h.ref.Namespace, meta.Labels
	h.records = append(h.records, &record{
		payload: p, key: meta.Name, resourceVersion: meta.ResourceVersion,
		ownerName: meta.Annotations[annotationOwner], stored: p.Info.Status,
		verified:  p.Stamp != nil && h.key.verifies(h.ref, meta.Name, data, signature),
		wasSigned: signature != "" || p.Stamp != nil && p.Stamp.Marks != Marks{},
	})
	return nil
}

// inheritMarks gives a latest record without marks those of the newest that has any, since the
// last uninstall. A rollback copies its target's labels, which may be from before an adoption.
func (h *history) inheritMarks() {
	latest := h.latest()
	if latest == nil || latest.Labels[labelOwner] != "" {
		return
	}
	for _, r := range slices.Backward(h.records) {
		// Helm calls an uninstalled revision superseded once it installs over it.
		if r.stored == helm.StatusUninstalled || r != latest && !r.Info.Deleted.IsZero() {
			return
		}
		if r.Labels[labelOwner] != "" {
			latest.Labels[labelScope], latest.Labels[labelOwner] = r.Labels[labelScope], r.Labels[labelOwner]
			latest.ownerName = r.ownerName
			return
		}
	}
}

// fingerprint changes whenever a record is written, added or deleted.
func (h *history) fingerprint() string {
	var versions []string
	for _, r := range h.records {
		versions = append(versions, r.key+"@"+r.resourceVersion)
	}
	return strings.Join(versions, " ")
}

func (h *history) sort() {
	slices.SortFunc(h.records, func(a, b *record) int { return cmp.Compare(a.Version, b.Version) })
}

func (h *history) find(key string) *record {
	for _, r := range h.records {
		if r.key == key {
			return r
		}
	}
	return nil
}

func (h *history) latest() *record {
	if len(h.records) == 0 {
		return nil
	}
	return h.records[len(h.records)-1]
}

// running returns the last revision that deployed, unless the release was uninstalled since.
func (h *history) running() *record {
	if since := h.sinceRunning(); len(since) > 0 {
		if first := since[0]; first.stored == helm.StatusDeployed || first.stored == helm.StatusSuperseded {
			return first
		}
	}
	return nil
}

// everDeployed errs towards true where history was trimmed, since false permits an uninstall.
func (h *history) everDeployed() bool {
	latest := h.latest()
	switch {
	case latest == nil || latest.stored == helm.StatusUninstalled:
		return false
	case h.running() != nil:
		return true
	case latest.Stamp != nil:
		return !latest.Stamp.Fresh
	}
	return h.records[0].Version != 1 || !latest.Info.Deleted.IsZero()
}

// sinceRunning returns the revisions whose objects may exist: the running one and all after it.
func (h *history) sinceRunning() []*record {
	for i, r := range slices.Backward(h.records) {
		switch r.stored {
		case helm.StatusUninstalled:
			return h.records[i+1:]
		case helm.StatusDeployed, helm.StatusSuperseded:
			return h.records[i:]
		}
	}
	return h.records
}

// save creates or updates a record. An update fails if someone else has written it since it was read.
func (h *history) save(r *record) error {
	if r.Stamp != nil {
		r.Stamp.Format, r.Stamp.Revision = stampFormat, r.Version
	}
	if r.verified {
		r.Stamp.Marks = r.marks()
	}
	data, err := r.encode()
	if err != nil {
		if h.find(r.key) != nil {
			// The caller has changed the record in place, so the history now differs from what is stored.
			h.writeErr = err
		}
		return err
	}
	meta := metav1.ObjectMeta{Name: r.key, ResourceVersion: r.resourceVersion, Labels: maps.Clone(r.Labels)}
	timeLabel := "modifiedAt"
	if r.resourceVersion == "" {
		timeLabel = "createdAt"
		delete(meta.Labels, "modifiedAt")
	}
	for key, value := range map[string]string{
		"name": r.Name, "owner": "helm", "status": r.Info.Status.String(), "version": strconv.Itoa(r.Version),
		timeLabel: strconv.FormatInt(time.Now().Unix(), 10),
	} {
		metav1.SetMetaDataLabel(&meta, key, value)
	}
	if r.ownerName != "" {
		metav1.SetMetaDataAnnotation(&meta, annotationOwner, r.ownerName)
	}
	if r.verified {
		metav1.SetMetaDataAnnotation(&meta, annotationSignature, h.key.sign(h.ref, r.key, data))
	}
	written, err := h.write(meta, data)
	if err != nil {
		h.writeErr = fmt.Errorf("writing revision %d of release %s: %w", r.Version, h.ref, err)
		return h.writeErr
	}
	r.resourceVersion, r.stored = written.GetResourceVersion(), r.Info.Status
	h.seen[r.resourceVersion] = true
	if h.find(r.key) == nil {
		h.records = append(h.records, r)
		h.sort()
	}
	return nil
}

func (h *history) write(meta metav1.ObjectMeta, data []byte) (metav1.Object, error) {
	if h.ref.Driver == ConfigMaps {
		obj := &corev1.ConfigMap{ObjectMeta: meta, Data: map[string]string{recordField: string(data)}}
		return createOrUpdate(h.ctx, h.core.ConfigMaps(h.ref.Namespace), obj)
	}
	obj := &corev1.Secret{ObjectMeta: meta, Type: "helm.sh/release.v1", Data: map[string][]byte{recordField: data}}
	return createOrUpdate(h.ctx, h.core.Secrets(h.ref.Namespace), obj)
}

type recordClient[T any] interface {
	Create(context.Context, T, metav1.CreateOptions) (T, error)
	Update(context.Context, T, metav1.UpdateOptions) (T, error)
}

func createOrUpdate[T metav1.Object](ctx context.Context, client recordClient[T], obj T) (T, error) {
	if obj.GetResourceVersion() != "" {
		return client.Update(ctx, obj, metav1.UpdateOptions{FieldManager: fieldManager})
	}
	return retryQuotaConflicts(func() (T, error) {
		return client.Create(ctx, obj, metav1.CreateOptions{FieldManager: fieldManager})
	})
}

func (h *history) delete(r *record) error {
	remove := h.core.Secrets(h.ref.Namespace).Delete
	if h.ref.Driver == ConfigMaps {
		remove = h.core.ConfigMaps(h.ref.Namespace).Delete
	}
	if err := remove(h.ctx, r.key, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
		h.writeErr = fmt.Errorf("deleting revision %d of release %s: %w", r.Version, h.ref, err)
		return h.writeErr
	}
	h.records = slices.DeleteFunc(slices.Clone(h.records), func(other *record) bool { return other == r })
	return nil
}

// purge deletes every record, the latest last, so that an interruption leaves the release's state as it is.
func (h *history) purge() error {
	for len(h.records) > 0 {
		if err := h.delete(h.records[0]); err != nil {
			return err
		}
	}
	return nil
}

// trim deletes the oldest records beyond limit, but never the latest or the running one.
func (h *history) trim(limit int) error {
	latest, running := h.latest(), h.running()
	for _, r := range h.records {
		if limit <= 0 || len(h.records) <= limit {
			break
		}
		if r != latest && r != running {
			if err := h.delete(r); err != nil {
				return err
			}
		}
	}
	return nil
}

// unlock marks a pending revision as failed.
func (h *history) unlock(r *record) error {
	// An upgrade that was cut off counts as no failure, whatever the policy.
	if r.Stamp != nil || r.stored == helm.StatusPendingUpgrade {
		r.Stamp = cmp.Or(r.Stamp, &stamp{})
		r.Stamp.Unlocked = true
	}
	r.SetStatus(helm.StatusFailed, fmt.Sprintf("Interrupted while %s", r.stored))
	return h.save(r)
}

// supersedeOlder leaves one deployed revision. Helm only logs a failure to do so.
func (h *history) supersedeOlder() error {
	for _, r := range h.records {
		if r != h.latest() && r.stored == helm.StatusDeployed {
			r.Info.Status = helm.StatusSuperseded
			if err := h.save(r); err != nil {
				return err
			}
		}
	}
	return nil
}
