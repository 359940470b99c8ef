package web

import (
	"context"
	"fmt"
	"net/url"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"

	"github.com/drover-io/drover/pkg/internal/inspect/action"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

// button leads to the plan of an action.
type button struct {
	Label, Path string
	Primary     bool
	// Refusal is why it is disabled.
	Refusal string
}

type buttons []button

// Refusals are the distinct reasons, to be shown once below all the buttons.
func (list buttons) Refusals() (reasons []string) {
	for _, b := range list {
		if b.Refusal != "" && !slices.Contains(reasons, b.Refusal) {
			reasons = append(reasons, b.Refusal)
		}
	}
	return reasons
}

// button is for an action on an object. An argument is a name and a value, for the address.
func (r request) button(v verb, ref live.Ref, argument ...string) button {
	b := button{
		Label: verbs[v].label, Path: "/actions/" + string(v) + "/" + objectPath(ref), Primary: v == approve,
		Refusal: r.refusal(action.AccessTo(ref)),
	}
	if len(argument) == 2 {
		b.Path += "?" + url.Values{argument[0]: {argument[1]}}.Encode()
	}
	return b
}

func (r request) freezeButton(object metav1.Object) button {
	if live.IsFrozen(object) {
		return r.button(unfreeze, live.RefOf(object))
	}
	return r.button(freeze, live.RefOf(object))
}

// refusal says why the user cannot use a right now, and is empty if they can.
func (r request) refusal(right authorizationv1.ResourceAttributes) string {
	if r.disconnected() != nil {
		return "The management cluster cannot be reached."
	}
	// One question serves a whole namespace, except for a user whose right is limited to some names.
	anyName := right
	anyName.Name = ""
	for _, asked := range []authorizationv1.ResourceAttributes{anyName, right} {
		allowed := r.rights.get(r.server, asked, "", func(view *live.View) (bool, error) {
			return r.review(view.Context(), asked)
		})
		switch {
		case allowed.Value:
			return ""
		case allowed.Err != nil || !allowed.Known:
			return "The API server has not said whether you may do this."
		}
	}
	return fmt.Sprintf("You may not %s %s in %s. The role drover-edit allows it.",
		right.Verb, right.Resource, right.Namespace)
}

func reviewer(client *live.Client) (func(context.Context, authorizationv1.ResourceAttributes) (bool, error), error) {
	api, err := authorizationclient.NewForConfig(client.Config)
	return func(ctx context.Context, right authorizationv1.ResourceAttributes) (bool, error) {
		review, err := api.SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
			Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &right},
		}, metav1.CreateOptions{})
		return err == nil && review.Status.Allowed, err
	}, err
}
