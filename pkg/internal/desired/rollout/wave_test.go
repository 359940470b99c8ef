package rollout

import (
	"strings"
	"testing"
	"time"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

func TestParseWaves(t *testing.T) {
	for _, c := range []struct {
		on, deadline string
		want         time.Duration
	}{{"true", "90s", 90 * time.Second}, {"true", "soon", 0}, {"true", "0s", 0}, {"please", "1m", 0}} {
		got, err := ParseWaves(map[string]string{fleet.AnnotationRollbackOnFailure: c.on, fleet.AnnotationProgressDeadline: c.deadline})
		if (err != nil) != (c.want == 0) || (err == nil && got != Waves{On: true, Deadline: c.want}) {
			t.Errorf("%+v: got %+v, %v", c, got, err)
		}
	}
	if got, err := ParseWaves(nil); err != nil || got != (Waves{Deadline: DefaultDeadline}) {
		t.Errorf("without annotations: got %+v, %v", got, err)
	}
}

func TestJudge(t *testing.T) {
	now := time.Unix(1e9, 0)
	ago := func(seconds int) time.Time { return now.Add(-time.Duration(seconds) * time.Second) }
	for name, c := range map[string]struct {
		updates []Update
		cause   string
		recheck time.Duration
	}{
		"nothing under way":      {},
		"in time":                {updates: []Update{{Since: ago(10)}, {Since: ago(40)}}, recheck: 20 * time.Second},
		"late":                   {updates: []Update{{Since: ago(1)}, {Cluster: "b", Since: ago(60)}}, cause: "cluster b was not Ready within"},
		"failed":                 {updates: []Update{{Cluster: "a", Since: now, Failed: true, Message: "bad"}}, cause: "cluster a: bad"},
		"an error beats late":    {updates: []Update{{Since: ago(99)}, {Cluster: "b", Since: now, Failed: true}}, cause: "failed on cluster b"},
		"retrying briefly":       {updates: []Update{{Since: ago(30), RetryingSince: ago(5)}}, recheck: 10 * time.Second},
		"an earlier error":       {updates: []Update{{Since: ago(5), RetryingSince: ago(500)}}, recheck: 10 * time.Second},
		"retrying for too long ": {updates: []Update{{Cluster: "a", Since: ago(30), RetryingSince: ago(15)}}, cause: "failed on cluster a"},
	} {
		got := Waves{On: true, Deadline: time.Minute}.Judge(c.updates, now)
		if !strings.Contains(got.Cause, c.cause) || (got.Cause == "") != (c.cause == "") || got.Recheck != c.recheck {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
