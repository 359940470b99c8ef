package status

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

func TestAddCauses(t *testing.T) {
	long := strings.Repeat("why ", maxEntryMessage)
	// The summary names the first clusters only.
	for name, test := range map[string]struct{ deployers, summary, want []string }{
		"a silent deployer":           {[]string{"", ""}, []string{"no key"}, []string{"no key", ""}},
		"clusters beyond the summary": {[]string{"waiting", "waiting", "other"}, []string{"no source"}, []string{"no source", "no source", "other"}},
		"entries that differ":         {[]string{"failed", "failed", "failed"}, []string{"no key", "failed"}, []string{"no key", "failed", "failed"}},
		"a clipped entry":             {[]string{long, long}, []string{Clip(long, maxEntryMessage)}, []string{long, long}},
	} {
		var deployments []Deployment
		for i, message := range test.deployers {
			deployments = append(deployments, Deployment{Cluster: strconv.Itoa(i), Message: message})
		}
		var summary fleet.BundleSummary
		for i, message := range test.summary {
			summary.NonReadyResources = append(summary.NonReadyResources, fleet.NonReadyResource{Name: strconv.Itoa(i), State: fleet.ErrApplied, Message: message})
		}
		AddCauses(deployments, summary)
		if !slices.EqualFunc(deployments, test.want, func(d Deployment, want string) bool { return d.Message == want }) {
			t.Errorf("%s: got %+v, want the messages %q", name, deployments, test.want)
		}
	}
}
