package plan

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/controllers/notifier/receiver"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/notification"
	"github.com/drover-io/drover/pkg/internal/inspect/console"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

// Notifier is the plan for one Notifier.
type Notifier struct {
	live.Ref
	// Action is create, change or delete.
	Action  string   `json:"action"`
	Notes   []string `json:"notes,omitempty"`
	Unknown []string `json:"unknown,omitempty"`
}

// addNotifier plans a Notifier, unless it stays as it is.
func (m *planner) addNotifier(ref live.Ref) error {
	n := Notifier{Ref: ref, Action: "change"}
	stored, err := live.Get[drover.Notifier](m.Base, ref.Namespace, ref.Name)
	// The View has what the request says of it, and reads nothing.
	wanted, _ := live.Get[drover.Notifier](m.View, ref.Namespace, ref.Name)
	switch {
	case live.IsUnread(err):
		n.Unknown = append(n.Unknown, fmt.Sprintf("what it is now: %v", err))
	case err != nil:
		return err
	case stored == nil:
		n.Action = "create"
	case wanted == nil:
		n.Action = "delete"
	case equality.Semantic.DeepEqual(stored.Spec, wanted.Spec):
		return nil
	}
	if wanted != nil {
		if err := m.refusalOf(wanted); live.IsUnread(err) {
			n.Unknown = append(n.Unknown, fmt.Sprintf("whether the server accepts it: %v", err))
		} else if err != nil {
			n.Notes = append(n.Notes, fmt.Sprintf("it sends nothing as it is: %v", err))
		}
	}
	m.notifiers = append(m.notifiers, n)
	return nil
}

func (m *planner) refusalOf(n *drover.Notifier) error {
	if _, err := notification.FilterOf(&n.Spec); err != nil {
		return err
	}
	rules, err := desired.ReadRules(m.View.Reader(), n.Namespace)
	if err != nil {
		return err
	}
	secret, err := live.Get[corev1.Secret](m.View, n.Namespace, n.Spec.SecretName)
	if err == nil {
		_, err = receiver.New(n, secret, rules)
	}
	return err
}

func (n Notifier) print(out *console.Printer) {
	out.Line(console.Bold, "%s: %s", n.Ref, n.Action)
	printNotes(out, "  ", n.Notes, n.Unknown)
	out.Blank()
}
