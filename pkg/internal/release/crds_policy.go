package release

import "github.com/drover-io/drover/pkg/internal/base/fault"

// AnnotationCRDs holds a CRDPolicy on a HelmOp, GitRepo, Bundle or HelmChart.
const AnnotationCRDs = "drover.io/crds"

// CRDPolicy says what becomes of a chart's crds directories. The zero value creates and upgrades what they hold.
type CRDPolicy string

// The policies besides the default.
const (
	// CreateCRDs is Helm's rule: what exists is never changed.
	CreateCRDs CRDPolicy = "create"
	// SkipCRDs leaves the directories out.
	SkipCRDs CRDPolicy = "skip"
)

// CRDPolicyOf returns the policy that an object's annotations ask for, which may be invalid.
func CRDPolicyOf(annotations map[string]string) CRDPolicy {
	return CRDPolicy(annotations[AnnotationCRDs])
}

// Check refuses an unknown policy. Taking a misspelt one for the default would write what the user meant to protect.
func (p CRDPolicy) Check() error {
	if p != "" && p != CreateCRDs && p != SkipCRDs {
		return fault.Permanent("the annotation %s is %q: set it to %q or %q, or remove it",
			AnnotationCRDs, p, CreateCRDs, SkipCRDs)
	}
	return nil
}
