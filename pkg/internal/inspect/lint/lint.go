// Package lint is "drover check -f": it finds the faults that a file shows without
// a cluster.
package lint

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/credential"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/inspect/console"
	"github.com/drover-io/drover/pkg/internal/inspect/input"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
	"github.com/drover-io/drover/pkg/internal/source/keycheck"
)

type Report struct {
	// Checked counts the documents that Drover reads; Skipped, those of other APIs.
	Checked  int             `json:"checked"`
	Skipped  int             `json:"skipped"`
	Findings []input.Finding `json:"findings"`
}

// positionOf returns where in a file or a field an error lies. It has only the error if that is not known.
func positionOf(err error) *values.InputError {
	if located, ok := errors.AsType[*values.InputError](err); ok {
		return located
	}
	return &values.InputError{Err: err}
}

// Check checks the files. stored, which may be nil, is asked for a dependency that they lack.
func Check(set *input.Set, stored Stored) *Report {
	report := &Report{Findings: []input.Finding{}}
	for _, err := range set.Broken {
		at := positionOf(err)
		report.Findings = append(report.Findings, input.Finding{File: at.Name, Line: at.Line, Message: at.Err.Error()})
	}
	seen := map[live.Ref]*input.Document{}
	for i := range set.Documents {
		d := &set.Documents[i]
		findings := d.Findings
		switch {
		case d.Encrypted && !slices.Contains(set.FleetFiles, d.File):
			report.Skipped++
			continue
		case d.Object != nil:
			findings = append(findings, locate(d, append(Object(d.Object), shardRef(d.Object)...))...)
			ref := live.RefOf(d.Object)
			if first := seen[ref]; first != nil && ref.Name != "" {
				findings = append(findings, d.At("",
					"%s is also declared at %s:%d; the later one wins", ref, first.File, first.Node.Line))
			}
			seen[ref] = d
		case d.Kind == "" && len(findings) == 0:
			findings = fleetFile(d, slices.Contains(set.FleetFiles, d.File))
		case len(findings) == 0:
			report.Skipped++
			continue
		}
		report.Checked++
		report.Findings = append(report.Findings, findings...)
	}
	report.Findings = append(report.Findings, rotationsAmong(set.Documents)...)
	report.Findings = append(report.Findings, dependencies(set, stored)...)
	slices.SortStableFunc(report.Findings, func(a, b input.Finding) int {
		return cmp.Or(strings.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
	})
	return report
}

func locate(d *input.Document, faults []Fault) (findings []input.Finding) {
	for _, fault := range faults {
		finding := d.At(fault.Path, "%s", fault.Message)
		// The text of a block scalar starts on the line after its key.
		finding.Line += fault.Line
		findings = append(findings, finding)
	}
	return findings
}

// fleetFile checks a document without a kind, which under any name may be a fleet.yaml.
func fleetFile(d *input.Document, named bool) (findings []input.Finding) {
	var keys map[string]json.RawMessage
	_ = json.Unmarshal(d.JSON, &keys)
	if keys["credentialProviders"] != nil && len(keys) == 1 && !named {
		// It is a file for --credential-providers.
		if _, err := credential.Parse(d.JSON); err != nil {
			findings = append(findings, d.At("credentialProviders", "%v", err))
		}
		return findings
	}
	unknown := 0
	for _, f := range keycheck.Check(d.Node, reflect.TypeFor[bundledir.FleetFile]()) {
		if d.Encrypted && f.Path == "sops" {
			continue
		}
		findings = append(findings, input.Finding{File: d.File, Line: f.Line, Message: f.Message})
		if _, top := keys[f.Path]; top && f.Kind == keycheck.Unknown && f.Suggestion == "" {
			unknown++
		}
	}
	if !named && (unknown == len(keys) || keys["metadata"] != nil || keys["spec"] != nil) {
		return []input.Finding{d.At("", "this document has no apiVersion and kind, and is not a fleet.yaml")}
	}
	var file bundledir.FleetFile
	if _, err := bundledir.Decode(d.File, d.JSON, &file); err != nil {
		if len(findings) == 0 {
			findings = append(findings, d.At("", "%s", strings.TrimPrefix(err.Error(), d.File+": ")))
		}
		return findings
	}
	return append(findings, locate(d, faultsOf(&file))...)
}

func faultsOf(file *bundledir.FleetFile) (faults []Fault) {
	root, spec := field{faults: &faults}, file.Spec()
	// It stands for the Secret into which a build folds the valuesFiles.
	spec.ValuesHash = "folded"
	if len(file.OverrideTargets) == 0 {
		// A GitRepo may pick any cluster.
		every := fleet.ClusterMatcher{ClusterSelector: &metav1.LabelSelector{}}
		spec.Targets = append(spec.Targets, fleet.BundleTarget{ClusterMatcher: every})
		spec.TargetRestrictions = []fleet.Selection{{ClusterMatcher: every}}
	}
	targetAt := func(i int) field {
		switch own := len(file.Targets); {
		case i < own:
			return root.at("targets").item(i)
		case i < own+len(file.TargetCustomizations):
			return root.at("targetCustomizations").item(i - own)
		default:
			return root.at("overrideTargets").item(i - own - len(file.TargetCustomizations))
		}
	}
	checkSpec(root, targetAt, &spec, false)
	checkAnnotations(root.at("annotations"), file.Annotations)
	if _, found := file.Annotations[fleet.AnnotationVerifySecret]; found {
		root.at("annotations").note("%s belongs on the GitRepo: a commit cannot say who must have signed it",
			fleet.AnnotationVerifySecret)
	}
	if len(file.ImageScans) > 0 {
		root.at("imageScans").unsupported("is unsupported: " + noImageScans)
	} else if len(faults) == 0 {
		root.at("name").report(file.Validate())
	}
	return faults
}

// Print lists the findings, one a line, as compilers do.
func (r *Report) Print(p *console.Printer) {
	for _, finding := range r.Findings {
		p.Line(console.Plain, "%s", finding)
	}
	summary := console.Count(r.Checked, "document") + " checked"
	if r.Skipped > 0 {
		summary += fmt.Sprintf(", %d of other APIs skipped", r.Skipped)
	}
	if len(r.Findings) == 0 {
		p.Line(console.Green, "%s: no findings.", summary)
		return
	}
	p.Line(console.Red, "%s: %s.", summary, console.Count(len(r.Findings), "finding"))
}
