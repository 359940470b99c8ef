package web

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/inspect/action"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

// verb is the name of one of the command line's actions.
type verb string

const (
	approve  verb = "approve"
	pause    verb = "pause"
	resume   verb = "resume"
	syncNow  verb = "sync"
	freeze   verb = "freeze"
	unfreeze verb = "unfreeze"
	rollBack verb = "rollback"
	confirm  verb = "confirm"
)

var verbs = map[verb]struct {
	// done is said once the action has been taken.
	label, done string
	kinds       []string
	// stops says that it only stops or retries, and so is wanted whatever has changed since its plan was shown.
	stops bool
}{
	approve:  {label: "Approve", done: "Approved.", kinds: action.Approvable()},
	pause:    {label: "Pause", done: "Paused.", kinds: action.Pausable(), stops: true},
	resume:   {label: "Resume", done: "Resumed.", kinds: action.Pausable()},
	syncNow:  {label: "Sync", done: "A sync is requested.", kinds: action.Syncable(), stops: true},
	freeze:   {label: "Freeze", done: "Frozen.", kinds: action.Freezable(), stops: true},
	unfreeze: {label: "Unfreeze", done: "Unfrozen.", kinds: action.Freezable()},
	rollBack: {label: "Roll back", done: "A rollback is requested.", kinds: releaseKinds},
	confirm:  {label: "Confirm removal", done: "The removal is confirmed.", kinds: releaseKinds},
}

var releaseKinds = []string{"HelmOp", "GitRepo", "Bundle"}

// doneText takes the parameter done, which only chooses among the page's own sentences.
func doneText(done string) string {
	name, noEvent := strings.CutSuffix(done, unrecorded)
	v, known := verbs[verb(name)]
	if known && noEvent {
		return v.done + " No Event could be recorded."
	}
	return v.done
}

func (v verb) plan(view *live.View, object metav1.Object, arguments url.Values) (*action.Action, error) {
	switch v {
	case approve:
		return action.Approve(view, object, arguments.Get("wave"))
	case pause:
		return action.Pause(view, object)
	case resume:
		return action.Resume(view, object)
	case syncNow:
		return action.Sync(view, object)
	case freeze:
		return action.Freeze(object, arguments.Get("reason"))
	case unfreeze:
		return action.Unfreeze(view, object)
	case rollBack:
		to, err := strconv.ParseInt(cmp.Or(arguments.Get("to"), "0"), 10, 64)
		if err != nil {
			return nil, fmt.Errorf("%q is not the number of a change", arguments.Get("to"))
		}
		return action.Rollback(view, object, to)
	case confirm:
		return action.ConfirmRemoval(view, object)
	}
	return nil, errNoPage
}

// actionPlan is the page that asks before an action is taken.
type actionPlan struct {
	Label  string
	Object live.Ref
	// Plan is nil if there is a Problem with making it.
	Plan    *action.Action
	Problem string
	// Refusal is why the user may not take it.
	Refusal string
	// Sent says that the page answers the form.
	Sent bool
	// AsksReason says that Plan.Command ends where the reason goes.
	AsksReason bool
	Reason     string
	// Address is where the form goes. Digest stands for what it has shown.
	Address, FormToken, Digest string
}

// planFor makes the plan that the address asks for. reason is for a freeze.
func (r request) planFor(reason string) (*actionPlan, error) {
	v := verb(r.PathValue("verb"))
	// An unknown verb has no kinds, and so no page.
	object, err := r.object(verbs[v].kinds...)
	if err != nil {
		return nil, err
	}
	p := &actionPlan{
		Label: verbs[v].label, Object: live.RefOf(object), Address: r.URL.RequestURI(), FormToken: r.access.formToken,
		AsksReason: v == freeze, Reason: r.PostFormValue("reason"), Sent: r.Method == http.MethodPost,
	}
	arguments := r.URL.Query()
	arguments.Set("reason", reason)
	if p.Plan, err = v.plan(r.view, object, arguments); err != nil {
		p.Problem = sentence(err.Error())
		return p, nil
	}
	p.Refusal = r.refusal(action.AccessTo(p.Plan.Object))
	shown := string(object.GetUID())
	if !verbs[v].stops {
		shown += fmt.Sprint(object.GetGeneration(), p.Plan.Command, p.Plan.Summary, decidedOn(r.view, object))
	}
	sum := sha256.Sum256([]byte(shown))
	p.Digest = hex.EncodeToString(sum[:])
	return p, nil
}

// decidedOn is what a decision about an object depends on, besides its spec: a new commit or content changes it.
func decidedOn(view *live.View, object metav1.Object) string {
	if rotation, isRotation := object.(*drover.Rotation); isRotation {
		return fmt.Sprint(rotation.Status.NextApproval)
	}
	text := object.GetAnnotations()[fleet.AnnotationFreeze]
	bundles, _ := view.Bundles(object)
	for _, bundle := range bundles {
		text += fmt.Sprint(bundle.UID, bundle.Generation, bundle.Status.Waits.Approvals)
	}
	return text
}

// CommandStart is the command up to where a reason goes.
func (p *actionPlan) CommandStart() string {
	start, _, _ := strings.Cut(p.Plan.Command, " --reason ")
	return start + " --reason "
}

func (p *actionPlan) page(status int) page {
	return page{Title: p.Label + " " + p.Object.Name, template: "action", Body: p, status: status}
}

func planPage(r request) (page, error) {
	// A placeholder stands for the reason that is yet to be typed.
	p, err := r.planFor("TEXT")
	if err != nil {
		return page{}, err
	}
	return p.page(http.StatusOK), nil
}

// act plans an action again, and takes it if that is still the plan that the user has seen.
func act(r request) (page, error) {
	p, err := r.planFor(r.PostFormValue("reason"))
	switch {
	case err != nil:
		return page{}, err
	case p.Plan == nil:
		return p.page(http.StatusConflict), nil
	case p.Digest != r.PostFormValue("digest"):
		p.Problem = "Something has changed since the plan was shown, so nothing was done. This is the plan now."
		return p.page(http.StatusConflict), nil
	}
	warnings, err := p.Plan.Run(r.Context(), r.Client)
	if err != nil {
		p.Problem = sentence(err.Error())
		return p.page(statusOf(err)), nil
	}
	back, _ := url.Parse(pathOf(p.Object))
	query := back.Query()
	if query.Set("done", r.PathValue("verb")); len(warnings) > 0 {
		query.Set("done", r.PathValue("verb")+unrecorded)
	}
	back.RawQuery = query.Encode()
	return page{redirect: back.String()}, nil
}

// unrecorded ends the parameter done if the action left no Event.
const unrecorded = "-unrecorded"

func statusOf(err error) int {
	switch {
	case apierrors.IsForbidden(err):
		return http.StatusForbidden
	case errors.Is(err, action.ErrChanged):
		return http.StatusConflict
	}
	return http.StatusBadGateway
}
