package values

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	yamlv3 "go.yaml.in/yaml/v3"
)

const (
	openAction  = "${"
	closeAction = "}"
	valuesName  = "helm.values"
	// LabelPrefix starts a value that stands for a label of the cluster.
	LabelPrefix = "global.fleet.clusterLabels."
	// placeholderPrefix starts the word that replaces a value without templates while
	// the rest is rendered.
	placeholderPrefix = "drover-stand-in-"
)

// Cluster is what a template knows of the cluster that it is rendered for.
type Cluster struct {
	Name, Namespace     string
	Labels, Annotations map[string]string
	Values              Tree
	// Seed decides what the random functions return, and Now what the clock says.
	// Values that changed on every rendering would be deployed again without end.
	Seed string
	Now  time.Time
	// OneSequence draws all of a template's random values from one sequence, as Drover's first release did.
	OneSequence bool
	// Seeded, if not nil, is set when a template calls a function that depends on Seed or Now.
	Seeded *bool
}

// SubstituteLabels replaces, in place, each map value of the form
// global.fleet.clusterLabels.NAME with that label, or with "" if there is none.
func SubstituteLabels(value any, labels map[string]string) {
	switch v := value.(type) {
	case Tree:
		for key, item := range v {
			if text, _ := item.(string); strings.HasPrefix(text, LabelPrefix) {
				v[key] = labels[text[len(LabelPrefix):]]
			} else {
				SubstituteLabels(item, labels)
			}
		}
	case []any:
		for _, item := range v {
			SubstituteLabels(item, labels)
		}
	}
}

// Templated reports whether a key or a string anywhere in value holds a template.
func Templated(value any) bool {
	switch v := value.(type) {
	case string:
		return strings.Contains(v, openAction)
	case []any:
		return slices.ContainsFunc(v, Templated)
	case Tree:
		for key, item := range v {
			if strings.Contains(key, openAction) || Templated(item) {
				return true
			}
		}
	}
	return false
}

// Template writes tree as YAML, runs that as one template and reads the result,
// so keys can be templated and an unquoted result takes the type that it looks
// like. Parts without templates skip the trip, and the result shares them with tree.
func Template(tree Tree, cluster Cluster) (Tree, error) {
	if !Templated(tree) {
		return tree, nil
	}
	var kept placeholders
	text, err := kept.skeleton(tree)
	if err != nil {
		return nil, err
	}
	rendered, err := execute(valuesName, string(text), cluster)
	if err != nil {
		return nil, explainFailure("helm.values", text, err)
	}
	out, err := Parse("helm.values after templating", rendered)
	if err != nil {
		return nil, fmt.Errorf("%w; pass a result that may hold YAML syntax through quote or toJson", err)
	}
	if err := kept.restore(out); err != nil {
		return nil, err
	}
	return out, nil
}

// CheckTemplates reports the first template that no cluster could run.
func CheckTemplates(tree Tree, templateValues map[string]string) error {
	text, err := new(placeholders).skeleton(tree)
	if err != nil {
		return err
	}
	if _, err := new(run).compile("", string(text), Cluster{}); err != nil {
		return explainFailure("helm.values", text, err)
	}
	for _, key := range slices.Sorted(maps.Keys(templateValues)) {
		if err := CheckText("helm.templateValues."+Path([]string{key}), templateValues[key]); err != nil {
			return err
		}
	}
	return nil
}

// Text renders one string, without the space around it. Errors call it by name.
func Text(name, template string, cluster Cluster) (string, error) {
	rendered, err := execute(name, template, cluster)
	if err != nil {
		return "", explainFailure(name, nil, err)
	}
	return strings.TrimSpace(string(rendered)), nil
}

// CheckText is CheckTemplates for a string that Text renders.
func CheckText(name, template string) error {
	if !Templated(template) {
		return nil
	}
	if _, err := new(run).compile("", template, Cluster{}); err != nil {
		return explainFailure(name, nil, err)
	}
	return nil
}

