package live

import (
	"encoding/json"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAFileRemovesOnlyTheAnnotationsThatItHad(t *testing.T) {
	for last, wantOwn := range map[string]string{`{}`: "1", `{"own":"1"}`: ""} {
		stored, err := json.Marshal(corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a", Annotations: map[string]string{
			"own": "1", "others": "2", corev1.LastAppliedConfigAnnotation: `{"metadata":{"name":"a","annotations":` + last + `}}`,
		}}})
		if err != nil {
			t.Fatal(err)
		}
		merged, err := applyOver(KindFor[corev1.ConfigMap](), stored, &corev1.ConfigMap{}, []byte(`{"metadata":{"name":"a"}}`))
		if err != nil {
			t.Fatal(err)
		}
		if got := merged.GetAnnotations(); got["others"] != "2" || got["own"] != wantOwn {
			t.Errorf("after %s: %v", last, got)
		}
	}
}
