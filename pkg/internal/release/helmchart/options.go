package helmchart

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"helm.sh/helm/v3/pkg/chartutil"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/chartref"
	"github.com/drover-io/drover/pkg/internal/release"
)

const maxHistory = 10

// ErrHelmVersion is wrapped by the error for a helmVersion other than v3.
var ErrHelmVersion = errors.New("only v3 charts are supported")

type Options struct {
	release.Options
	FailurePolicy   helmv1.FailurePolicy
	CreateNamespace bool
}

// FieldError is a finding about one field of a HelmChart's or a Config's spec.
type FieldError struct {
	// Field is empty for a finding about the whole object.
	Field string
	error
}

func (e FieldError) Unwrap() error { return e.error }

// UnmatchedPatch turns one of the engine's sentences into a finding.
func UnmatchedPatch(sentence string) FieldError {
	return FieldError{"patches", errors.New(sentence + ": correct its target, or remove it")}
}

func invalid(field, format string, args ...any) (Options, error) {
	return Options{}, FieldError{field, fault.Permanent(format, args...)}
}

// Options checks the HelmChart's options, and lets the Config override those that it sets. Its error is a FieldError.
func (in Inputs) Options() (Options, error) {
	spec := in.Chart.Spec
	policy := cmp.Or(in.configSpec().FailurePolicy, spec.FailurePolicy, helmv1.FailurePolicyReinstall)
	options := Options{FailurePolicy: policy, CreateNamespace: spec.CreateNamespace, Options: release.Options{
		Timeout:       release.DefaultTimeout,
		OnFailure:     failurePolicies[policy],
		TakeOwnership: spec.TakeOwnership,
		Recreate:      in.Chart.Annotations[fleet.AnnotationRecreate] == "true",
		CRDs:          release.CRDPolicyOf(in.Chart.Annotations),
		Readiness:     spec.Readiness,
		Test:          ptr.Deref(spec.Helm.Test, false),
	}}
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
		options.Timeout = cmp.Or(timeout, release.DefaultTimeout)
	}
	return options, nil
}

func (in Inputs) configSpec() helmv1.HelmChartConfigSpec {
	if in.Config == nil {
		return helmv1.HelmChartConfigSpec{}
	}
	return in.Config.Spec
}

// Unsupported describes each field that is set, accepted and without effect.
func (in Inputs) Unsupported() (found []FieldError) {
	spec, config := in.Chart.Spec, in.configSpec()
	forceConflicts := ptr.Deref(config.ForceConflicts, spec.ForceConflicts)
	const (
		noJob      = "Drover runs Helm in process, without a Job"
		clientSide = "Helm 3 does not apply on the server"
	)

	serverSide := cmp.Or(config.ServerSide, spec.ServerSide) == "true"

	for _, field := range []struct {
		name     string
		noEffect bool
		why      string
	}{
		{"bootstrap", spec.Bootstrap, noJob},
		{"jobImage", spec.JobImage != "", noJob},
		{"backOffLimit", spec.BackOffLimit != nil, noJob},
		{"podSecurityContext", spec.PodSecurityContext != nil, noJob},
		{"securityContext", spec.SecurityContext != nil, noJob},
		{"serverSide", serverSide, clientSide},
		// By itself it asks for what Drover does anyway, whose patches overwrite the fields of other managers.
		{"forceConflicts", forceConflicts && serverSide, clientSide},
		{"authSecret", nameOf(spec.AuthSecret) != "" && !usesAuthSecret(spec),
			"it is the login for repo, and the chart does not come from there (an OCI registry takes dockerRegistrySecret)"},
		{"dockerRegistrySecret", nameOf(spec.DockerRegistrySecret) != "" && !usesRegistrySecret(spec),
			"the chart does not come from an OCI registry"},
		{"repo", spec.Repo != "" && spec.ChartContent == "" && chartref.IsOCI(spec.Chart), "chart is an oci:// reference"},
	} {
		if field.noEffect {
			found = append(found, FieldError{field.name, fmt.Errorf("%s has no effect: %s", field.name, field.why)})
		}
	}
	for _, owner := range in.valuesOwners() {
		for _, secret := range owner.ValuesSecrets {
			if len(secret.Keys) == 0 {
				err := fmt.Errorf("the valuesSecrets entry %q has no effect: it lists no keys", secret.Name)
				found = append(found, FieldError{"valuesSecrets", err})
			}
		}
	}
	return append(found, droppedChecks(in.Chart)...)
}
