package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/controllers/registration"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

// The first two are Fleet's, so that an agent can start from what Fleet's left.
const (
	secretCredential = "fleet-agent"
	secretBootstrap  = "fleet-agent-bootstrap"
	secretRequest    = "drover-agent-request"
	// secretUsed holds a digest of the bootstrap Secret whose values have worked, where that Secret has to stay.
	secretUsed = "drover-agent-spent-values"
	keyDigest  = "digest"
)

var errUnusable = errors.New("is not usable")

// store is what an agent keeps on its own cluster.
type store struct {
	core      corev1client.CoreV1Interface
	namespace string
}

func newStore(config *rest.Config, namespace string) (store, error) {
	config = clients.Unthrottled(config)
	config.Timeout = requestTimeout
	core, err := corev1client.NewForConfig(config)
	return store{core: core, namespace: namespace}, err
}

func (s store) provideNamespace(ctx context.Context) error {
	_, err := s.core.Namespaces().Get(ctx, s.namespace, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}}
		_, err = s.core.Namespaces().Create(ctx, namespace, metav1.CreateOptions{})
	}
	if err != nil {
		return fmt.Errorf("providing the namespace %s on the agent's own cluster: %w", s.namespace, err)
	}
	return nil
}

// read returns nil for a Secret that does not exist.
func (s store) read(ctx context.Context, name string) (*corev1.Secret, error) {
	secret, err := s.core.Secrets(s.namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading Secret %s/%s: %w", s.namespace, name, err)
	}
	return secret, nil
}

func (s store) write(ctx context.Context, name string, data map[string][]byte) error {
	secret, err := s.read(ctx, name)
	switch {
	case err != nil:
		return err
	case secret == nil:
		secret = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: data}
		_, err = s.core.Secrets(s.namespace).Create(ctx, secret, metav1.CreateOptions{})
	default:
		secret.Data = data
		_, err = s.core.Secrets(s.namespace).Update(ctx, secret, metav1.UpdateOptions{})
	}
	if err != nil {
		return fmt.Errorf("writing Secret %s/%s: %w", s.namespace, name, err)
	}
	return nil
}

// drop reads first, so that a restart writes nothing.
func (s store) drop(ctx context.Context, name string) error {
	secret, err := s.read(ctx, name)
	if secret == nil {
		return err
	}
	err = s.core.Secrets(s.namespace).Delete(ctx, name, *metav1.NewPreconditionDeleteOptions(string(secret.UID)))
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("deleting Secret %s/%s: %w", s.namespace, name, err)
	}
	return nil
}

// credential returns nil if the agent has none.
func (s store) credential(ctx context.Context) (*credential, error) {
	secret, err := s.read(ctx, secretCredential)
	if secret == nil {
		return nil, err
	}
	c, err := credentialOf(secret.Data)
	if err != nil {
		return nil, fmt.Errorf("the kubeconfig in Secret %s/%s %w: %w", s.namespace, secretCredential, errUnusable, err)
	}
	return c, nil
}

// restoreCredential stores the credential on a cluster that has lost it by being rebuilt. It never replaces another agent's.
func (s store) restoreCredential(ctx context.Context, current *credential) error {
	if secret, err := s.read(ctx, secretCredential); secret != nil || err != nil {
		return err
	}
	if err := s.provideNamespace(ctx); err != nil {
		return err
	}
	return s.write(ctx, secretCredential, current.data)
}

func (s store) clientID(ctx context.Context) (string, error) {
	system, err := s.core.Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	if err != nil {
		return "", fmt.Errorf("reading the UID of kube-system, which is the default clientID: %w", err)
	}
	return string(system.UID), nil
}

// random returns the random text for joining a workspace. It is stored before it is
// used: the server knows an agent by it, also after a crash halfway through joining.
func (s store) random(ctx context.Context, workspace string) (string, error) {
	const keyRandom = "clientRandom"
	secret, err := s.read(ctx, secretRequest)
	if err != nil {
		return "", err
	}
	if secret != nil && string(secret.Data[registration.KeyClusterNamespace]) == workspace && len(secret.Data[keyRandom]) > 0 {
		return string(secret.Data[keyRandom]), nil
	}
	random := rand.Text() + rand.Text()
	data := map[string][]byte{registration.KeyClusterNamespace: []byte(workspace), keyRandom: []byte(random)}
	return random, s.write(ctx, secretRequest, data)
}

// bootstrap returns the values in the bootstrap Secret. They are nil if there is none, or if they were used already.
func (s store) bootstrap(ctx context.Context) (*registration.Values, error) {
	secret, err := s.unusedBootstrap(ctx)
	if secret == nil {
		return nil, err
	}
	values, err := registration.ValuesOf(secret.Data)
	if err != nil {
		return nil, fmt.Errorf("the Secret %s/%s %w: %w", s.namespace, secretBootstrap, errUnusable, err)
	}
	return values, nil
}

func (s store) unusedBootstrap(ctx context.Context) (*corev1.Secret, error) {
	secret, err := s.read(ctx, secretBootstrap)
	if secret == nil {
		return nil, err
	}
	used, err := s.read(ctx, secretUsed)
	if err != nil || used != nil && string(used.Data[keyDigest]) == digestOf(secret) {
		return nil, err
	}
	return secret, nil
}

// markBootstrapUsed ensures that the bootstrap Secret's values are not used again. A Secret that
// a chart has made stays: Helm waits for it, and a GitOps tool would put it back.
func (s store) markBootstrapUsed(ctx context.Context) error {
	secret, err := s.unusedBootstrap(ctx)
	if secret == nil {
		return err
	}
	if secret.Labels["app.kubernetes.io/managed-by"] == "" {
		return s.drop(ctx, secretBootstrap)
	}
	return s.write(ctx, secretUsed, map[string][]byte{keyDigest: []byte(digestOf(secret))})
}

func digestOf(secret *corev1.Secret) string { return naming.HashData(secret.Data, string(secret.UID)) }
