package release

import helmaction "helm.sh/helm/v3/pkg/action"

// upgrade runs Helm's upgrade on a rendered revision.
func upgrade(run *helmRun, d *Desired, revision rendered) error {
	stub := run.prerender(revision, d.helmValues())
	upgrade := helmaction.NewUpgrade(run.config)
	upgrade.Namespace, upgrade.Force, upgrade.ResetValues = d.Namespace, d.Force, true
	upgrade.Timeout, upgrade.Wait, upgrade.WaitForJobs = d.timeout(), d.Wait || d.Atomic, d.WaitForJobs
	upgrade.PostRenderer = stub
	// Drover has done all of these already.
	upgrade.SkipSchemaValidation, upgrade.DisableOpenAPIValidation, upgrade.TakeOwnership = true, true, true
	_, err := upgrade.Run(d.Name, stub.emptyChart(), nil)
	return err
}
