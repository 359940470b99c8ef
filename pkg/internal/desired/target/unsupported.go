package target

import (
	"fmt"
	"slices"
	"strings"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// Note is a field that is accepted and does not do what it seems to say.
type Note struct {
	// Path is the field below spec, such as targets[1].helm.valuesFiles.
	Path string
	// Text continues a sentence that starts with the path.
	Text string
}

// Unsupported returns one sentence for each field of spec that has no effect.
// With fromHelmOp, spec may be a HelmOp's own or that of its Bundle; only the
// former still has the fields that BundleOf drops.
func Unsupported(spec *fleet.BundleSpec, fromHelmOp bool) []string {
	var out []string
	for _, note := range Notes(spec, fromHelmOp) {
		out = append(out, note.Path+" "+note.Text)
	}
	return out
}

// Notes is Unsupported, with each field's path apart.
func Notes(spec *fleet.BundleSpec, fromHelmOp bool) []Note {
	n := notes{spec: spec, fromHelmOp: fromHelmOp}
	n.add(spec.ContentsID != "" && fromHelmOp, "contentsId", "has no effect on a HelmOp: it is for content from Git")
	n.add(spec.ContentsID != "" && !fromHelmOp && len(spec.Resources) > 0, "resources", "has no effect with contentsId")
	n.add(spec.ContentsSecretName != "" && (spec.ContentsID == "" || fromHelmOp),
		"contentsSecretName", "has no effect without the contentsId of a Bundle")
	n.add(spec.TargetCustomizationMode == fleet.AllMatches && len(spec.TargetRestrictions) == 0 && len(spec.Targets) > 1,
		"targetCustomizationMode", "has no effect without targetRestrictions: only the first matching target applies")
	if fromHelmOp {
		n.add(len(spec.Resources) > 0, "resources", "has no effect on a HelmOp: put files in a GitRepo or a Bundle")
		n.add(spec.ValuesHash != "", "valuesHash", "has no effect on a HelmOp: its values are inline")
		n.add(spec.HelmOpOptions != nil && len(spec.HelmOpOptions.CABundle) > 0, "helmOpOptions.helmOpCABundle",
			"has no effect on a HelmOp: put the certificates under cacerts in the Secret that helmSecretName names")
	}
	n.options("", &spec.BundleDeploymentOptions)
	for i := range spec.Targets {
		n.options(fmt.Sprintf("targets[%d].", i), &spec.Targets[i].BundleDeploymentOptions)
	}
	return n.list
}

// Overwritten returns the fields of a HelmOp that BundleOf fills from others. Notes
// cannot, since in the HelmOp's Bundle they do count.
func Overwritten(spec *fleet.HelmOpSpec) []Note {
	var n notes
	n.add(spec.Verified != nil, "verified",
		"has no effect on a HelmOp: use the annotation "+fleet.AnnotationVerifySecret)
	if download := spec.HelmOpOptions; download != nil {
		n.add(download.SecretName != "" && download.SecretName != spec.HelmSecretName,
			"helmOpOptions.helmOpSecretName", "has no effect on a HelmOp: use helmSecretName")
		n.add(len(download.AllowedRepoPatterns) > 0,
			"helmOpOptions.allowedRepoPatterns", "has no effect on a HelmOp: use a Policy")
		n.add(download.InsecureSkipTLSVerify && !spec.InsecureSkipTLSVerify,
			"helmOpOptions.helmOpInsecureSkipTLSVerify", "has no effect on a HelmOp: use insecureSkipTLSVerify")
	}
	return n.list
}

type notes struct {
	spec       *fleet.BundleSpec
	fromHelmOp bool
	list       []Note
}

func (n *notes) add(applies bool, path, text string) {
	if applies {
		n.list = append(n.list, Note{Path: path, Text: text})
	}
}

func (n *notes) options(prefix string, o *fleet.BundleDeploymentOptions) {
	const gitOnly = "has no effect on a HelmOp: it is for content from Git"
	n.add(o.CorrectDrift != nil && o.CorrectDrift.KeepFailHistory && slices.ContainsFunc(AllOptions(n.spec), correctsDrift),
		prefix+"correctDrift.keepFailHistory", "has no effect: correcting drift adds no Helm revision")
	n.add(len(o.Overwrites) > 0 && !takesOwnership(o) && !takesOwnership(&n.spec.BundleDeploymentOptions),
		prefix+"overwrites", "has no effect: objects that move between the Bundles of one GitRepo "+
			"are taken over without it, and others with helm.takeOwnership")
	n.add(n.fromHelmOp && o.Kustomize != nil && o.Kustomize.Dir != "", prefix+"kustomize.dir", gitOnly)
	n.add(n.fromHelmOp && o.YAML != nil && len(o.YAML.Overlays) > 0, prefix+"yaml.overlays", gitOnly)
	helm := o.Helm
	if helm == nil {
		return
	}
	neverRead := n.fromHelmOp || n.spec.ValuesHash == "" && helm.Values == nil
	n.add(len(helm.ValuesFiles) > 0 && neverRead, prefix+"helm.valuesFiles",
		"has no effect here: the files are read only beside a fleet.yaml; use helm.values or helm.valuesFrom")
	n.add(helm.WaitForJobs && !slices.ContainsFunc(AllOptions(n.spec), waits),
		prefix+"helm.waitForJobs", "has no effect without helm.timeoutSeconds")
	if helm.DisablePreProcess || n.spec.Helm != nil && n.spec.Helm.DisablePreProcess {
		n.add(len(helm.TemplateValues) > 0,
			prefix+"helm.templateValues", "has no effect while helm.disablePreProcess is set")
		return
	}
	// Values that do not parse are reported by Resolve.
	tree, _ := values.FromJSON(helm.Values)
	n.clockCalls(prefix+"helm.values", tree)
	var templates []any
	for _, text := range helm.TemplateValues {
		templates = append(templates, text)
	}
	n.clockCalls(prefix+"helm.templateValues", templates)
}

func (n *notes) clockCalls(path string, templates any) {
	calls := values.ClockCalls(templates)
	n.add(len(calls) > 0, path, "calls "+strings.Join(calls, ", ")+
		": the time stays that of the Cluster's creation, or the release would be upgraded without end")
}

func takesOwnership(o *fleet.BundleDeploymentOptions) bool {
	return o.Helm != nil && o.Helm.TakeOwnership
}

func correctsDrift(o *fleet.BundleDeploymentOptions) bool {
	return o.CorrectDrift != nil && o.CorrectDrift.Enabled
}

func waits(o *fleet.BundleDeploymentOptions) bool {
	return o.Helm != nil && (o.Helm.TimeoutSeconds > 0 || o.Helm.Atomic)
}
