package lint

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/deployer/restart"
	"github.com/drover-io/drover/pkg/internal/desired/chartref"
	"github.com/drover-io/drover/pkg/internal/desired/history"
	"github.com/drover-io/drover/pkg/internal/desired/rollout"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/release"
	"github.com/drover-io/drover/pkg/internal/release/helmchart"
	"github.com/drover-io/drover/pkg/internal/source/gitsource"
	"github.com/drover-io/drover/pkg/internal/source/keycheck"
)

const noImageScans = "Drover scans no images; update tags with a tool that commits to Git"

// Fault is one finding in an object.
type Fault struct {
	// Path is the field, and Line the line within its text, if it holds YAML.
	Path    string
	Line    int
	Message string
	// Unsupported tells a field that Drover ignores from a mistake.
	Unsupported bool
	// Copies marks a mistake in what is copied, restarted or rotated.
	Copies bool
}

type checker struct {
	// prefix leads every path.
	prefix string
	// rename gives the path of a target, where a file does not call it targets[i].
	rename func(i int) string
	faults []Fault
}

func (c *checker) add(path, format string, args ...any) {
	c.faults = append(c.faults, Fault{Path: c.prefix + path, Message: fmt.Sprintf(format, args...)})
}

// addWithPath starts the message with the path.
func (c *checker) addWithPath(path, format string, args ...any) {
	c.add(path, "%s %s", c.prefix+path, fmt.Sprintf(format, args...))
}

func (c *checker) check(path string, err error) {
	if err != nil {
		c.add(path, "%s: %v", c.prefix+path, err)
	}
}

func (c *checker) unsupported(path, text string) {
	c.addWithPath(path, "%s", text)
	c.faults[len(c.faults)-1].Unsupported = true
}

func (c *checker) oneOf(path, value string, allowed ...string) {
	if value == "" || slices.Contains(allowed, value) {
		return
	}
	hint := "use one of " + strings.Join(allowed, ", ")
	if near := keycheck.Closest(value, allowed); near != "" {
		hint = fmt.Sprintf("did you mean %q?", near)
	}
	c.addWithPath(path, "cannot be %q; %s", value, hint)
}

func Object(object metav1.Object) []Fault {
	c := &checker{}
	if live.KindOf(object).Served() {
		c.annotations("metadata.annotations", object.GetAnnotations())
	}
	c.misplacedRestart(object)
	c.misplacedFreeze(object)
	c.verifySecret(object)
	c.credentialProvider(object)
	c.prefix = "spec."
	switch o := object.(type) {
	case *drover.Rotation:
		c.aboutCopies(func() { c.rotation(&o.Spec) })
	case *drover.Notifier:
		c.notifier(&o.Spec)
	case *fleet.HelmOp:
		c.helmOp(o)
	case *fleet.Bundle:
		c.spec(&o.Spec, false)
		if len(o.Spec.Targets) == 0 {
			c.addWithPath("targets", "is empty, so this Bundle is deployed nowhere")
		}
	case *fleet.GitRepo:
		c.gitRepo(o)
	case *fleet.ClusterGroup:
		if o.Spec.Selector == nil {
			c.addWithPath("selector", "is not set, so this group has no members; {} takes every cluster")
		} else if why := impossible(o.Spec.Selector); why != "" {
			c.addWithPath("selector", "can never match: it %s", why)
		}
	case *helmv1.HelmChart:
		c.helmChart(o)
	case *helmv1.HelmChartConfig:
		c.oneOf("failurePolicy", string(o.Spec.FailurePolicy), "reinstall", "abort", "retry")
		c.patchesAndRules("", o.Spec.Patches, nil)
		c.chartValues(helmchart.Inputs{Chart: &helmv1.HelmChart{}, Config: o}, o.Spec.ValuesSources)
	case *fleet.Schedule:
		c.schedule(&o.Spec)
	case *live.ImageScan:
		c.faults = append(c.faults, Fault{Path: "kind", Unsupported: true, Message: "image scans are unsupported: " + noImageScans})
	}
	return c.faults
}

var knownAnnotations = []string{
	fleet.AnnotationVerifySecret, fleet.AnnotationCredentialProvider,
	fleet.AnnotationSync, fleet.AnnotationDrain, fleet.AnnotationFreeze, fleet.AnnotationRollback,
	fleet.AnnotationAllowCopy, fleet.AnnotationRecreate, fleet.AnnotationMaxRemovals, fleet.AnnotationConfirmRemoval,
	fleet.AnnotationRollbackOnFailure, fleet.AnnotationProgressDeadline, release.AnnotationCRDs,
	fleet.AnnotationRestartOnChange, fleet.AnnotationDecryptionSecret, drover.AnnotationApprove, drover.AnnotationRetry,
}

