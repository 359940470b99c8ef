package live

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/kube/heartbeat"
	"github.com/drover-io/drover/pkg/internal/release/helmchart"
)

// NoServer says that status may be out of date, since no server is seen to keep it.
type NoServer struct {
	// Stopped is true if a server has run and no longer does. Otherwise there is no heartbeat
	// to go by, as with a server of an earlier version.
	Stopped bool `json:"stopped"`
	// Message is a whole warning.
	Message string `json:"message"`
}

// heartbeats are the servers' Leases, and the API server's time when it listed them.
type heartbeats struct {
	leases []coordinationv1.Lease
	now    time.Time
}

// NoServer returns nil if a server runs for each of the objects or, without objects, if any does.
// It needs no right beyond a login. A View asks once, and one of files alone returns nil.
func (v *View) NoServer(objects ...metav1.Object) *NoServer {
	if v.Offline() {
		return nil
	}
	seen, err := once(v, heartbeat.Label, func() (heartbeats, error) { return v.Client.heartbeats(v.ctx) })
	if err != nil {
		return &NoServer{Message: fmt.Sprintf("it is not known whether a Drover server is running: %v", err)}
	}
	if len(objects) == 0 {
		return seen.missing(heartbeat.Scope{})
	}
	var worst *NoServer
	for _, object := range objects {
		if missing := seen.missing(scopeOf(object)); missing != nil && (worst == nil || missing.Stopped) {
			worst = missing
		}
	}
	return worst
}

// scopeOf leaves empty what any server will do for.
func scopeOf(object metav1.Object) heartbeat.Scope {
	switch kind := KindOf(object); {
	case !kind.Served():
		return heartbeat.Scope{}
	case kind.Group != helmv1.GroupVersion.Group:
		return heartbeat.Scope{Group: fleet.GroupVersion.Group}
	}
	return heartbeat.Scope{
		Group: helmv1.GroupVersion.Group, Namespace: object.GetNamespace(),
		Controller: object.GetAnnotations()[helmchart.AnnotationManagedBy],
	}
}

func (h heartbeats) missing(wanted heartbeat.Scope) *NoServer {
	agree := func(a, b string) bool { return a == "" || b == "" || a == b }
	var last time.Time
	othersRun := false
	for _, lease := range h.leases {
		served, runs := heartbeat.ScopeOf(&lease), !h.now.After(heartbeat.HeldUntil(&lease))
		renewed := ptr.Deref(lease.Spec.RenewTime, metav1.MicroTime{}).Time
		switch {
		case !agree(served.Group, wanted.Group) || !agree(served.Namespace, wanted.Namespace) ||
			!agree(served.Controller, wanted.Controller):
			othersRun = othersRun || runs
		case runs:
			return nil
		case renewed.After(last):
			last = renewed
		}
	}
	text := "no Drover server is running"
	if othersRun {
		text += " for these objects of " + wanted.Group
	}
	if last.IsZero() {
		return &NoServer{Message: text + ", unless it is too old to send a heartbeat, so status may be stale"}
	}
	return &NoServer{Stopped: true, Message: fmt.Sprintf(
		"%s (last seen at %s), so status may be stale, and changes wait for it", text, last.UTC().Format(time.RFC3339))}
}

// heartbeats goes around client-go for the header Date, since the caller's own clock may be wrong.
func (c *Client) heartbeats(ctx context.Context) (h heartbeats, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	query := Query{Kind: KindFor[coordinationv1.Lease](), Namespace: heartbeat.Namespace, Labels: heartbeat.Label}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.request(query).URL().String(), nil)
	if err != nil {
		return h, err
	}
	response, err := c.http.Do(request)
	if err != nil {
		return h, fmt.Errorf("%s does not answer", c.Config.Host)
	}
	defer func() { _ = response.Body.Close() }()
	var list coordinationv1.LeaseList
	if response.StatusCode != http.StatusOK || json.NewDecoder(response.Body).Decode(&list) != nil {
		return h, fmt.Errorf("the Leases in %s cannot be listed (%s)", heartbeat.Namespace, response.Status)
	}
	if h.now, err = http.ParseTime(response.Header.Get("Date")); err != nil {
		h.now = time.Now()
	}
	h.leases = list.Items
	return h, nil
}
