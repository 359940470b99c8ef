package web

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/inspect/action"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

// verb is one of the command line's actions.
type verb struct {
	name, label string
	// done is said once it has been taken.
	done  string
	kinds []string
	plan  func(view *live.View, object metav1.Object, arguments url.Values) (*action.Action, error)
	// stops says that it only stops or retries, and so is wanted whatever has changed since its plan was shown.
	stops bool
}

var (
	releaseKinds = []string{"HelmOp", "GitRepo", "Bundle"}

	approve = verb{name: "approve", label: "Approve", done: "Approved.", kinds: action.Approvable(), plan: planApproval}
	resume  = verb{
		name: "resume", label: "Resume", done: "Resumed.", kinds: action.Pausable(), plan: plain(action.Resume),
	}
	pause = verb{
		name: "pause", label: "Pause", done: "Paused.", kinds: action.Pausable(), plan: plain(action.Pause),
		stops: true,
	}
	syncNow = verb{
		name: "sync", label: "Sync", done: "A sync is requested.", kinds: action.Syncable(), plan: plain(action.Sync),
		stops: true,
	}
	freeze = verb{
		name: "freeze", label: "Freeze", done: "Frozen.", kinds: action.Freezable(), plan: planFreeze, stops: true,
	}
	unfreeze = verb{
		name: "unfreeze", label: "Unfreeze", done: "Unfrozen.", kinds: action.Freezable(), plan: plain(action.Unfreeze),
	}
	rollBack = verb{
		name: "rollback", label: "Roll back", done: "A rollback is requested.", kinds: releaseKinds, plan: planRollback,
	}
	confirm = verb{
		name: "confirm", label: "Confirm removal", done: "The removal is confirmed.", kinds: releaseKinds,
		plan: plain(action.ConfirmRemoval),
	}
)

func verbNamed(name string) (verb, bool) {
	verbs := []verb{approve, pause, resume, syncNow, freeze, unfreeze, rollBack, confirm}
	if i := slices.IndexFunc(verbs, func(v verb) bool { return v.name == name }); i >= 0 {
		return verbs[i], true
	}
	return verb{}, false
}

// doneText takes the parameter done, which only chooses among the page's own sentences.
func doneText(done string) string {
	name, noEvent := strings.CutSuffix(done, unrecorded)
	v, known := verbNamed(name)
	if known && noEvent {
		return v.done + " No Event could be recorded."
	}
	return v.done
}

func plain(
	plan func(*live.View, metav1.Object) (*action.Action, error),
) func(*live.View, metav1.Object, url.Values) (*action.Action, error) {
	return func(view *live.View, object metav1.Object, _ url.Values) (*action.Action, error) {
		return plan(view, object)
	}
}

func planApproval(view *live.View, object metav1.Object, arguments url.Values) (*action.Action, error) {
	return action.Approve(view, object, arguments.Get("wave"))
}

// reasonPlaceholder stands in the plan of a freeze for the reason that is yet to be typed.
const reasonPlaceholder = "TEXT"

func planFreeze(_ *live.View, object metav1.Object, arguments url.Values) (*action.Action, error) {
	if !arguments.Has("reason") {
		return action.Freeze(object, reasonPlaceholder)
	}
	return action.Freeze(object, arguments.Get("reason"))
}

func planRollback(view *live.View, object metav1.Object, arguments url.Values) (*action.Action, error) {
	to, err := strconv.ParseInt(cmp.Or(arguments.Get("to"), "0"), 10, 64)
	if err != nil {
		return nil, fmt.Errorf("%q is not the number of a change", arguments.Get("to"))
	}
	return action.Rollback(view, object, to)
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

// planFor makes the plan that the address asks for.
func (r request) planFor(arguments url.Values) (verb, *actionPlan, error) {
	v, known := verbNamed(r.PathValue("verb"))
	if !known {
		return v, nil, errNoPage
	}
	object, err := r.object(v.kinds...)
	if err != nil {
		return v, nil, err
	}
	p := &actionPlan{
		Label: v.label, Object: live.RefOf(object), Address: r.URL.RequestURI(), FormToken: r.access.formToken,
		AsksReason: v.name == freeze.name, Reason: arguments.Get("reason"), Sent: r.Method == http.MethodPost,
	}
	if p.Plan, err = v.plan(r.view, object, arguments); err != nil {
		p.Problem = sentence(err.Error())
		return v, p, nil
	}
	p.Refusal = r.refusal(action.AccessTo(p.Plan.Object))
	shown := string(object.GetUID())
	if !v.stops {
		shown += fmt.Sprint(object.GetGeneration(), p.Plan.Command, p.Plan.Summary, decidedOn(r.view, object))
	}
	sum := sha256.Sum256([]byte(shown))
	p.Digest = hex.EncodeToString(sum[:])
	return v, p, nil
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
	arguments := r.URL.Query()
	arguments.Del("reason")
	_, p, err := r.planFor(arguments)
	if err != nil {
		return page{}, err
	}
	return p.page(http.StatusOK), nil
}

// act plans an action again, and takes it if that is still the plan that the user has seen.
func act(r request) (page, error) {
	arguments := r.URL.Query()
	arguments.Set("reason", r.PostFormValue("reason"))
	v, p, err := r.planFor(arguments)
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
	if query.Set("done", v.name); len(warnings) > 0 {
		query.Set("done", v.name+unrecorded)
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
