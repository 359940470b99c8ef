package release

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/kube/downstream"
)

// recordStore reads Helm's records on one cluster, and has the key that signs them.
type recordStore struct {
	connection *downstream.Connection
	// key holds the signing key, or nil before it is read. It is empty while someone reads it.
	key chan signingKey
}

func newRecordStore(connection *downstream.Connection) *recordStore {
	s := &recordStore{connection: connection, key: make(chan signingKey, 1)}
	s.key <- nil
	return s
}

func (d Driver) resource() schema.GroupVersionResource {
	if d == ConfigMaps {
		return corev1.SchemeGroupVersion.WithResource("configmaps")
	}
	return corev1.SchemeGroupVersion.WithResource("secrets")
}

// readAs reads a release's records with a client, which the history then uses for its writes too.
func (s *recordStore) readAs(ctx context.Context, core corev1client.CoreV1Interface, ref Ref) (*history, error) {
	key, err := s.signingKey(ctx)
	if err != nil {
		return nil, err
	}
	stored, err := listRecords(ctx, core, ref)
	if err != nil {
		return nil, fmt.Errorf("reading the history of release %s: %w", ref, err)
	}
	h := &history{ctx: ctx, core: core, ref: ref, key: key, seen: map[string]bool{}}
	for _, secret := range stored {
		if err := h.add(secret.ObjectMeta, secret.Data[recordField]); err != nil {
			return nil, err
		}
	}
	h.sort()
	h.inheritMarks()
	for _, r := range h.records {
		// Taking the labels off gives a release up. Changing them would hand it to an owner who may remove it.
		r.verified = r.verified && (r.marks().Owner == "" || r.marks() == r.Stamp.Marks)
	}
	return h, nil
}

// read reads a release's records as Drover itself.
func (s *recordStore) read(ctx context.Context, ref Ref) (*history, error) {
	return s.readAs(ctx, s.connection.Own.Core, ref)
}

// listRecords returns a release's records in the form of Secrets, whatever its driver.
func listRecords(ctx context.Context, core corev1client.CoreV1Interface, ref Ref) ([]corev1.Secret, error) {
	options := metav1.ListOptions{LabelSelector: "owner=helm,name=" + ref.Name}
	if ref.Driver != ConfigMaps {
		list, err := core.Secrets(ref.Namespace).List(ctx, options)
		if err != nil {
			return nil, err
		}
		return list.Items, nil
	}
	list, err := core.ConfigMaps(ref.Namespace).List(ctx, options)
	if err != nil {
		return nil, err
	}
	secrets := make([]corev1.Secret, len(list.Items))
	for n, item := range list.Items {
		secrets[n].ObjectMeta = item.ObjectMeta
		secrets[n].Data = map[string][]byte{recordField: []byte(item.Data[recordField])}
	}
	return secrets, nil
}

// exists reports whether a release has a record under either driver.
func (s *recordStore) exists(ctx context.Context, ref Ref) (bool, error) {
	options := metav1.ListOptions{LabelSelector: labels.Set{"owner": "helm", "name": ref.Name}.String()}
	for _, driver := range []Driver{Secrets, ConfigMaps} {
		records, err := s.connection.Metadata.Resource(driver.resource()).Namespace(ref.Namespace).List(ctx, options)
		if err != nil {
			return false, fmt.Errorf("looking for release %s: %w", ref, err)
		}
		if len(records.Items) > 0 {
			return true, nil
		}
	}
	return false, nil
}

