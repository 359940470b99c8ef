package lint

import (
	"fmt"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/notification"
)

var events = []string{
	string(drover.EventDeployed), string(drover.EventFailed), string(drover.EventRecovered),
	string(drover.EventAwaitingApproval), string(drover.EventRolledBack), string(drover.EventRemovalHeld),
	string(drover.EventDrifted), string(drover.EventClusterUnreachable),
}

func (c *checker) notifier(spec *drover.NotifierSpec) {
	c.oneOf("type", string(spec.Type),
		string(drover.Webhook), string(drover.Slack), string(drover.Teams),
		string(drover.GitHub), string(drover.GitLab))
	if spec.Type == "" {
		c.addWithPath("type", "is required")
	}
	if spec.SecretName == "" {
		c.addWithPath("secretName", "is required: it names a Secret with the key url")
	}
	for i, event := range spec.Events {
		path := fmt.Sprintf("events[%d]", i)
		c.oneOf(path, string(event), events...)
		if spec.Type.SetsCommitStatus() && (event == drover.EventDrifted || event == drover.EventClusterUnreachable) {
			c.unsupported(path, fmt.Sprintf("has no effect: %s says nothing of a commit", event))
		}
	}
	if _, err := notification.FilterOf(spec); err != nil {
		c.add("selector", "%v", err)
	} else if why := impossible(spec.Selector); why != "" {
		c.addWithPath("selector", "can never match: it %s", why)
	}
}
