package release

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-io/drover/pkg/internal/base/naming"
)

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
