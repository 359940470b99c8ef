package controller

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// oneObject is a cache that holds one object, for a controller that writes no status.
type oneObject struct {
	Client[fleet.Bundle]
	atomic.Pointer[fleet.Bundle]
}

func (o *oneObject) Cached(_, _ string) *fleet.Bundle { return o.Load() }

func TestAWriteThatARestoreLostStopsCounting(t *testing.T) {
	at := func(version string, generation int64) *fleet.Bundle {
		return &fleet.Bundle{ObjectMeta: metav1.ObjectMeta{Name: "web", ResourceVersion: version, Generation: generation}}
	}
	for name, test := range map[string]struct {
		cached *fleet.Bundle
		// atOnce is the version that counts right away, and reruns is the number of runs that follow by themselves.
		atOnce string
		reruns int32
	}{
		"the cache catches up":  {at("20", 1), "20", 0},
		"the cache stays":       {at("10", 1), "20", 1},
		"the cache has an edit": {at("15", 2), "15", 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			var client oneObject
			var runs atomic.Int32
			client.Store(at("10", 1))
			c := New(t.Context(), Config[fleet.Bundle, struct{}, struct{}]{
				Client: &client,
				Reconcile: func(context.Context, *fleet.Bundle, *struct{}) (*struct{}, error) {
					runs.Add(1)
					return nil, nil
				},
			})
			key := cache.NewObjectName("", "web")
			c.Add(key)
			synctest.Wait()
			c.Wrote(at("20", 1))
			client.Store(test.cached)
			if got := c.Latest(key).ResourceVersion; got != test.atOnce {
				t.Errorf("%s: version %s counts, want %s", name, got, test.atOnce)
			}
			<-time.After(2 * maxCacheLag)
			if c.Latest(key) != test.cached || runs.Load() != 1+test.reruns {
				t.Errorf("%s: later, version %s counts after %d runs", name, c.Latest(key).ResourceVersion, runs.Load())
			}
		})
	}
}
