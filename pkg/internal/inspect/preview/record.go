package preview

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/manifest"
	"github.com/drover-io/drover/pkg/internal/release"
	"github.com/drover-io/drover/pkg/internal/release/helmchart"
)

// readRecord returns the data of Helm's record of a stored HelmChart's deployed revision.
func readRecord(view *live.View, chart *helmv1.HelmChart) (data []byte, err error) {
	namespace, name := helmchart.Namespace(chart), fmt.Sprintf("sh.helm.release.v1.%s.v%d", chart.Name, chart.Status.Revision)
	record, err := view.Object(live.RecordKind(chart), namespace, name)
	if data = release.RecordData(record); data == nil {
		return nil, cmp.Or(err, fmt.Errorf("no record of its deployed revision was found in namespace %s", namespace))
	}
	return data, nil
}

// runsLiteralSet reports whether the deployed revision still has the $$ of set, which its next upgrade reads as $.
func runsLiteralSet(view *live.View, in helmchart.Inputs) bool {
	if !helmchart.SetHasEscapes(in.Chart) {
		return false
	}
	in.LiteralSet = true
	given, err := in.Values()
	data, _ := readRecord(view, in.Chart) // One that cannot be read holds no values.
	revision, unreadable := release.ReadRevision(data)
	return err == nil && unreadable == nil && revision.HasValues(given.Final)
}

// Recorded returns the objects of a stored HelmChart's deployed revision, from Helm's record.
func Recorded(view *live.View, chart *helmv1.HelmChart) ([]manifest.Object, error) {
	config, err := ConfigOf(view, chart)
	if err != nil {
		return nil, err
	}
	data, err := readRecord(view, chart)
	if err != nil {
		return nil, err
	}
	namespace := helmchart.Namespace(chart)
	revision, err := release.ReadRevision(data)
	if _, newer := errors.AsType[*fault.FormatError](err); newer {
		return nil, fmt.Errorf("the record of revision %d in namespace %s cannot be read: %w",
			chart.Status.Revision, namespace, err)
	}
	recorded, invalid := revision.Objects()
	if err != nil || invalid != nil {
		// The cause can quote the manifest.
		return nil, fmt.Errorf("the record of revision %d in namespace %s is damaged", chart.Status.Revision, namespace)
	}
	objects := make([]manifest.Object, len(recorded))
	for i, object := range recorded {
		objects[i] = manifest.New(object.Object, namespace)
	}
	if len(chart.Spec.ValuesSecrets) > 0 || config != nil && len(config.Spec.ValuesSecrets) > 0 {
		// Without a decoy, nothing tells which names were made from a Secret.
		manifest.Hide(objects, nil, nil)
	}
	return objects, nil
}

// AsDeployed returns a copy of a HelmChart that Drover has not served, with the revision and the version of its
// release in the status, where helm-controller does not put them. The revision is zero if nothing is deployed.
func AsDeployed(view *live.View, chart *helmv1.HelmChart) (*helmv1.HelmChart, error) {
	records, err := view.Objects(live.Query{
		Kind: live.RecordKind(chart), Namespace: helmchart.Namespace(chart),
		Labels: "owner=helm,status=deployed,name=" + chart.Name,
	})
	chart = chart.DeepCopy()
	chart.Status.Revision = 0
	for _, record := range records {
		number, _ := strconv.Atoi(record.GetLabels()["version"]) // What has no number is no record.
		chart.Status.Revision = max(chart.Status.Revision, number)
	}
	if chart.Status.Revision == 0 {
		return chart, err
	}
	data, err := readRecord(view, chart)
	revision, _ := release.ReadRevision(data) // A damaged record names no version.
	chart.Status.Version = revision.Version
	return chart, err
}

// IsAdopted reports whether the release that AsDeployed found has the declared chart and values, and so gets no new revision.
func IsAdopted(view *live.View, deployed *helmv1.HelmChart, declared *Release) (bool, error) {
	data, err := readRecord(view, deployed)
	if err != nil || len(declared.desired.Patches) > 0 {
		return false, err
	}
	chart, err := declared.desired.Load(view.Context())
	if err != nil {
		return false, err
	}
	revision, _ := release.ReadRevision(data) // A damaged record names no chart.
	return revision.Chart == chart.Name() && revision.Version == chart.Metadata.Version &&
		revision.HasValues(declared.desired.Values), nil
}
