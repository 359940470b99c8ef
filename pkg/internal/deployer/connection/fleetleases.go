package connection

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/drover-io/drover/pkg/internal/kube/downstream"
)

// FleetLeases tells, by their Leases, whether Fleet's controllers or agent still run on a cluster.
type FleetLeases struct {
	mirror *downstream.Mirror
	held   *heldLeases
}

func watchFleetLeases(connection *downstream.Connection, changed func()) *FleetLeases {
	held := newHeldLeases(changed)
	// These two namespaces hold nearly all of a cluster's heartbeats.
	query := downstream.Query{
		Resource: leasesResource, Fields: "metadata.namespace!=kube-node-lease,metadata.namespace!=kube-system",
	}
	mirror := connection.Mirror(connection.Context(), query, sinkFor(func(name types.NamespacedName, obj metav1.Object) {
		if strings.HasPrefix(name.Name, "fleet-") {
			held.set(name, obj)
		}
	}))
	return &FleetLeases{mirror: mirror, held: held}
}

// Wait returns once the Leases are known, or with the reason why they are not.
func (l *FleetLeases) Wait(ctx context.Context) error { return l.mirror.Wait(ctx) }

// Active says which Lease shows that Fleet still runs, and is empty if none does.
// Only Fleet's own namespaces and the given one count, so that no tenant can hold a cluster up.
func (l *FleetLeases) Active(namespace string) string {
	var names []string
	for _, name := range l.held.names() {
		if name.Namespace == namespace || name.Namespace == "fleet-system" ||
			strings.HasPrefix(name.Namespace, "cattle-fleet-") {
			names = append(names, name.String())
		}
	}
	if len(names) == 0 {
		return ""
	}
	return fmt.Sprintf("Fleet is still running: its Lease %s is fresh. "+
		"Drover holds off until Fleet's controllers and agent are stopped", slices.Min(names))
}
