package agent

import (
	"maps"
	"slices"
	"sync"

	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

// refusedStatuses remembers the deployments whose status the management cluster refuses.
// An agent may record no Event, so it reports them in its heartbeat.
type refusedStatuses struct {
	*clients.Refusals
	changed func()

	mu       sync.Mutex
	messages map[string]string
}

// record takes the outcome of a status write. A nil error also stands for a deployment that is gone.
func (r *refusedStatuses) record(bd *fleet.BundleDeployment, err error) {
	message := r.Report("update the status of", "BundleDeployment", cache.MetaObjectToName(bd), err)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.messages[bd.Name] == message || message == "" && err != nil {
		return
	}
	if r.messages[bd.Name] = message; message == "" {
		delete(r.messages, bd.Name)
	}
	r.changed()
}

func (r *refusedStatuses) first() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.messages) == 0 {
		return ""
	}
	return r.messages[slices.Min(slices.Collect(maps.Keys(r.messages)))]
}
