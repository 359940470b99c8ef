package lint

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"

	"helm.sh/helm/v3/pkg/chartutil"
	"k8s.io/apimachinery/pkg/util/validation"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/rollout"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

var targetPath = regexp.MustCompile(`^targets\[(\d+)\]`)

func (c *checker) target(i int) string {
	if c.rename != nil {
		return c.rename(i)
	}
	return fmt.Sprintf("targets[%d]", i)
}

// spec checks what HelmOps, Bundles and fleet.yaml share.
func (c *checker) spec(spec *fleet.BundleSpec, fromHelmOp bool) {
	for _, note := range target.Notes(spec, fromHelmOp) {
		if m := targetPath.FindStringSubmatch(note.Path); m != nil {
			i, _ := strconv.Atoi(m[1])
			note.Path = c.target(i) + note.Path[len(m[0]):]
		}
		c.unsupported(note.Path, note.Text)
	}
	c.oneOf("targetCustomizationMode", string(spec.TargetCustomizationMode), string(fleet.FirstMatch), string(fleet.AllMatches))
	verbatim := spec.Helm != nil && spec.Helm.DisablePreProcess
	c.options("", &spec.BundleDeploymentOptions, verbatim)
	for i := range spec.Targets {
		c.options(c.target(i)+".", &spec.Targets[i].BundleDeploymentOptions, verbatim)
	}
	c.targets(spec)
	for i, ref := range spec.DependsOn {
		path := fmt.Sprintf("dependsOn[%d]", i)
		if ref.Name == "" && ref.Selector == nil {
			c.addWithPath(path, "names nothing, so it is ignored: give it a name or a selector")
		}
		if why := impossible(ref.Selector); why != "" {
			c.addWithPath(path+".selector", "can never match: it %s", why)
		}
		for _, state := range ref.AcceptedStates {
			c.oneOf(path+".acceptedStates", string(state),
				"Ready", "NotReady", "Pending", "OutOfSync", "Modified", "WaitApplied", "ErrApplied")
		}
	}
	if strategy := spec.RolloutStrategy; strategy != nil {
		if _, err := rollout.Decide(strategy, []rollout.Member{{Partition: rollout.Unlisted}}, false); err != nil {
			c.add("rolloutStrategy", "%v", err)
		}
		if err := rollout.CheckGates(strategy); err != nil {
			c.add("rolloutStrategy", "%v", err)
		}
		for i, partition := range strategy.Partitions {
			c.matcher(fmt.Sprintf("rolloutStrategy.partitions[%d]", i), partition.Name, partition.ClusterMatcher)
		}
	}
}

func (c *checker) options(prefix string, o *fleet.BundleDeploymentOptions, verbatim bool) {
	c.namespace(prefix+"namespace", o.TargetNamespace)
	c.namespace(prefix+"defaultNamespace", o.DefaultNamespace)
	c.aboutCopies(func() { c.copies(prefix, o.DownstreamResources) })
	c.patchesAndRules(prefix, o.Patches, o.Readiness)
	helm := o.Helm
	if helm == nil {
		return
	}
	if helm.ReleaseName != "" && chartutil.ValidateReleaseName(helm.ReleaseName) != nil {
		c.addWithPath(prefix+"helm.releaseName", "must be at most 53 lower-case letters, digits, dashes and dots")
	}
	for i, from := range helm.ValuesFrom {
		if from == (fleet.ValuesFrom{}) {
			c.addWithPath(fmt.Sprintf("%shelm.valuesFrom[%d]", prefix, i), "needs configMapKeyRef or secretKeyRef")
		}
	}
	tree, err := values.FromJSON(helm.Values)
	if err != nil {
		c.addWithPath(prefix+"helm.values", "must be a map of keys and values")
	}
	if verbatim || helm.DisablePreProcess {
		return
	}
	if err := values.CheckTemplates(tree, helm.TemplateValues); err != nil {
		path := cmp.Or(positionOf(err).Name, "helm.values")
		c.add(prefix+path, "%s%v", c.prefix+prefix, err)
	}
}

func (c *checker) namespace(path, name string) {
	if name != "" && len(validation.IsDNS1123Label(name)) > 0 {
		c.addWithPath(path, "cannot be %q: a namespace has up to 63 lower-case letters, digits and dashes, and is not templated", name)
	}
}

// patchesAndRules parses each patch, and compiles each rule of readiness.
func (c *checker) patchesAndRules(prefix string, patches []fleet.Patch, rules []fleet.ReadinessRule) {
	for _, refusal := range target.CheckPatchesAndRules(c.prefix+prefix, patches, rules) {
		c.faults = append(c.faults, Fault{Path: refusal.Path, Message: refusal.Err.Error()})
	}
}
