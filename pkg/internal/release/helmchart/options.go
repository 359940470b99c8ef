package helmchart

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"helm.sh/helm/v3/pkg/chartutil"
	"k8s.io/apimachinery/pkg/util/validation"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/chartref"
)

const (
	// DefaultTimeout is for an install or upgrade that sets none, and for every uninstall.
	DefaultTimeout = 5 * time.Minute
	// MaxHistory is how many revisions a release keeps.
	MaxHistory = 10
)

// ErrHelmVersion is wrapped by the error for a helmVersion other than v3.
var ErrHelmVersion = errors.New("only v3 charts are supported")

// Options say how Helm runs.
type Options struct {
	Name, Namespace string
	// Driver is secret or configmap.
	Driver          string
	Timeout         time.Duration
	FailurePolicy   helmv1.FailurePolicy
	CreateNamespace bool
	TakeOwnership   bool
}

// Driver is where the records of the chart's release are kept.
func Driver(chart *helmv1.HelmChart) string { return cmp.Or(chart.Spec.Driver, "secret") }

// SupportedVersion reports whether the chart's helmVersion is one that Drover serves.
func SupportedVersion(chart *helmv1.HelmChart) bool {
	return chart.Spec.HelmVersion == "" || chart.Spec.HelmVersion == "v3"
}

// Options checks the HelmChart's options, and lets the Config override those that it sets.
func (in Inputs) Options() (Options, error) {
	spec := in.Chart.Spec
	options := Options{
		Name:            in.Chart.Name,
		Namespace:       Namespace(in.Chart),
		Driver:          Driver(in.Chart),
		Timeout:         DefaultTimeout,
		FailurePolicy:   cmp.Or(in.configSpec().FailurePolicy, spec.FailurePolicy, helmv1.FailurePolicyReinstall),
		CreateNamespace: spec.CreateNamespace,
		TakeOwnership:   spec.TakeOwnership,
	}
	if !SupportedVersion(in.Chart) {
		return Options{}, fault.Permanent("unsupported helmVersion %q: %w; remove the field", spec.HelmVersion, ErrHelmVersion)
	}
	if chartutil.ValidateReleaseName(options.Name) != nil {
		return Options{}, fault.Permanent("the HelmChart's name is its release's, which Helm limits to 53 lower-case letters, digits, dashes and dots: create it under another name")
	}
	if spec.TargetNamespace != "" && len(validation.IsDNS1123Label(spec.TargetNamespace)) > 0 {
		return Options{}, fault.Permanent("targetNamespace %q is not a namespace's name: use up to 63 lower-case letters, digits and dashes", spec.TargetNamespace)
	}
	if spec.Timeout != "" {
		timeout, err := time.ParseDuration(strings.TrimSpace(spec.Timeout))
		if err != nil || timeout < 0 {
			return Options{}, fault.Permanent("timeout %q is not a duration: write it with a unit, as 90s or 10m", spec.Timeout)
		}
		options.Timeout = cmp.Or(timeout, DefaultTimeout)
	}
	return options, nil
}

func (in Inputs) configSpec() helmv1.HelmChartConfigSpec {
	if in.Config == nil {
		return helmv1.HelmChartConfigSpec{}
	}
	return in.Config.Spec
}

// Unsupported has a sentence for each field that is set, accepted and without effect.
func (in Inputs) Unsupported() []string {
	spec, config := in.Chart.Spec, in.configSpec()
	forceConflicts := spec.ForceConflicts
	if config.ForceConflicts != nil {
		forceConflicts = *config.ForceConflicts
	}
	const (
		noJob      = "Drover runs Helm in process, without a Job"
		clientSide = "Helm 3 does not apply on the server"
	)

	serverSide := cmp.Or(config.ServerSide, spec.ServerSide) == "true"

	var sentences []string
	for _, field := range []struct {
		name string
		idle bool
		why  string
	}{
		{"bootstrap", spec.Bootstrap, noJob},
		{"jobImage", spec.JobImage != "", noJob},
		{"backOffLimit", spec.BackOffLimit != nil, noJob},
		{"podSecurityContext", spec.PodSecurityContext != nil, noJob},
		{"securityContext", spec.SecurityContext != nil, noJob},
		{"serverSide", serverSide, clientSide},
		// By itself it asks for what Drover does anyway, whose patches overwrite the fields of other managers.
		{"forceConflicts", forceConflicts && serverSide, clientSide},
		{"authSecret", nameOf(spec.AuthSecret) != "" && !usesAuthSecret(spec), "it is the login for repo, and the chart does not come from there (an OCI registry takes dockerRegistrySecret)"},
		{"dockerRegistrySecret", nameOf(spec.DockerRegistrySecret) != "" && !usesRegistrySecret(spec), "the chart does not come from an OCI registry"},
		{"repo", spec.Repo != "" && spec.ChartContent == "" && chartref.IsOCI(spec.Chart), "chart is an oci:// reference"},
	} {
		if field.idle {
			sentences = append(sentences, fmt.Sprintf("%s has no effect: %s", field.name, field.why))
		}
	}
	for _, sources := range []helmv1.ValuesSources{spec.ValuesSources, config.ValuesSources} {
		for _, secret := range sources.ValuesSecrets {
			if len(secret.Keys) == 0 {
				sentences = append(sentences, fmt.Sprintf("the valuesSecrets entry %q has no effect: it lists no keys", secret.Name))
			}
		}
	}
	return sentences
}