func (c *checker) annotations(path string, annotations map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		if near := keycheck.Closest(key, knownAnnotations); near != "" && near != key {
			c.add(path, "the annotation %q is ignored; did you mean %q?", key, near)
		}
	}
	if _, err := rollout.ParseRemovalLimit(annotations[fleet.AnnotationMaxRemovals]); err != nil {
		c.add(path, "%s: %v", fleet.AnnotationMaxRemovals, err)
	}
	if err := release.CRDPolicyOf(annotations).Check(); err != nil {
		c.add(path, "%v", err)
	}
	if _, err := restart.Enabled(annotations); err != nil {
		c.aboutCopies(func() { c.add(path, "%v", err) })
	}
	if request := annotations[fleet.AnnotationRollback]; request != "" {
		if _, err := history.ParseRequest(request); err != nil {
			c.add(path, "%s: %v", fleet.AnnotationRollback, err)
		}
	}
	if _, err := rollout.ParseWaves(annotations); err != nil {
		c.add(path, "%v", err)
	}
}

func (c *checker) helmOp(op *fleet.HelmOp) {
	spec := &op.Spec.BundleSpec
	c.spec(spec, true)
	for _, note := range target.Overwritten(&op.Spec) {
		c.unsupported(note.Path, note.Text)
	}
	top := target.ChartOf(&spec.BundleDeploymentOptions)
	_, topErr := chartref.FleetRef(top.Repo, top.Chart, top.Version)
	c.check("helm", topErr)
	for i := 0; i < len(spec.Targets) && topErr == nil; i++ {
		alone := fleet.BundleSpec{BundleDeploymentOptions: spec.BundleDeploymentOptions, Targets: spec.Targets[i : i+1]}
		for _, use := range target.Charts(&alone)[1:] {
			_, err := chartref.FleetRef(use.Repo, use.Chart, use.Version)
			c.check(c.target(i)+".helm", err)
		}
	}
	for _, refusal := range target.Refusals(op) {
		c.faults = append(c.faults, Fault{Path: refusal.Path, Message: refusal.Err.Error()})
	}
}

func (c *checker) gitRepo(repo *fleet.GitRepo) {
	_, err := gitsource.ParseURL(repo.Spec.Repo)
	c.check("repo", err)
	_, err = repo.Spec.PollingInterval.Parse()
	c.check("pollingInterval", err)
	c.namespace("targetNamespace", repo.Spec.TargetNamespace)
	for i, selection := range repo.Spec.Targets {
		c.matcher(c.target(i), selection.Name, selection.ClusterMatcher)
	}
	if repo.Spec.ImageScanInterval != "" {
		c.unsupported("imageScanInterval", "is unsupported: "+noImageScans)
	}
	if repo.Spec.ImageScanCommit != nil && *repo.Spec.ImageScanCommit != (fleet.CommitSpec{}) {
		c.unsupported("imageScanCommit", "is unsupported: "+noImageScans)
	}
}

func (c *checker) helmChart(chart *helmv1.HelmChart) {
	in := helmchart.Inputs{Chart: chart, Cluster: helmchart.Cluster{APIServer: "kubernetes.default:443"}}
	c.oneOf("failurePolicy", string(chart.Spec.FailurePolicy), "reinstall", "abort", "retry")
	c.oneOf("driver", chart.Spec.Driver, "secret", "configmap")
	_, err := in.Options()
	if invalid, found := errors.AsType[helmchart.FieldError](err); found {
		c.add(invalid.Field, "%v", err)
	}
	if helmchart.IsEmpty(chart) {
		c.add("", "this HelmChart has neither chart nor chartContent, so it is ignored")
	} else if _, err := in.Source(); err != nil && !fault.IsWaiting(err) {
		c.add("chart", "%v", err)
	}
	c.patchesAndRules("", chart.Spec.Patches, chart.Spec.Readiness)
	c.chartValues(in, chart.Spec.ValuesSources)
	withSet := &helmv1.HelmChart{Spec: helmv1.HelmChartSpec{Set: chart.Spec.Set}}
	if _, err := (helmchart.Inputs{Chart: withSet}).Values(); err != nil {
		c.add("set", "%v", err)
	}
}

func (c *checker) chartValues(in helmchart.Inputs, sources helmv1.ValuesSources) {
	if _, err := values.Parse(c.prefix+"valuesContent", []byte(sources.ValuesContent)); err != nil {
		c.add("valuesContent", "%v", err)
		c.faults[len(c.faults)-1].Line = positionOf(err).Line
	}
	if _, err := values.FromJSON(sources.Values); err != nil {
		c.addWithPath("values", "must be a map of keys and values; text goes in valuesContent")
	}
	for _, found := range in.Unsupported() {
		c.faults = append(c.faults, Fault{Path: c.prefix + found.Field, Message: found.Error(), Unsupported: true})
	}
}
