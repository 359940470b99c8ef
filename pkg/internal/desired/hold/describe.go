package hold

import (
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// FormatTime returns a moment as messages have it.
func FormatTime(t *metav1.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }

// Describe returns a hold as a clause, such as: Cluster prod/eu is frozen (incident 42).
func Describe(h fleet.Hold) string {
	switch {
	case h.Reason == fleet.HoldFrozen && h.Message == "":
		return h.By + " is frozen"
	case h.Reason == fleet.HoldFrozen:
		return fmt.Sprintf("%s is frozen (%s)", h.By, h.Message)
	case h.Reason != fleet.HoldOffSchedule:
		return h.Message
	case h.By == "":
		return "the cluster's window has closed"
	case h.Message != "":
		return fmt.Sprintf("%s opens no window, since %s", h.By, h.Message)
	case h.Until == nil:
		return h.By + " has no further window"
	}
	return fmt.Sprintf("the next window of %s opens at %s", h.By, FormatTime(h.Until))
}

// WithRemedy is Describe, with the command that ends a freeze.
func WithRemedy(h fleet.Hold) string {
	kind, rest, _ := strings.Cut(h.By, " ")
	namespace, name, named := strings.Cut(rest, "/")
	if h.Reason != fleet.HoldFrozen || !named {
		return Describe(h)
	}
	return fmt.Sprintf("%s, until: drover unfreeze -n %s %s/%s", Describe(h), namespace, strings.ToLower(kind), name)
}

var writeNames = map[fleet.Write]string{
	fleet.WriteInstall: "the installation", fleet.WriteUpdate: "an update", fleet.WriteRemoval: "the removal",
	fleet.WriteCorrection: "a drift correction", fleet.WriteRestart: "a restart", fleet.WriteCopy: "new content",
}

// DescribeWrite returns what waits as a phrase, such as: a restart of Deployment web/api.
func DescribeWrite(w fleet.WaitingWrite) string {
	if w.Object == "" {
		return writeNames[w.Write]
	}
	return writeNames[w.Write] + " of " + w.Object
}
