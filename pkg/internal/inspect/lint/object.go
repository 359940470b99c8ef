package lint

import (
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/chartref"
	"github.com/drover-io/drover/pkg/internal/desired/notification"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/desired/window"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/release/helmchart"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
	"github.com/drover-io/drover/pkg/internal/source/gitsource"
)

const noImageScans = "Drover scans no images; update tags with a tool that commits to Git"

// Object returns the faults that an object shows by itself.
func Object(object metav1.Object) (faults []Fault) {
	root := field{faults: &faults}
	checkAnnotationsOf(root.at("metadata.annotations"), object)
	spec := root.at("spec")
	switch o := object.(type) {
	case *drover.Rotation:
		checkRotation(spec.aboutCopies(), &o.Spec)
	case *drover.Notifier:
		checkNotifier(spec, &o.Spec)
	case *fleet.HelmOp:
		checkHelmOp(spec, o)
	case *fleet.Bundle:
		checkSpec(spec, spec.at("targets").item, &o.Spec, false)
		if len(o.Spec.Targets) == 0 {
			spec.at("targets").fail("is empty, so this Bundle is deployed nowhere")
		}
	case *fleet.GitRepo:
		checkGitRepo(spec, &o.Spec)
	case *fleet.ClusterGroup:
		if o.Spec.Selector == nil {
			spec.at("selector").fail("is not set, so this group has no members; {} takes every cluster")
		}
		checkSelector(spec.at("selector"), o.Spec.Selector)
	case *helmv1.HelmChart:
		checkHelmChart(spec, o)
	case *helmv1.HelmChartConfig:
		oneOf(spec.at("failurePolicy"), o.Spec.FailurePolicy, "reinstall", "abort", "retry")
		spec.refuse(target.CheckPatchesAndRules(spec.prefix(), o.Spec.Patches, nil))
		checkChartValues(spec, helmchart.Inputs{Chart: &helmv1.HelmChart{}, Config: o}, o.Spec.ValuesSources)
	case *fleet.Schedule:
		checkSchedule(spec, &o.Spec)
	case *live.ImageScan:
		root.add(Fault{Path: "kind", Unsupported: true, Message: "image scans are unsupported: " + noImageScans})
	}
	return faults
}

func checkHelmOp(f field, op *fleet.HelmOp) {
	spec := &op.Spec.BundleSpec
	checkSpec(f, f.at("targets").item, spec, true)
	for _, note := range target.Overwritten(&op.Spec) {
		f.at(note.Path).unsupported(note.Text)
	}
	top := target.ChartOf(&spec.BundleDeploymentOptions)
	_, topErr := chartref.FleetRef(top.Repo, top.Chart, top.Version)
	f.at("helm").check(topErr)
	for i := range spec.Targets {
		if use := target.ChartAt(spec, i); topErr == nil && !spec.Targets[i].DoNotDeploy {
			_, err := chartref.FleetRef(use.Repo, use.Chart, use.Version)
			f.at("targets").item(i).at("helm").check(err)
		}
	}
	f.refuse(target.Refusals(op))
}

func checkGitRepo(f field, spec *fleet.GitRepoSpec) {
	_, err := gitsource.ParseURL(spec.Repo)
	f.at("repo").check(err)
	_, err = spec.PollingInterval.Parse()
	f.at("pollingInterval").check(err)
	if name := spec.TargetNamespace; name != "" && len(validation.IsDNS1123Label(name)) > 0 {
		f.at("targetNamespace").fail("%q %s", name, bundledir.NamespaceRule)
	}
	for i, selection := range spec.Targets {
		checkMatcher(f.at("targets").item(i), selection.Name, selection.ClusterMatcher)
	}
	if spec.ImageScanInterval != "" {
		f.at("imageScanInterval").unsupported("is unsupported: " + noImageScans)
	}
	if spec.ImageScanCommit != nil && *spec.ImageScanCommit != (fleet.CommitSpec{}) {
		f.at("imageScanCommit").unsupported("is unsupported: " + noImageScans)
	}
}

func checkHelmChart(f field, chart *helmv1.HelmChart) {
	in := helmchart.Inputs{Chart: chart, Cluster: helmchart.Cluster{APIServer: "kubernetes.default:443"}}
	oneOf(f.at("failurePolicy"), chart.Spec.FailurePolicy, "reinstall", "abort", "retry")
	oneOf(f.at("driver"), chart.Spec.Driver, "secret", "configmap")
	_, err := in.Options()
	if invalid, found := errors.AsType[helmchart.FieldError](err); found {
		f.at(invalid.Field).report(err)
	}
	if helmchart.IsEmpty(chart) {
		f.note("this HelmChart has neither chart nor chartContent, so it is ignored")
	} else if _, err := in.Source(); !fault.IsWaiting(err) {
		f.at("chart").report(err)
	}
	f.refuse(target.CheckPatchesAndRules(f.prefix(), chart.Spec.Patches, chart.Spec.Readiness))
	checkChartValues(f, in, chart.Spec.ValuesSources)
	withSet := &helmv1.HelmChart{Spec: helmv1.HelmChartSpec{Set: chart.Spec.Set}}
	_, err = helmchart.Inputs{Chart: withSet}.Values()
	f.at("set").report(err)
}

func checkChartValues(f field, in helmchart.Inputs, sources helmv1.ValuesSources) {
	content := f.at("valuesContent").path
	if _, err := values.Parse(content, []byte(sources.ValuesContent)); err != nil {
		f.add(Fault{Path: content, Line: positionOf(err).Line, Message: err.Error()})
	}
	if _, err := values.FromJSON(sources.Values); err != nil {
		f.at("values").fail("must be a map of keys and values; text goes in valuesContent")
	}
	for _, found := range in.Unsupported() {
		f.add(Fault{Path: f.at(found.Field).path, Message: found.Error(), Unsupported: true})
	}
}

func checkSchedule(f field, spec *fleet.ScheduleSpec) {
	if windows, err := window.Parse(spec); err != nil {
		f.add(Fault{Path: positionOf(err).Name, Message: err.Error()})
	} else if windows.At(time.Now()).Changes().IsZero() {
		f.at("schedule").fail("opens no further window, so it holds its clusters for good")
	}
	if len(spec.Targets.Clusters) == 0 {
		f.at("targets.clusters").fail("is empty, so this Schedule covers no cluster")
	}
	for i, selection := range spec.Targets.Clusters {
		checkMatcher(f.at("targets.clusters").item(i), selection.Name, selection.ClusterMatcher)
	}
}

func checkNotifier(f field, spec *drover.NotifierSpec) {
	oneOf(f.at("type"), spec.Type, drover.Webhook, drover.Slack, drover.Teams, drover.GitHub, drover.GitLab)
	if spec.Type == "" {
		f.at("type").fail("is required")
	}
	if spec.SecretName == "" {
		f.at("secretName").fail("is required: it names a Secret with the key url")
	}
	for i, event := range spec.Events {
		entry := f.at("events").item(i)
		oneOf(entry, event, drover.EventDeployed, drover.EventFailed, drover.EventRecovered, drover.EventAwaitingApproval,
			drover.EventRolledBack, drover.EventRemovalHeld, drover.EventDrifted, drover.EventClusterUnreachable)
		if spec.Type.SetsCommitStatus() && (event == drover.EventDrifted || event == drover.EventClusterUnreachable) {
			entry.unsupported(fmt.Sprintf("has no effect: %s says nothing of a commit", event))
		}
	}
	if _, err := notification.FilterOf(spec); err != nil {
		f.at("selector").report(err)
	} else {
		checkSelector(f.at("selector"), spec.Selector)
	}
}
