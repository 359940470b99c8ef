package preview

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/release"
	"github.com/drover-io/drover/pkg/internal/release/helmchart"
)

// AsDeployed returns a copy of a HelmChart that Drover has not served, with the revision and the version of its
// release in the status, where helm-controller does not put them. The revision is zero if nothing is deployed.
func AsDeployed(view *live.View, chart *helmv1.HelmChart) (*helmv1.HelmChart, error) {
	latest := latestRevision[corev1.Secret]
	if helmchart.Driver(chart) == "configmap" {
		latest = latestRevision[corev1.ConfigMap]
	}
	chart = chart.DeepCopy()
	var err error
	if chart.Status.Revision, err = latest(view, chart); err != nil || chart.Status.Revision == 0 {
		return chart, err
	}
	data, err := readRecord(view, chart)
	_, chart.Status.Version = release.RecordedChart(data)
	return chart, err
}

func latestRevision[T any, PT interface {
	*T
	metav1.Object
}](view *live.View, chart *helmv1.HelmChart) (latest int, err error) {
	records, err := live.List[T](view, helmchart.Namespace(chart), "owner", "helm", "name", chart.Name, "status", "deployed")
	for _, record := range records {
		number, _ := strconv.Atoi(PT(record).GetLabels()["version"]) // What has no number is no record.
		latest = max(latest, number)
	}
	return latest, err
}

// IsAdopted reports whether the release that AsDeployed found has the declared chart and values, and so gets no new revision.
func IsAdopted(view *live.View, deployed *helmv1.HelmChart, declared *Release) (bool, error) {
	data, err := readRecord(view, deployed)
	if err != nil {
		return false, err
	}
	chart, err := declared.desired.Load(view.Context())
	if err != nil {
		return false, err
	}
	name, version := release.RecordedChart(data)
	return name == chart.Name() && version == chart.Metadata.Version && release.RecordedWith(data, declared.desired.Values), nil
}
