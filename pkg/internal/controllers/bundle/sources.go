package bundle

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/staging"
)

// describeSources says, in one sentence for all that are missing, why entries of downstreamResources cannot be copied.
// checked holds the answers that the pass has had so far.
func (p *pass) describeSources(entries []fleet.DownstreamResource, checked map[fleet.DownstreamResource]error) error {
	var missing, problems []string
	for _, entry := range entries {
		entry.Kind, _ = staging.Kind(entry.Kind)
		if _, ok := checked[entry]; !ok {
			checked[entry] = p.readSource(entry)
		}
		if err, name := checked[entry], fmt.Sprintf("%s %q", entry.Kind, entry.Name); fault.IsWaiting(err) && !slices.Contains(missing, name) {
			missing = append(missing, name)
		} else if err != nil && !fault.IsWaiting(err) && !slices.Contains(problems, err.Error()) {
			problems = append(problems, err.Error())
		}
	}
	if last := len(missing) - 1; last == 0 {
		problems = append(problems, fmt.Sprintf("%s not found in namespace %q: create it there", missing[0], p.key.Namespace))
	} else if last > 0 {
		problems = append(problems, fmt.Sprintf("%s and %s not found in namespace %q: create them there", strings.Join(missing[:last], ", "), missing[last], p.key.Namespace))
	}
	if len(problems) == 0 {
		return nil
	}
	return errors.New("downstreamResources: " + strings.Join(problems, "; "))
}

// readSource says why an entry of downstreamResources cannot be copied, or is nil.
func (p *pass) readSource(entry fleet.DownstreamResource) error {
	_, err := p.Sources.Get(entry.Kind, p.key.Namespace, entry.Name)
	if fault.IsWaiting(err) && strings.EqualFold(entry.Kind, "Secret") {
		// The cache leaves Helm's records out, so only the API server can tell one of those from nothing.
		if secret, getErr := p.Secrets.Get(p.key.Namespace, entry.Name, metav1.GetOptions{}); getErr == nil {
			return cmp.Or(clients.Refusal(secret, false), err)
		}
	}
	return err
}
