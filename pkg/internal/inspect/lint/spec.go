package lint

import (
	"bytes"
	"cmp"
	"regexp"
	"strconv"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/deployer"
	"github.com/drover-io/drover/pkg/internal/desired/rollout"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
)

var targetPath = regexp.MustCompile(`^targets\[(\d+)\]\.`)

// checkSpec checks what HelmOps, Bundles and fleet.yaml share. targetAt returns where an entry of spec.Targets is written.
func checkSpec(f field, targetAt func(i int) field, spec *fleet.BundleSpec, fromHelmOp bool) {
	for _, note := range target.Notes(spec, fromHelmOp) {
		place := f.at(note.Path)
		if m := targetPath.FindStringSubmatch(note.Path); m != nil {
			i, _ := strconv.Atoi(m[1])
			place = targetAt(i).at(note.Path[len(m[0]):])
		}
		place.unsupported(note.Text)
	}
	oneOf(f.at("targetCustomizationMode"), spec.TargetCustomizationMode, fleet.FirstMatch, fleet.AllMatches)
	verbatim := spec.Helm != nil && spec.Helm.DisablePreProcess
	checkOptions(f, &spec.BundleDeploymentOptions, verbatim)
	for i := range spec.Targets {
		checkOptions(targetAt(i), &spec.Targets[i].BundleDeploymentOptions, verbatim)
	}
	checkTargets(targetAt, spec)
	for i, ref := range spec.DependsOn {
		entry := f.at("dependsOn").item(i)
		if ref.Name == "" && ref.Selector == nil {
			entry.fail("names nothing, so it is ignored: give it a name or a selector")
		}
		checkSelector(entry.at("selector"), ref.Selector)
		for _, state := range ref.AcceptedStates {
			oneOf(entry.at("acceptedStates"), state, status.States...)
		}
	}
	if strategy := spec.RolloutStrategy; strategy != nil {
		_, err := rollout.Decide(strategy, []rollout.Member{{Partition: rollout.Unlisted}}, false)
		f.at("rolloutStrategy").report(err)
		f.at("rolloutStrategy").report(rollout.CheckGates(strategy))
		for i, partition := range strategy.Partitions {
			checkMatcher(f.at("rolloutStrategy.partitions").item(i), partition.Name, partition.ClusterMatcher)
		}
	}
}

func checkOptions(f field, o *fleet.BundleDeploymentOptions, verbatim bool) {
	f.refuse(bundledir.CheckOptions(f.prefix(), o))
	checkCopies(f.at("downstreamResources").aboutCopies(), o.DownstreamResources)
	helm := o.Helm
	if helm == nil {
		return
	}
	for i, from := range helm.ValuesFrom {
		if from == (fleet.ValuesFrom{}) {
			f.at("helm.valuesFrom").item(i).fail("needs configMapKeyRef or secretKeyRef")
		}
	}
	_, err := deployer.ValuesSources(*o)
	f.at("helm.valuesFrom").report(err)
	tree, err := values.FromJSON(helm.Values)
	if err != nil && bytes.HasPrefix(helm.Values.Raw, []byte("{")) {
		// CheckOptions has reported values that are no map.
		f.at("helm.values").note("%shelm.%v", f.prefix(), err)
	}
	if verbatim || helm.DisablePreProcess {
		return
	}
	if err := values.CheckTemplates(tree, helm.TemplateValues); err != nil {
		f.at(cmp.Or(positionOf(err).Name, "helm.values")).note("%s%v", f.prefix(), err)
	}
}
