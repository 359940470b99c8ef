package preflight

import (
	"net/url"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/release/helmchart"
)

// checkJobEnvironment reports what a HelmChart got from the environment of helm-controller's Job, which Drover does not have.
func checkJobEnvironment(f *findings, view *live.View, chart *helmv1.HelmChart, namespace string) {
	for _, variable := range helmchart.SetVariables(chart) {
		f.add(&f.Differences, chart, "the entry %q of set holds %s, which Kubernetes replaces if helm-controller's Job has "+
			"that variable, and Drover leaves as it is: write the value itself, or $%[2]s to keep the text",
			variable.Key, variable.Reference)
	}
	jobs, err := view.Objects(live.Query{Kind: live.KindFor[batchv1.Job](), Namespace: namespace, Labels: labelJobChart})
	f.readFailed(err)
	for _, object := range jobs {
		job := object.(*batchv1.Job)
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
