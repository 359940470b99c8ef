package release

import helmaction "helm.sh/helm/v3/pkg/action"

// install runs Helm's install on a rendered revision.
func install(run *helmRun, d *Desired, revision rendered) error {
	stub := run.prerender(revision, d.helmValues())
	install := helmaction.NewInstall(run.config)
	install.ReleaseName, install.Namespace = d.Name, d.Namespace
	install.Timeout, install.Wait, install.WaitForJobs = d.timeout(), d.Wait || d.Atomic, d.WaitForJobs
	install.PostRenderer = stub
	// Drover has done all of these already.
	install.SkipCRDs, install.TakeOwnership = true, true
	install.SkipSchemaValidation, install.DisableOpenAPIValidation = true, true
	// A release that never deployed is installed again, so that its install hooks run.
	install.Replace = true
	_, err := install.Run(stub.emptyChart(), nil)
	if err == nil && len(revision.items) == 0 {
		// With nothing to apply Helm never calls the client, which also prunes.
		return run.client.apply(nil, false)
	}
	return err
}
