package overview

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

func TestWaitingEndsOnlyOnAStatusAboutThePresentContent(t *testing.T) {
	type source = metav1.PartialObjectMetadata
	for name, change := range map[string]func(*drover.Rotation, *source){
		"":                     func(*drover.Rotation, *source) {},
		"the source is edited": func(_ *drover.Rotation, s *source) { s.ResourceVersion = "8" },
		"the source is new":    func(_ *drover.Rotation, s *source) { s.UID = "second" },
		"the source is gone":   func(_ *drover.Rotation, s *source) { *s = source{} },
		"the spec is edited":   func(r *drover.Rotation, _ *source) { r.Generation++ },
		"a retry is asked for": func(r *drover.Rotation, _ *source) { r.Annotations = map[string]string{drover.AnnotationRetry: "1"} },
		"it is being deleted":  func(r *drover.Rotation, _ *source) { r.DeletionTimestamp = new(metav1.Now()) },
	} {
		for _, phase := range []drover.Phase{drover.Complete, drover.Progressing, drover.AwaitingApproval, drover.Halted, drover.RolledBack} {
			s := &source{ObjectMeta: metav1.ObjectMeta{UID: "first", ResourceVersion: "7"}}
			r := &drover.Rotation{ObjectMeta: metav1.ObjectMeta{Generation: 2}, Status: drover.RotationStatus{
				ObservedGeneration: 2, SourceUID: "first", SourceResourceVersion: "7", Phase: phase,
				Conditions: []fleet.Condition{{Type: fleet.ConditionReady, Status: corev1.ConditionTrue}},
			}}
			change(r, s)
			report := Report{Items: []Item{rotationItem(r, Behind(r, s))}}
			passes, fails := report.Unready() == nil, report.Failure() != nil
			if passes != (name == "" && phase == drover.Complete) ||
				fails != (name == "" && (phase == drover.Halted || phase == drover.RolledBack)) {
				t.Errorf("%s, and %q: the wait passes: %t, and fails: %t", phase, name, passes, fails)
			}
		}
	}
}
