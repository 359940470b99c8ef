package helmchart

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"helm.sh/helm/v3/pkg/chartutil"
	"k8s.io/apimachinery/pkg/util/validation"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/release"
)

const (
	defaultTimeout = 5 * time.Minute
	// maxHistory is how many revisions a release keeps.
	maxHistory = 10
)

// ErrHelmVersion is wrapped by the error for a helmVersion other than v3.
var ErrHelmVersion = errors.New("only v3 charts are supported")

// Options say how Helm runs.
type Options struct {
	Timeout         time.Duration
	FailurePolicy   helmv1.FailurePolicy
	CreateNamespace bool
	TakeOwnership   bool
	Recreate        bool
	CRDs            release.CRDPolicy
}

// FieldError is a finding about one field of a HelmChart's or a Config's spec.
type FieldError struct {
	// Field is empty for a finding about the whole object.
	Field string
	error
}

func (e FieldError) Unwrap() error { return e.error }

func invalid(field, format string, args ...any) (Options, error) {
	return Options{}, FieldError{field, fault.Permanent(format, args...)}
}

// Options checks the HelmChart's options, and lets the Config override those that it sets. Its error is a FieldError.
func (in Inputs) Options() (Options, error) {
	spec := in.Chart.Spec
	options := Options{
		Timeout:         defaultTimeout,
		FailurePolicy:   cmp.Or(in.configSpec().FailurePolicy, spec.FailurePolicy, helmv1.FailurePolicyReinstall),
		CreateNamespace: spec.CreateNamespace,
		TakeOwnership:   spec.TakeOwnership,
		Recreate:        in.Chart.Annotations[fleet.AnnotationRecreate] == "true",
		CRDs:            release.CRDPolicyOf(in.Chart.Annotations),
	}
	if !SupportedVersion(in.Chart) {
		return invalid("helmVersion", "unsupported helmVersion %q: %w; remove the field", spec.HelmVersion, ErrHelmVersion)
	}
	if chartutil.ValidateReleaseName(in.Chart.Name) != nil {
		return invalid("", "the HelmChart's name is its release's, which Helm limits to "+
			"53 lower-case letters, digits, dashes and dots: create it under another name")
	}
	if spec.TargetNamespace != "" && len(validation.IsDNS1123Label(spec.TargetNamespace)) > 0 {
		return invalid("targetNamespace",
			"targetNamespace %q is not a namespace's name: use up to 63 lower-case letters, digits and dashes",
			spec.TargetNamespace)
	}
	if spec.Timeout != "" {
		timeout, err := time.ParseDuration(strings.TrimSpace(spec.Timeout))
		if err != nil || timeout < 0 {
			return invalid("timeout", "timeout %q is not a duration: write it with a unit, as 90s or 10m", spec.Timeout)
		}
		options.Timeout = cmp.Or(timeout, defaultTimeout)
	}
	return options, nil
}

func (in Inputs) configSpec() helmv1.HelmChartConfigSpec {
	if in.Config == nil {
		return helmv1.HelmChartConfigSpec{}
	}
	return in.Config.Spec
}