// TemplateValues renders each string and reads it as YAML.
func TemplateValues(templates map[string]string, cluster Cluster) (Tree, error) {
	out := make(Tree, len(templates))
	room := MaxSize
	for _, key := range slices.Sorted(maps.Keys(templates)) {
		name := "helm.templateValues." + Path([]string{key})
		rendered, err := execute(name, templates[key], cluster)
		if err != nil {
			return nil, explainFailure(name, nil, err)
		}
		if room -= len(rendered); room < 0 {
			return nil, fmt.Errorf("helm.templateValues: the output is %w", errTooLarge)
		}
		documents, err := Documents(name+" after templating", rendered)
		if err != nil {
			return nil, err
		}
		out[key] = nil
		for _, document := range documents {
			if document != nil {
				MergeInto(out, Tree{key: document})
			}
		}
	}
	return out, nil
}

// placeholders holds the values that a template cannot change. Leaving them out makes
// the cost per cluster follow the size of the templates, not of the values.
type placeholders []any

// skeleton writes tree as YAML, with placeholders.
func (s *placeholders) skeleton(tree Tree) ([]byte, error) {
	var text bytes.Buffer
	encoder := yamlv3.NewEncoder(&text)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	if err := errors.Join(encoder.Encode(s.hide(tree)), encoder.Close()); err != nil {
		return nil, fmt.Errorf("helm.values cannot be written as YAML: %w", err)
	}
	return text.Bytes(), nil
}

func (s *placeholders) hide(value any) any {
	if !Templated(value) {
		*s = append(*s, value)
		return placeholderPrefix + strconv.Itoa(len(*s)-1)
	}
	switch v := value.(type) {
	case Tree:
		out := make(Tree, len(v))
		for key, item := range v {
			out[key] = s.hide(item)
		}
		return out
	case []any:
		out := make([]any, len(v))
		for i, item := range v {
			out[i] = s.hide(item)
		}
		return out
	}
	return value
}

func (s placeholders) restore(tree Tree) error {
	var err error
	used := make([]bool, len(s))
	maps.Copy(tree, mapTree(tree, func(scalar any) any {
		text, _ := scalar.(string)
		if !strings.Contains(text, placeholderPrefix) {
			return scalar
		}
		i, parseErr := strconv.Atoi(strings.TrimPrefix(text, placeholderPrefix))
		if parseErr != nil || i < 0 || i >= len(s) || used[i] {
			err = errors.New("helm.values: a template repeats or swallows the keys around it; " +
				"keep each range and each open quote within one value, or use helm.templateValues")
			return nil
		}
		used[i] = true
		return s[i]
	}))
	return err
}

var (
	failurePrefix = regexp.MustCompile(`^template: t:(\d+)(?::\d+)?: (?:executing "[^"]*" )?`)
	unknownName   = regexp.MustCompile(`^function ".*" not defined$`)
)

// explainFailure replaces the line in an error, which counts in YAML that the
// user never saw, with the key that is on that line.
func explainFailure(name string, source []byte, err error) error {
	m := failurePrefix.FindStringSubmatch(err.Error())
	if m == nil {
		return &InputError{Name: name, Err: err}
	}
	problem := err.Error()[len(m[0]):]
	if unknownName.MatchString(problem) {
		problem += `; for a literal ${ write ${ "${" }, or set helm.disablePreProcess`
	}
	line, _ := strconv.Atoi(m[1])
	if source == nil {
		return &InputError{Name: name, Line: line, Err: errors.New(problem)}
	}
	for _, root := range SyntaxTrees(source) {
		name += pathAt(root, line)
	}
	return &InputError{Name: name, Err: errors.New(problem)}
}

func pathAt(node *yamlv3.Node, line int) string {
	for i, child := range slices.Backward(node.Content) {
		switch {
		case child.Line > line:
		case node.Kind == yamlv3.SequenceNode:
			return fmt.Sprintf("[%d]%s", i, pathAt(child, line))
		case i%2 == 0:
			return "." + Path([]string{child.Value}) + pathAt(node.Content[i+1], line)
		}
	}
	return ""
}
