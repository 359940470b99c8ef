package preflight

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/manifest"
	"github.com/drover-io/drover/pkg/internal/inspect/preview"
	"github.com/drover-io/drover/pkg/internal/release/helmchart"
)

func checkHelmChart(f *findings, p *preview.Previewer, chart *helmv1.HelmChart, namespace string) {
	if preview.Ignored(chart) != "" {
		return
	}
	if owner := preview.OtherManager(chart, ""); owner != "" {
		f.add(&f.Differences, chart, "is managed by %q; Drover serves it only when it runs under that controller name", owner)
		return
	}
	r, err := p.RunningHelmChart(chart)
	if err != nil {
		f.add(&f.Differences, chart, "Drover reports an error, and leaves its release as it is: %v", err)
	} else if _, err = r.Defaults(p.View.Context()); err != nil {
		f.add(&f.Unreachable, chart, "%v", err)
	}
	release := helmchart.ReleaseRef(chart)
	if chart.Status.ObservedGeneration > 0 {
		f.add(&f.Adopt, chart, "is Drover's already, with release %s", release)
		return
	}
	if err == nil {
		f.helmCharts = append(f.helmCharts, chart)
	}
	checkJobEnvironment(f, p.View, chart, namespace)
	f.add(&f.Adopt, chart, "release %s, with no new revision if chart and values are the same", release)
	config, err := preview.ConfigOf(p.View, chart)
	f.readFailed(err)
	if config != nil {
		checkUnsupported(f, config)
	}
	in := helmchart.Inputs{Chart: chart, Config: config}
	if options, err := in.Options(); err == nil && options.FailurePolicy == helmv1.FailurePolicyReinstall {
		f.add(&f.Differences, chart,
			"failurePolicy reinstall applies only while the release has never deployed; a failed upgrade leaves it running")
	}
}

// compareHelmChart compares a HelmChart that Drover would take over with Helm's record of its release.
func compareHelmChart(f *findings, p *preview.Previewer, chart *helmv1.HelmChart) {
	changes, unknown, err := helmChartChanges(p, chart)
	if err != nil {
		unknown = []string{fmt.Sprintf("its objects cannot be compared: %v", err)}
	}
	if len(changes) > 0 || err != nil {
		f.Changes = append(f.Changes, ReleaseChanges{
			Ref: live.RefOf(chart), Release: helmchart.ReleaseRef(chart).String(),
			Objects: objectChanges(changes), Unknown: unknown,
		})
	}
}

func helmChartChanges(p *preview.Previewer, chart *helmv1.HelmChart) (changes []manifest.Change, unknown []string, err error) {
	if chart, err = preview.AsDeployed(p.View, chart); err != nil {
		return nil, nil, err
	}
	declared, err := p.RunningHelmChart(chart)
	if err != nil {
		return nil, nil, err
	}
	var recorded []manifest.Object
	if chart.Status.Revision > 0 {
		if adopted, err := preview.IsAdopted(p.View, chart, declared); adopted || err != nil {
			return nil, nil, err
		}
		if recorded, err = preview.Recorded(p.View, chart); err != nil {
			return nil, nil, err
		}
	}
	wanted, err := declared.Render(p.View.Context(), "")
	if err != nil {
		return nil, nil, err
	}
	// A record does not list what the crds directories hold.
	objects := slices.DeleteFunc(slices.Clone(wanted.Objects), func(object manifest.Object) bool {
		return object.FromCRDs && chart.Status.Revision > 0
	})
	return manifest.Compare(recorded, objects, declared.Rules), wanted.Unknown, nil
}

// checkJobEnvironment reports what a HelmChart got from the environment of helm-controller's Job, which Drover does not have.
func checkJobEnvironment(f *findings, view *live.View, chart *helmv1.HelmChart, namespace string) {
	for _, variable := range helmchart.SetVariables(chart) {
		f.add(&f.Differences, chart, "the entry %q of set holds %s, which Kubernetes replaces if helm-controller's Job has "+
			"that variable, and Drover leaves as it is: write the value itself, or $%[2]s to keep the text",
			variable.Key, variable.Reference)
	}
	for _, job := range helmControllerJobs(f, view, namespace) {
		if job.Namespace != chart.Namespace || job.Labels[labelJobChart] != chart.Name {
			continue
		}
		if settings := proxyOf(job); len(settings) > 0 {
			f.add(&f.Differences, chart, "helm-controller's Job downloads through a proxy (%s): give Drover the same "+
				"in HTTP_PROXY, HTTPS_PROXY and NO_PROXY, or in its chart's values proxy and noProxy", strings.Join(settings, " "))
		}
	}
}

// proxyOf returns a Job's proxy settings, without any login in them. It is empty if the Job has no proxy.
func proxyOf(job *batchv1.Job) []string {
	var proxies, exceptions []string
	for _, container := range job.Spec.Template.Spec.Containers {
		for _, variable := range container.Env {
			switch name := strings.ToUpper(variable.Name); {
			case variable.Value == "" && variable.ValueFrom == nil:
			case name == "NO_PROXY":
				exceptions = append(exceptions, variable.Name+"="+variable.Value)
			case slices.Contains([]string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"}, name):
				proxies = append(proxies, variable.Name+"="+proxyAddress(variable.Value))
			}
		}
	}
	if len(proxies) == 0 {
		return nil
	}
	return append(proxies, exceptions...)
}

func proxyAddress(setting string) string {
	scheme, rest, hasScheme := strings.Cut(setting, "://")
	if !hasScheme {
		scheme, rest = "http", setting
	}
	// A password may hold any character, so all up to the last @ is dropped before the rest is parsed.
	address, err := url.Parse(scheme + "://" + rest[strings.LastIndex(rest, "@")+1:])
	if err != nil || address.Host == "" {
		return "..."
	}
	return address.Scheme + "://" + address.Host
}
