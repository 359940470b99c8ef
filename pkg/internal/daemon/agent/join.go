package agent

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/controllers/registration"
)

// answerWait is how long one attempt waits for the server's answer.
const answerWait = 20 * time.Second

// renew returns the credential to work with, which is held unless a token's values call for another.
// If they do and that fails, it returns held with the error.
func (a *agent) renew(ctx context.Context, held *credential) (*credential, error) {
	values := a.Values
	var err error
	if values == nil {
		values, err = a.store.bootstrap(ctx)
	}
	next := held
	switch {
	case err != nil:
	case values == nil && held == nil:
		err = fmt.Errorf("the agent has no credential, and nothing to join with: pass a ClusterRegistrationToken's values with --values, or install its chart with them, which makes Secret %s/%s",
			a.Namespace, secretBootstrap)
	case values == nil:
	case held == nil || a.rejected || held.cluster.Namespace != "" && held.cluster.Namespace != values.Workspace:
		next, err = a.join(ctx, values)
	case held.address() != values.Address:
		if next, err = a.move(ctx, held, values.Address); apierrors.IsUnauthorized(err) {
			// It is another management cluster.
			next, err = a.join(ctx, values)
		}
	}
	if err == nil && next != held {
		err = a.store.write(ctx, secretCredential, next.data)
	}
	if err != nil {
		return held, err
	}
	return next, nil
}

// move returns the same credential for another address or CA, once it is seen to work there.
func (a *agent) move(ctx context.Context, held *credential, address registration.Address) (*credential, error) {
	moved, err := newCredential(address, held.config.BearerToken, held.data)
	if err != nil {
		return nil, err
	}
	u, err := connect(moved)
	if err != nil {
		return nil, err
	}
	defer u.hangUp()
	name, err := u.clusterOf(ctx, held)
	if err == nil {
		_, err = u.cluster(ctx, name)
	}
	if err != nil {
		return nil, fmt.Errorf("staying with %s, since the address in the values does not work: %w", held.config.Host, u.explain(err))
	}
	a.Log.Infof("Calling the management cluster at %s from now on", address.URL)
	return moved, nil
}

// join asks for a credential. Asking again repeats the same request.
func (a *agent) join(ctx context.Context, values *registration.Values) (*credential, error) {
	request, err := a.request(ctx, values)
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
	defer u.hangUp()

	err = do(ctx, requestTimeout, u.fleet.Post().Namespace(request.Namespace).Resource("clusterregistrations").Body(request), nil)
	switch {
	case apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err):
		return nil, fmt.Errorf("%s does not accept the registration token (%w): it has expired or was deleted; join with the values of a new ClusterRegistrationToken", u.host, err)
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
		a.Log.Infof("Joined as Cluster %s", joined.cluster)
	}
	return joined, err
}

func (a *agent) request(ctx context.Context, values *registration.Values) (_ *fleet.ClusterRegistration, err error) {
	spec := fleet.ClusterRegistrationSpec{ClientID: string(values.ClientID), ClusterLabels: map[string]string{}}
	for key, value := range values.Labels {
		spec.ClusterLabels[key] = string(value)
	}
	maps.Copy(spec.ClusterLabels, a.Labels)
	for key := range spec.ClusterLabels {
		if registration.IsReservedLabel(key) {
			a.complain("label "+key, fmt.Errorf("the server ignores the label %s, whose prefix is reserved: set it on the Cluster instead", key))
		}
	}
	if spec.ClientID == "" {
		if spec.ClientID, err = a.store.clientID(ctx); err != nil {
			return nil, err
		}
	}
	if spec.ClientRandom, err = a.store.random(ctx, values.Workspace); err != nil {
		return nil, err
	}
	request := &fleet.ClusterRegistration{ObjectMeta: metav1.ObjectMeta{Namespace: values.Workspace, Name: registration.RequestName(spec, values.TokenName)}, Spec: spec}
	if values.TokenName != "" && len(validation.IsValidLabelValue(values.TokenName)) == 0 {
		request.Labels = map[string]string{fleet.LabelRegistrationToken: values.TokenName}
	}
	return request, nil
}

// awaitAnswer polls, since a token may watch nothing. Until there is an answer, reading it is forbidden.
func (u *upstream) awaitAnswer(ctx context.Context, namespace string, request *fleet.ClusterRegistration) (map[string][]byte, error) {
	name, core := registration.AnswerName(request.Spec), u.k8s.CoreV1().RESTClient()
	for start := time.Now(); time.Since(start) < answerWait; {
		if !sleep(ctx, firstPause+time.Since(start)/8) {
			return nil, ctx.Err()
		}
		secret, refusal := &corev1.Secret{}, &corev1.ConfigMap{}
		err := do(ctx, requestTimeout, core.Get().Namespace(namespace).Resource("secrets").Name(name), secret)
		if err == nil && len(secret.Data[registration.KeyToken]) > 0 {
			return secret.Data, nil
		}
		if err != nil && !isShutOut(err) {
			return nil, u.unreachable(err)
		}
		if do(ctx, requestTimeout, core.Get().Namespace(namespace).Resource("configmaps").Name(name), refusal) == nil {
			return nil, errors.New("the server refuses to let this cluster join: " + refusal.Data[registration.KeyRefused])
		}
	}
	return nil, fmt.Errorf("no answer yet to ClusterRegistration %s/%s: check that Drover's server runs, and see that object's status", request.Namespace, request.Name)
}
