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
	"github.com/drover-io/drover/pkg/internal/inspect/preview"
)

type Notifier struct {
	live.Ref
	// Action is create, change or delete.
	Action  string   `json:"action"`
	Notes   []string `json:"notes,omitempty"`
	Unknown []string `json:"unknown,omitempty"`
}

// planNotifier gives no Action to a Notifier that stays as it is.
func planNotifier(p *preview.Previewer, ref live.Ref) (Notifier, error) {
	n := Notifier{Ref: ref, Action: "change"}
	stored, err := live.Get[drover.Notifier](p.Base, ref.Namespace, ref.Name)
	// The View has what the request says of it, and reads nothing.
	wanted, _ := live.Get[drover.Notifier](p.View, ref.Namespace, ref.Name)
	switch {
	case live.IsUnread(err):
		n.Unknown = append(n.Unknown, fmt.Sprintf("what it is now: %v", err))
	case err != nil:
		return Notifier{}, err
	case stored == nil:
		n.Action = "create"
	case wanted == nil:
		n.Action = "delete"
	case equality.Semantic.DeepEqual(stored.Spec, wanted.Spec):
		return Notifier{}, nil
	}
	if wanted != nil {
		if err := refusalOf(p.View, wanted); live.IsUnread(err) {
			n.Unknown = append(n.Unknown, fmt.Sprintf("whether the server accepts it: %v", err))
		} else if err != nil {
			n.Notes = append(n.Notes, fmt.Sprintf("it sends nothing as it is: %v", err))
		}
	}
	return n, nil
}

func refusalOf(view *live.View, n *drover.Notifier) error {
	if _, err := notification.FilterOf(&n.Spec); err != nil {
		return err
	}
	rules, err := desired.ReadRules(view.Reader(), n.Namespace)
	if err != nil {
		return err
	}
	secret, err := live.Get[corev1.Secret](view, n.Namespace, n.Spec.SecretName)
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
