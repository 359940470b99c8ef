package release

import (
	"helm.sh/helm/v3/pkg/action"
	helm "helm.sh/helm/v3/pkg/release"
	"helm.sh/helm/v3/pkg/storage"
	"helm.sh/helm/v3/pkg/storage/driver"
)

// renderOnly renders a revision as a deployment would, and writes nothing.
func (op *operation) renderOnly(chart Chart, _ int, upgrade bool) (items []item, hooks []*helm.Hook, err error) {
	d, config := op.desired, op.helm()
	config.Releases = storage.Init(driver.NewMemory())
	install := action.NewInstall(config)
	install.ReleaseName, install.Namespace, install.EnableDNS = d.Name, d.Namespace, d.EnableDNS
	install.DryRun, install.DryRunOption, install.IsUpgrade = true, "server", upgrade
	install.SkipCRDs, install.SkipSchemaValidation, install.DisableOpenAPIValidation, install.TakeOwnership = true, true, true, true
	var shapeErr error
	install.PostRenderer = postRenderer(func(manifest string) (string, error) {
		_, items, shapeErr = d.shape(chart, manifest)
		return "", shapeErr
	})
	rendered, err := install.Run(chart.Chart, d.helmValues())
	if err != nil {
		if !op.lookups.failed && op.ctx.Err() == nil {
			err = renderFailure(err)
		}
		return nil, nil, firstError(shapeErr, d.Secrets.Error(err))
	}
	return items, rendered.Hooks, nil
}
