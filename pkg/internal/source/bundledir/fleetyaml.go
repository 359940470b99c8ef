package bundledir

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"helm.sh/helm/v3/pkg/chartutil"
	"k8s.io/apimachinery/pkg/util/validation"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/source/keycheck"
)

// FleetFile is the content of a fleet.yaml.
type FleetFile struct {
	fleet.BundleDeploymentOptions `json:",inline"`

	Name        string            `json:"name"`
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`

	Paused                  bool                          `json:"paused"`
	RolloutStrategy         *fleet.RolloutStrategy        `json:"rolloutStrategy"`
	DependsOn               []fleet.BundleRef             `json:"dependsOn"`
	TargetCustomizationMode fleet.TargetCustomizationMode `json:"targetCustomizationMode"`
	TargetCustomizations    []fleet.BundleTarget          `json:"targetCustomizations"`
	Targets                 []fleet.BundleTarget          `json:"targets"`
	OverrideTargets         []fleet.Selection             `json:"overrideTargets"`
	ImageScans              []json.RawMessage             `json:"imageScans"`
}

// Spec returns what the file says of its Bundle. Unless it has overrideTargets, the caller appends the targets that
// select clusters.
func (f *FleetFile) Spec() fleet.BundleSpec {
	return fleet.BundleSpec{
		BundleDeploymentOptions: f.BundleDeploymentOptions,
		Paused:                  f.Paused,
		RolloutStrategy:         f.RolloutStrategy,
		DependsOn:               f.DependsOn,
		TargetCustomizationMode: f.TargetCustomizationMode,
		Targets:                 slices.Concat(f.Targets, f.TargetCustomizations, asTargets(f.OverrideTargets)),
		TargetRestrictions:      f.OverrideTargets,
	}
}

// Warning is something in a file that has no effect, or probably not the intended one.
type Warning struct {
	File string
	// Line is zero when the warning is about the whole file.
	Line    int
	Message string
}

func (w Warning) String() string {
	if w.Line == 0 {
		return w.File + ": " + w.Message
	}
	return fmt.Sprintf("%s:%d: %s", w.File, w.Line, w.Message)
}

// Decode reads the first document of a YAML or JSON file into a struct, as
// leniently as fleet.yaml is read, and warns of whatever it leaves out.
func Decode[T any](name string, data []byte, into *T) ([]Warning, error) {
	if _, err := values.Documents(name, data); err != nil {
		return nil, err
	}
	data, _ = values.Normalize(data) // Documents has done the same
	nodes := documentNodes(data)

	var warnings []Warning
	if len(nodes) > 0 {
		for _, f := range keycheck.Check(nodes[0], reflect.TypeFor[T]()) {
			if f.Kind == keycheck.WrongType {
				return nil, fmt.Errorf("%s: line %d: %s", name, f.Line, f.Message)
			}
			warnings = append(warnings, Warning{File: name, Line: f.Line, Message: f.Message})
		}
		data = quoteTexts(data, keycheck.Texts(nodes[0], reflect.TypeFor[T]()))
	}
	if len(nodes) > 1 {
		warnings = append(warnings, Warning{
			File: name, Line: nodes[1].Line, Message: "only the first document is read; this one is ignored",
		})
	}

	documents, err := filledDocuments(name, data)
	if err != nil {
		return nil, err
	}
	if len(documents) == 0 {
		return warnings, nil
	}
	plain, err := json.Marshal(documents[0])
	if err == nil {
		err = json.Unmarshal(plain, into)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return nil, fmt.Errorf("%s: %s cannot be a JSON %s", name, cmp.Or(mismatch.Field, "the document"), mismatch.Value)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return warnings, nil
}

// documentNodes returns the root of each document that is not empty.
func documentNodes(data []byte) []*yaml.Node {
	return slices.DeleteFunc(values.SyntaxTrees(data), func(root *yaml.Node) bool { return root.ShortTag() == "!!null" })
}

// quoteTexts quotes the numbers and booleans that stand where text belongs, so
// that version 1.10 does not become 1.1, nor the country NO false.
func quoteTexts(data []byte, texts []keycheck.Text) []byte {
	slices.SortFunc(texts, func(a, b keycheck.Text) int { return cmp.Or(b.Line-a.Line, b.Column-a.Column) })
	texts = slices.DeleteFunc(texts, func(t keycheck.Text) bool { return t.Base64 || !t.NeedsQuotes() })
	lines := strings.SplitAfter(string(data), "\n")
	for _, n := range slices.CompactFunc(texts, func(a, b keycheck.Text) bool { return a.Node == b.Node }) {
		if n.Line > len(lines) {
			continue
		}
		line := []rune(lines[n.Line-1])
		start := n.Column - 1
		if n.Anchor != "" {
			start += len(n.Anchor) + 1
		}
		if start > len(line) {
			continue
		}
		before, rest := string(line[:start]), string(line[start:])
		if after, ok := strings.CutPrefix(strings.TrimLeft(rest, " \t"), n.Value); ok {
			lines[n.Line-1] = before + rest[:len(rest)-len(after)-len(n.Value)] + `"` + n.Value + `"` + after
		}
	}
	return []byte(strings.Join(lines, ""))
}

// Validate refuses what the API server would refuse later, without naming the file.
func (f *FleetFile) Validate() error {
	if len(f.ImageScans) > 0 {
		return errors.New("imageScans is unsupported: remove it, and update image tags with a tool that commits to Git")
	}
	if f.Name != "" {
		if faults := slices.Concat(validation.IsDNS1123Subdomain(f.Name), validation.IsValidLabelValue(f.Name)); len(faults) > 0 {
			return fmt.Errorf("name %q: %s", f.Name, faults[0])
		}
	}
	if mode := f.TargetCustomizationMode; mode != "" && mode != fleet.FirstMatch && mode != fleet.AllMatches {
		return fmt.Errorf("targetCustomizationMode %q is neither %s nor %s", mode, fleet.FirstMatch, fleet.AllMatches)
	}
	for i, ref := range f.DependsOn {
		if _, err := target.Selector(ref.Selector); err != nil {
			return fmt.Errorf("dependsOn[%d].selector: %w", i, err)
		}
		for _, state := range ref.AcceptedStates {
			if !slices.Contains(status.States, state) {
				return fmt.Errorf("dependsOn[%d].acceptedStates: %q is not one of %v", i, state, status.States)
			}
		}
	}
	if err := target.FirstRefusal(CheckOptions("", &f.BundleDeploymentOptions)); err != nil {
		return err
	}
	return errors.Join(validateTargets("targets", f.Targets), validateTargets("targetCustomizations", f.TargetCustomizations),
		validateTargets("overrideTargets", asTargets(f.OverrideTargets)))
}

func validateTargets(key string, targets []fleet.BundleTarget) error {
	for i, t := range targets {
		if _, err := target.Selector(t.ClusterSelector); err != nil {
			return fmt.Errorf("%s[%d].clusterSelector: %w", key, i, err)
		}
		if _, err := target.Selector(t.ClusterGroupSelector); err != nil {
			return fmt.Errorf("%s[%d].clusterGroupSelector: %w", key, i, err)
		}
		if err := target.FirstRefusal(CheckOptions("", &t.BundleDeploymentOptions)); err != nil {
			return fmt.Errorf("%s[%d].%w", key, i, err)
		}
	}
	return nil
}

// CheckOptions returns the options that no cluster could use. Each path starts with prefix, and each error with its path.
func CheckOptions(prefix string, o *fleet.BundleDeploymentOptions) (refusals []target.Refusal) {
	refuse := func(path, format string, args ...any) {
		err := fmt.Errorf("%s%s %s", prefix, path, fmt.Sprintf(format, args...))
		refusals = append(refusals, target.Refusal{Path: prefix + path, Err: err})
	}
	for _, field := range [][2]string{{"defaultNamespace", o.DefaultNamespace}, {"namespace", o.TargetNamespace}} {
		if field[1] != "" && len(validation.IsDNS1123Label(field[1])) > 0 {
			refuse(field[0], "%q %s", field[1], NamespaceRule)
		}
	}
	helm := cmp.Or(o.Helm, &fleet.HelmOptions{})
	if name := helm.ReleaseName; name != "" && chartutil.ValidateReleaseName(name) != nil {
		refuse("helm.releaseName", "%q must be at most 53 lower-case letters, digits, dashes and dots", name)
	}
	if helm.Values != nil && !bytes.HasPrefix(helm.Values.Raw, []byte("{")) {
		refuse("helm.values", "must be a map of keys and values")
	}
	return append(refusals, target.CheckPatchesAndRules(prefix, o.Patches, o.Readiness)...)
}

// NamespaceRule continues a sentence about text that cannot name a namespace.
const NamespaceRule = "must be at most 63 lower-case letters, digits and dashes, and is not templated"

func asTargets(selections []fleet.Selection) []fleet.BundleTarget {
	var targets []fleet.BundleTarget
	for _, s := range selections {
		targets = append(targets, fleet.BundleTarget{Name: s.Name, ClusterMatcher: *s.ClusterMatcher.DeepCopy()})
	}
	return targets
}