// Disown takes an owner's marks off its releases, which stay, and which others may then adopt.
// It reads no record's content, so that a damaged one is not in the way.
func (e *Engine) Disown(ctx context.Context, owner Owner, driver Driver) error {
	marks, client := owner.Marks(), e.connection.Metadata.Resource(driver.resource())
	selector := labels.Set{"owner": "helm", labelScope: marks.Scope, labelOwner: marks.Owner}
	records, err := client.List(ctx, metav1.ListOptions{LabelSelector: selector.String()})
	if err != nil {
		return fmt.Errorf("looking for the releases of %s: %w", owner, err)
	}
	// The signature stays valid, so that the next owner need not verify the release.
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:null,%q:null},"annotations":{%q:null}}}`,
		labelScope, labelOwner, annotationOwner)
	options := metav1.PatchOptions{FieldManager: fieldManager}
	for _, r := range records.Items {
		_, err := client.Namespace(r.Namespace).Patch(ctx, r.Name, types.MergePatchType, patch, options)
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("giving up the record %s/%s: %w", r.Namespace, r.Name, err)
		}
	}
	return nil
}

// A record lies in the release's namespace, where people may write Secrets who have none of Drover's
// rights. So Drover signs what it writes, with a key that such people can neither read nor write.
const (
	annotationSignature = "drover.io/signature"
	signatureFormat     = 1

	keyNamespace = metav1.NamespaceSystem
	keySecret    = "drover-record-key"
	keyField     = "key"
	keyLength    = 32
)

// signingKey signs the records of one cluster. It is kept on that cluster, so that it serves every
// server and agent that deploys there, and outlasts a restore of the management cluster.
type signingKey []byte

// sign covers the whole record and its place, so that a copy elsewhere does not verify.
func (k signingKey) sign(ref Ref, recordName string, data []byte) string {
	place := naming.Hash(ref.Namespace, ref.Name, string(ref.Driver), recordName)
	return naming.KeyedDigest(k, append([]byte(place), data...))
}

func (k signingKey) verifies(ref Ref, recordName string, data []byte, signature string) bool {
	return signature != "" && hmac.Equal([]byte(signature), []byte(k.sign(ref, recordName, data)))
}

func newSigningKey() signingKey {
	key := make(signingKey, keyLength)
	_, _ = rand.Read(key) // It never fails.
	return key
}

// signingKey returns the cluster's key, and asks for it once per connection.
func (s *recordStore) signingKey(ctx context.Context) (signingKey, error) {
	select {
	case key := <-s.key:
		var err error
		if key == nil {
			key, err = s.provideKey(ctx)
		}
		s.key <- key
		return key, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Key returns a secret key for one purpose. It is derived from the one that signs the cluster's records.
func (e *Engine) Key(ctx context.Context, purpose string) ([]byte, error) {
	key, err := e.records.signingKey(ctx)
	return []byte(naming.KeyedDigest(key, []byte(purpose))), err
}

// provideKey reads the key, or creates it. Where it may not, it makes one that lasts as long as the connection.
func (s *recordStore) provideKey(ctx context.Context) (signingKey, error) {
	secrets := s.connection.Own.Core.Secrets(keyNamespace)
	secret, err := secrets.Get(ctx, keySecret, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		secret, err = secrets.Create(ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: keySecret},
			Immutable:  new(true),
			Data:       map[string][]byte{keyField: newSigningKey()},
		}, metav1.CreateOptions{})
	}
	if apierrors.IsAlreadyExists(err) {
		secret, err = secrets.Get(ctx, keySecret, metav1.GetOptions{})
	}
	switch {
	case err == nil && len(secret.Data[keyField]) >= keyLength:
		return secret.Data[keyField], nil
	case err == nil:
		err = fmt.Errorf("its field %q has fewer than %d bytes", keyField, keyLength)
	case !isRejection(err):
		return nil, fmt.Errorf("reading or creating Secret %s/%s, the key that signs Helm's records: %w",
			keyNamespace, keySecret, err)
	}
	s.connection.Log.Warnf("Secret %s/%s cannot be used (%v). Helm's records are signed with a temporary key, "+
		"and verified again after each restart: create the Secret with %d random bytes under %q, "+
		"and let Drover read it", keyNamespace, keySecret, err, keyLength, keyField)
	return newSigningKey(), nil
}
