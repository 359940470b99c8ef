package agent

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/controllers/registration"
	"github.com/drover-io/drover/pkg/internal/kube/work"
)

// answerWait is how long one attempt waits for the server's answer.
const answerWait = 20 * time.Second

// joiner obtains the agent's credential with a token's values. One goroutine at a time uses it.
type joiner struct {
	store store
	log   *logrus.Entry
	// values, until they have worked, are used instead of the bootstrap Secret.
	values *registration.Values
	labels map[string]string
	// rejected is set while the management cluster does not know the credential.
	rejected bool
	// warned holds the reserved labels that were logged.
	warned sets.Set[string]
}

// renew returns the credential to work with, which is the current one unless a token's values call for another.
// If they do and that fails, it returns the current one with the error.
func (j *joiner) renew(ctx context.Context, current *credential) (*credential, error) {
	values := j.values
	var err error
	if values == nil {
		values, err = j.store.bootstrap(ctx)
	}
	next := current
	switch {
	case err != nil:
	case values == nil && current == nil:
		err = fmt.Errorf("the agent has no credential, and nothing to join with: pass a ClusterRegistrationToken's values "+
			"with --values, or install its chart with them, which makes Secret %s/%s",
			j.store.namespace, secretBootstrap)
	case values == nil:
	case current == nil || j.rejected || current.cluster.Namespace != "" && current.cluster.Namespace != values.Workspace:
		next, err = j.join(ctx, values)
	case current.address() != values.Address:
		if next, err = j.move(ctx, current, values.Address); apierrors.IsUnauthorized(err) {
			// It is another management cluster.
			next, err = j.join(ctx, values)
		}
	}
	if err == nil && next != current {
		err = j.store.write(ctx, secretCredential, next.data)
	}
	if err != nil {
		return current, err
	}
	return next, nil
}

// dropValues forgets values that have worked, which must not bring back a Cluster that is deleted later.
func (j *joiner) dropValues(ctx context.Context) error {
	j.values = nil
	return errors.Join(j.store.drop(ctx, secretRequest), j.store.markBootstrapUsed(ctx))
}

// move returns the same credential for another address or CA, once it is seen to work there.
func (j *joiner) move(ctx context.Context, current *credential, address registration.Address) (*credential, error) {
	moved, err := newCredential(address, current.config.BearerToken, current.data)
	if err != nil {
		return nil, err
	}
	u, err := connect(moved)
	if err != nil {
		return nil, err
	}
	defer u.closeConnections()
	name, err := u.clusterOf(ctx, current)
	if err == nil {
		_, err = u.cluster(ctx, name)
	}
	if err != nil {
		return nil, fmt.Errorf("staying with %s, since the address in the values does not work: %w",
			current.config.Host, u.explain(err))
	}
	j.log.Infof("Calling the management cluster at %s from now on", address.URL)
	return moved, nil
}

// join asks for a credential. Asking again repeats the same request.
func (j *joiner) join(ctx context.Context, values *registration.Values) (*credential, error) {
	request, err := j.request(ctx, values)
	if err != nil {
		return nil, err
	}
	token, err := newCredential(values.Address, values.Token, nil)
	if err != nil {
		return nil, err
	}
	u, err := connect(token)
	if err != nil {
		return nil, err
	}
	defer u.closeConnections()

	err = do(ctx, requestTimeout, u.fleet.Post().Namespace(request.Namespace).Resource("clusterregistrations").Body(request), nil)
	switch {
	case apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err):
		return nil, fmt.Errorf("%s does not accept the registration token (%w): it has expired or was deleted; "+
			"join with the values of a new ClusterRegistrationToken", u.host, err)
	case err != nil && !apierrors.IsAlreadyExists(err):
		return nil, u.unreachable(err)
	}
	answer, err := u.awaitAnswer(ctx, values.AnswerNamespace, request)
	if err != nil {
		return nil, err
	}
	answer[keyRegistration] = []byte(registration.Digest(request.Spec))
	joined, err := newCredential(values.Address, string(answer[registration.KeyToken]), answer)
	if err == nil {
		j.log.Infof("Joined as Cluster %s", joined.cluster)
	}
	return joined, err
}

func (j *joiner) request(ctx context.Context, values *registration.Values) (_ *fleet.ClusterRegistration, err error) {
	spec := fleet.ClusterRegistrationSpec{ClientID: string(values.ClientID), ClusterLabels: map[string]string{}}
	for key, value := range values.Labels {
		spec.ClusterLabels[key] = string(value)
	}
	maps.Copy(spec.ClusterLabels, j.labels)
	for key := range spec.ClusterLabels {
		if registration.IsReservedLabel(key) && !j.warned.Has(key) {
			j.warned.Insert(key)
			j.log.Warnf("the server ignores the label %s, whose prefix is reserved: set it on the Cluster instead", key)
		}
	}
	if spec.ClientID == "" {
		if spec.ClientID, err = j.store.clientID(ctx); err != nil {
			return nil, err
		}
	}
	if spec.ClientRandom, err = j.store.random(ctx, values.Workspace); err != nil {
		return nil, err
	}
	request := &fleet.ClusterRegistration{
		ObjectMeta: metav1.ObjectMeta{Namespace: values.Workspace, Name: registration.RequestName(spec, values.TokenName)},
		Spec:       spec,
	}
	if values.TokenName != "" && len(validation.IsValidLabelValue(values.TokenName)) == 0 {
		request.Labels = map[string]string{fleet.LabelRegistrationToken: values.TokenName}
	}
	return request, nil
}

// awaitAnswer polls, since a token may watch nothing. Until there is an answer, reading it is forbidden.
func (u *upstream) awaitAnswer(
	ctx context.Context, namespace string, request *fleet.ClusterRegistration,
) (map[string][]byte, error) {
	name, core := registration.AnswerName(request.Spec), u.k8s.CoreV1().RESTClient()
	for start, polls := time.Now(), 0; time.Since(start) < answerWait; polls++ {
		if !work.Sleep(ctx, pollBackoff.Delay(polls)) {
			return nil, ctx.Err()
		}
		secret, refusal := &corev1.Secret{}, &corev1.ConfigMap{}
		err := do(ctx, requestTimeout, core.Get().Namespace(namespace).Resource("secrets").Name(name), secret)
		if err == nil && len(secret.Data[registration.KeyToken]) > 0 {
			return secret.Data, nil
		}
		if err != nil && !isAccessDenied(err) {
			return nil, u.unreachable(err)
		}
		if do(ctx, requestTimeout, core.Get().Namespace(namespace).Resource("configmaps").Name(name), refusal) == nil {
			return nil, errors.New("the server refuses to let this cluster join: " + refusal.Data[registration.KeyRefused])
		}
	}
	return nil, fmt.Errorf("no answer yet to ClusterRegistration %s/%s: "+
		"check that Drover's server runs, and see that object's status",
		request.Namespace, request.Name)
}
