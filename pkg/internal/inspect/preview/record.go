package preview

import (
	"cmp"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"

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
	if helmchart.Driver(chart) == "configmap" {
		var record *corev1.ConfigMap
		if record, err = live.Get[corev1.ConfigMap](view, namespace, name); record != nil {
			data = []byte(record.Data["release"])
		}
	} else {
		var record *corev1.Secret
		if record, err = live.Get[corev1.Secret](view, namespace, name); record != nil {
			data = record.Data["release"]
		}
	}
	if data == nil {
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
	return err == nil && release.RecordedWith(data, given.Final)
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
	recorded, err := release.Recorded(data)
	if _, newer := errors.AsType[*fault.FormatError](err); newer {
		return nil, fmt.Errorf("the record of revision %d in namespace %s cannot be read: %w",
			chart.Status.Revision, namespace, err)
	}
	if err != nil {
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
