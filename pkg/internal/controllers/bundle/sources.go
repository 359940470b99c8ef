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
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

// maxSourceRequests bounds the requests of one reconcile, since a template can name a missing Secret for each cluster.
const maxSourceRequests = 10

// sourceCheck checks the sources of a Bundle's copies, each once for all the clusters of one reconcile.
type sourceCheck struct {
	m         *clients.Management
	namespace string
	checked   map[desired.CopySource]error
	requests  int
}

// check says why a cluster's entries cannot be copied, with one sentence for all that are missing.
func (c *sourceCheck) check(entries []fleet.DownstreamResource) error {
	var missing, problems []string
	for _, entry := range entries {
		source := desired.SourceOfEntry(c.namespace, entry)
		err, known := c.checked[source]
		if !known {
			err = c.read(source)
			c.checked[source] = err
		}
		if isNotFound(err) {
			missing = status.AppendNew(missing, fmt.Sprintf("%s %q", source.Kind, source.Name))
		} else if err != nil && !slices.Contains(problems, err.Error()) {
			problems = append(problems, err.Error())
		}
	}
	if last := len(missing) - 1; last == 0 {
		problems = append(problems, fmt.Sprintf("%s not found in namespace %q: create it there", missing[0], c.namespace))
	} else if last > 0 {
		problems = append(problems, fmt.Sprintf("%s and %s not found in namespace %q: create them there",
			strings.Join(missing[:last], ", "), missing[last], c.namespace))
	}
	if len(problems) == 0 {
		return nil
	}
	return errors.New("downstreamResources: " + strings.Join(problems, "; "))
}

func (c *sourceCheck) read(source desired.CopySource) error {
	_, err := source.Read(c.m.Reader())
	if isNotFound(err) && source.Kind == "Secret" && c.requests < maxSourceRequests {
		c.requests++
		// The cache leaves Helm's records out, so only the API server can tell one of those from a missing Secret.
		if secret, getErr := c.m.Secrets.Get(source.Namespace, source.Name, metav1.GetOptions{}); getErr == nil {
			return cmp.Or(desired.CheckCopyable(secret, false), err)
		}
	}
	return err
}

func isNotFound(err error) bool {
	return fault.IsWaiting(err) && !errors.As(err, new(desired.MissingKeysError))
}
