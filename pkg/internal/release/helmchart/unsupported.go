package helmchart

import (
	"cmp"
	"fmt"

	"github.com/drover-io/drover/pkg/internal/desired/chartref"
)

// Unsupported describes each field that is set, accepted and without effect.
func (in Inputs) Unsupported() (found []FieldError) {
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
	return found
}
