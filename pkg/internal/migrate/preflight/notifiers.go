package preflight

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-io/drover/pkg/internal/controllers/notifier/receiver"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/inspect/lint"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

// checkNotifiers reports those that the server refuses. It sends nothing.
func checkNotifiers(f *findings, view *live.View, namespace string) {
	notifiers, err := view.Notifiers(namespace)
	f.readFailed(err)
	for _, n := range notifiers {
		for _, fault := range lint.Object(n) {
			f.add(&f.Mistakes, n, "%s", fault.Message)
		}
		rules, err := desired.ReadRules(view.Reader(), n.Namespace)
		f.readFailed(err)
		secret, err := live.Get[corev1.Secret](view, n.Namespace, n.Spec.SecretName)
		if err != nil {
			f.readFailed(err)
		} else if _, err := receiver.New(n, secret, rules); err != nil {
			f.add(&f.Mistakes, n, "%v", err)
		}
	}
}
