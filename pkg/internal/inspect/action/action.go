// Package action holds the commands that change something: each is planned from what a View shows, and is then
// carried out as one patch of a Kubernetes object, so that RBAC applies. The command line and the web page share them.
package action

import (
	"regexp"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-io/drover/pkg/internal/inspect/console"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

// Action is a change that is planned. Planning writes nothing.
type Action struct {
	// Verb is the command's name, such as "pause".
	Verb string `json:"verb"`
	// Object is the one that is written to.
	Object live.Ref `json:"object"`
	// Summary is a sentence that says what will happen, and Details list what that affects.
	Summary string   `json:"summary"`
	Details []string `json:"details,omitempty"`
	// Warnings say what could not be checked.
	Warnings []string `json:"warnings,omitempty"`
	// Command is the command line that does the same.
	Command string `json:"command"`
	// Result says what has happened once Run has succeeded. It has no full stop, and is the Event's message too.
	Result string `json:"result"`

	// reason is the Event's.
	reason string
	// planned is the object as it was read. Run refuses to write if what it would change is different by then.
	planned metav1.Object
	change  change
}

type change struct {
	// annotations are removed where the value is empty.
	annotations map[string]string
	paused      *bool
	// anyGeneration is for a change that is wanted whatever the spec has become since it was planned.
	anyGeneration bool
}

// newAction starts the plan of "drover VERB KIND/NAME ARGS". The Event will have the given reason.
func newAction(verb, reason string, object metav1.Object, args ...string) *Action {
	ref := live.RefOf(object)
	words := append([]string{"drover", verb, "-n", ref.Namespace, argument(ref)}, args...)
	return &Action{
		Verb: verb, Object: ref, Command: commandLine(words...),
		reason: reason, planned: object, change: change{annotations: map[string]string{}},
	}
}

// annotate plans to set an annotation, or to remove it if value is empty.
func (a *Action) annotate(key, value string) {
	if a.planned.GetAnnotations()[key] != value {
		a.change.annotations[key] = value
	}
}

// Changes reports whether there is anything to write. Run does nothing if there is not.
func (a *Action) Changes() bool { return len(a.change.annotations) > 0 || a.change.paused != nil }

// AccessTo is the right that any action on an object needs, as a SelfSubjectAccessReview asks for it.
func AccessTo(ref live.Ref) authorizationv1.ResourceAttributes {
	kind, _ := live.KindNamed(ref.Kind)
	return authorizationv1.ResourceAttributes{
		Verb: "patch", Group: kind.Group, Resource: kind.Resource, Namespace: ref.Namespace, Name: ref.Name,
	}
}

func (a *Action) Print(p *console.Printer) {
	p.Line(console.Bold, "%s", a.Summary)
	for _, detail := range a.Details {
		p.Line(console.Plain, "  %s", detail)
	}
}

// argument is KIND/NAME.
func argument(ref live.Ref) string { return strings.ToLower(ref.Kind) + "/" + ref.Name }

var plainWord = regexp.MustCompile(`^[\w./=:,@+-]+$`)

// commandLine quotes words for a POSIX shell.
func commandLine(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if quoted[i] = word; !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
