package copies

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-io/drover/pkg/internal/desired"
)

// staging is an Inbox in which every Secret is staged, except for those listed.
type staging struct {
	deployments
	missing []desired.CopySource
}

func (s staging) Secret(name string) *corev1.Secret {
	if slices.ContainsFunc(s.missing, func(source desired.CopySource) bool { return source.StagedName() == name }) {
		return nil
	}
	return &corev1.Secret{}
}

func TestWhichSourceACopyGets(t *testing.T) {
	old, next, fewerKeys, missing := secret("old"), secret("next"), secret("old", "user"), secret("missing")
	asks := func(name string, wanted desired.CopySource) claimant {
		return claimant{deployment: name, claimedCopy: claimedCopy{wanted: wanted}}
	}
	has := func(name string, wanted desired.CopySource) claimant {
		return claimant{deployment: name, claimedCopy: claimedCopy{wanted: wanted, delivered: old, uid: "uid"}}
	}
	for name, c := range map[string]struct {
		absent    bool
		keptBy    string
		claimants []claimant
		want      desired.CopySource
	}{
		"the first by name":              {absent: true, claimants: []claimant{asks("a", next), asks("b", old)}, want: next},
		"the first that is staged":       {absent: true, claimants: []claimant{asks("a", missing), asks("b", old)}, want: old},
		"a deleted copy returns":         {absent: true, claimants: []claimant{asks("a", next), has("b", old)}, want: old},
		"also during an edit that waits": {absent: true, claimants: []claimant{has("a", missing)}, want: old},
		"a newcomer clashes":             {claimants: []claimant{asks("a", fewerKeys), has("b", old)}, want: old},
		"until the holder has gone":      {claimants: []claimant{asks("a", fewerKeys)}, want: fewerKeys},
		"an edit":                        {claimants: []claimant{has("a", next)}, want: next},
		"an edit goes before a newcomer": {claimants: []claimant{asks("a", fewerKeys), has("b", next)}, want: next},
		"an edit waits for its source":   {claimants: []claimant{has("a", missing)}, want: old},
		"and for those who share":        {claimants: []claimant{has("a", next), has("b", old)}, want: old},
		"who must agree":                 {claimants: []claimant{has("a", next), has("b", fewerKeys)}, want: old},
		"once they do":                   {claimants: []claimant{has("a", next), has("b", next)}, want: next},
		"its keeper may edit":            {keptBy: "a", claimants: []claimant{has("a", next)}, want: next},
		"a keeper that has gone":         {keptBy: "gone", claimants: []claimant{asks("a", next)}, want: old},
		"an unknown user":                {claimants: []claimant{{deployment: nobody}, asks("a", next)}, want: old},
	} {
		d := destination{ID: ID{"Secret", "db"}, namespace: "shop", claimants: c.claimants}
		if !c.absent {
			annotations := old.Annotations()
			annotations[annotationKeptBy] = c.keptBy
			d.live = &corev1.Secret{}
			d.live.SetAnnotations(annotations)
		}
		if got := d.source(staging{missing: []desired.CopySource{missing}}); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
