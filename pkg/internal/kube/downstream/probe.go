package downstream

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/version"

	"github.com/drover-io/drover/pkg/internal/kube/fence"
	"github.com/drover-io/drover/pkg/internal/kube/work"
)

// ClusterState says which cluster has answered a probe. A field is zero if the credentials may not read it.
type ClusterState struct {
	// UID is that of the namespace kube-system.
	UID types.UID
	// Version is the cluster's newest resource version.
	Version uint64
}

// Follows reports whether watches that began at an earlier state still show this one.
// They do not if the cluster has been rebuilt, or its etcd has gone back to a snapshot.
func (s ClusterState) Follows(earlier ClusterState) bool {
	return (s.UID == "" || earlier.UID == "" || s.UID == earlier.UID) && (s.Version == 0 || s.Version >= earlier.Version)
}

// Probe asks whether the API server answers, and which cluster it serves. Its caller decides when to try again.
func (c *Connection) Probe(ctx context.Context) (ClusterState, error) {
	ctx = context.WithValue(ctx, probeKey{}, true)
	if err := c.probeVersion(ctx); err != nil {
		return ClusterState{}, err
	}
	client := c.Own.Core.RESTClient()
	var list corev1.NamespaceList
	err := client.Get().Resource("namespaces").Param("fieldSelector", "metadata.name="+metav1.NamespaceSystem).
		MaxRetries(0).Do(ctx).Into(&list)
	if err == nil && len(list.Items) > 0 {
		return ClusterState{UID: list.Items[0].UID, Version: Version(&list)}, nil
	}
	var system corev1.Namespace
	if err == nil || apierrors.IsForbidden(err) {
		err = client.Get().Resource("namespaces").Name(metav1.NamespaceSystem).MaxRetries(0).Do(ctx).Into(&system)
	}
	if apierrors.IsForbidden(err) {
		// Credentials that are limited to some namespaces can still deploy there.
		return ClusterState{}, nil
	}
	return ClusterState{UID: system.UID}, err
}

func (c *Connection) probeVersion(ctx context.Context) error {
	body, err := c.Own.Core.RESTClient().Get().AbsPath("/version").SetHeader("Accept", "application/json").
		MaxRetries(0).Do(ctx).Raw()
	if err != nil {
		return err
	}
	var info version.Info
	if err := json.Unmarshal(body, &info); err != nil {
		return fmt.Errorf("the answer to /version is not that of an API server: %w", err)
	}
	// A discovery that is under way is fresh enough, and must not hold the probe up.
	if c.apis.mu.TryLock() {
		defer c.apis.mu.Unlock()
		if known := c.apis.current; known != nil && (known.Version.GitVersion != info.GitVersion || len(known.unanswered) > 0) {
			c.apis.current = nil
		}
	}
	return nil
}

// outage notices broken connections, and keeps all but the probes off a cluster that is known to be down.
// Every watch retries by itself, and together they would dial such a cluster several times a second.
type outage struct {
	cause         atomic.Pointer[error]
	interruptions atomic.Int64
	interrupted   chan struct{}
	fence         fence.Fence
}

type outageTransport struct {
	*outage
	next http.RoundTripper
}

type probeKey struct{}

func (t outageTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if cause := t.cause.Load(); cause != nil && request.Context().Value(probeKey{}) == nil {
		return refuse(request, *cause)
	}
	response, err := t.fence.Wrap(t.next).RoundTrip(request)
	if err != nil && request.Context().Err() == nil || err == nil && response.StatusCode == http.StatusBadGateway {
		t.interrupt()
	}
	return response, err
}

func (t *outage) interrupt() {
	t.interruptions.Add(1)
	work.Wake(t.interrupted)
}

// Guard has every write pass a fence, whoever it acts as. Call it before the first request.
func (c *Connection) Guard(f fence.Fence) { c.transport.fence = f }

// FailRequests makes every request but a Probe fail at once with cause, until it is called with nil.
func (c *Connection) FailRequests(cause error) {
	if cause == nil {
		c.transport.cause.Store(nil)
	} else {
		c.transport.cause.Store(&cause)
	}
}

// Interruptions counts the signs that the API server has been away: broken connections, and watches that cannot resume.
func (c *Connection) Interruptions() int64 { return c.transport.interruptions.Load() }

// Interrupted yields, to one receiver, when Interruptions has grown.
func (c *Connection) Interrupted() <-chan struct{} { return c.transport.interrupted }
