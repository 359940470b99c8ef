package applyset

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Declared returns the labels and annotations that a member's set has declared, without those that others have added.
func Declared(obj metav1.Object) (labels, annotations map[string]string) {
	pick := func(all map[string]string, keys string) map[string]string {
		picked := map[string]string{}
		for key := range strings.SplitSeq(keys, ",") {
			if value, found := all[key]; found {
				picked[key] = value
			}
		}
		return picked
	}
	labelKeys, annotationKeys, _ := strings.Cut(obj.GetAnnotations()[annotationDeclared], ";")
	return pick(obj.GetLabels(), labelKeys), pick(obj.GetAnnotations(), annotationKeys)
}
