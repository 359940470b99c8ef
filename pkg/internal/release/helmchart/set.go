package helmchart

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"helm.sh/helm/v3/pkg/strvals"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

const (
	setLayer = "HelmChart set"
	// maxIndexSum bounds the lists that a few bytes of keys can make: Helm pads each up to its index.
	maxIndexSum = 1_000_000
)

var (
	comma     = regexp.MustCompile(`\\*,`)
	listIndex = regexp.MustCompile(`\[\+?(\d+)\]`)
)

// setEntry is one --set (typed) or --set-string argument.
type setEntry struct {
	key, argument string
	typed         bool
}

// setEntries are in the order that the Helm CLI applies them: typed ones first, each group sorted by key.
func setEntries(set map[string]helmv1.SetValue) ([]setEntry, error) {
	var typed, text []setEntry
	indexSum := 0
	for _, key := range slices.Sorted(maps.Keys(set)) {
		for _, match := range listIndex.FindAllStringSubmatch(key, -1) {
			index, _ := strconv.Atoi(match[1])
			indexSum += min(index, maxIndexSum)
		}
		switch {
		case key == "":
			return nil, fault.Permanent("%s has an empty key: give a path such as a.b[0].c", setLayer)
		case strings.Count(key, "[") > values.MaxDepth:
			return nil, fault.Permanent("%s: key %.60q nests deeper than the limit of %d", setLayer, key, values.MaxDepth)
		case indexSum > maxIndexSum:
			return nil, fault.Permanent("%s: the list indexes add up to more than the limit of %d; put long lists in values",
				setLayer, maxIndexSum)
		}

		value := set[key]
		entry := setEntry{key: key, argument: key + "=" + escapeCommas(value.Text)}
		entry.typed = value.IsNumber || slices.Contains([]string{"true", "false", "null"}, strings.ToLower(value.Text))
		if entry.typed {
			typed = append(typed, entry)
		} else {
			text = append(text, entry)
		}
	}
	return append(typed, text...), nil
}

// escapeCommas escapes each comma that an odd run of backslashes does not escape already.
func escapeCommas(value string) string {
	return comma.ReplaceAllStringFunc(value, func(run string) string {
		if len(run)%2 == 1 {
			return `\` + run
		}
		return run
	})
}

func applySet(entries []setEntry, tree values.Tree) error {
	for _, entry := range entries {
		parse := strvals.ParseIntoString
		if entry.typed {
			parse = strvals.ParseInto
		}
		err := parse(entry.argument, tree)
		switch {
		case err == nil:
		case strings.Contains(err.Error(), "interface conversion"):
			// Helm reports this as the text of a recovered panic.
			return fault.Permanent("%s: key %q leads through a value that is not a map or list of that shape; "+
				"change the key, or the layer below that sets it", setLayer, entry.key)
		default:
			return fault.Permanent("%s: key %q: %w", setLayer, entry.key, err)
		}
	}
	return nil
}

// setLayers shows set as layers. A key such as a[0].b edits a list from below, and that list
// then belongs to set whole, so one that a Secret supplied goes in a layer that stays secret.
func setLayers(entries []setEntry, final values.Tree, below []values.Layer) []values.Layer {
	paths := values.Tree{}
	// They applied over the other layers, so they apply over none.
	_ = applySet(entries, paths)
	var fromSecrets []values.Tree
	for _, layer := range below {
		if layer.Secret {
			fromSecrets = append(fromSecrets, layer.Values)
		}
	}

	var layers []values.Layer
	public, secret := splitSet(paths, final, fromSecrets)
	if len(public) > 0 {
		layers = append(layers, values.Layer{Name: setLayer, Values: public})
	}
	if len(secret) > 0 {
		layers = append(layers, values.Layer{Name: setLayer, Values: secret, Secret: true})
	}
	return layers
}

func splitSet(paths, final values.Tree, fromSecrets []values.Tree) (public, secret values.Tree) {
	public, secret = values.Tree{}, values.Tree{}
	for key, path := range paths {
		var deeper []values.Tree
		secretList := false
		for _, tree := range fromSecrets {
			switch value := tree[key].(type) {
			case values.Tree:
				deeper = append(deeper, value)
			case []any:
				secretList = true
			}
		}
		switch path := path.(type) {
		case values.Tree:
			inner, _ := final[key].(values.Tree)
			innerPublic, innerSecret := splitSet(path, inner, deeper)
			if len(innerPublic) > 0 {
				public[key] = innerPublic
			}
			if len(innerSecret) > 0 {
				secret[key] = innerSecret
			}
		case []any:
			if secretList {
				secret[key] = final[key]
			} else {
				public[key] = final[key]
			}
		default:
			public[key] = path
		}
	}
	return public, secret
}

// helm-controller passes each entry of set to Helm as a container's argument. In those, Kubernetes
// reads $$ as $, and $(NAME) as the value of an environment variable if the container has it.
var containerSyntax = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// asContainerArgument returns what a container is given for an argument, if it has none of the variables that are named.
func asContainerArgument(argument string) string {
	return containerSyntax.ReplaceAllStringFunc(argument, func(match string) string {
		if match == "$$" {
			return "$"
		}
		return match
	})
}

// SetVariables returns the keys of set whose entries refer to an environment variable, each with its first reference.
func SetVariables(chart *helmv1.HelmChart) (found []SetVariable) {
	for _, key := range slices.Sorted(maps.Keys(chart.Spec.Set)) {
		for _, match := range containerSyntax.FindAllString(key+"="+chart.Spec.Set[key].Text, -1) {
			if match != "$$" && match != "$()" {
				found = append(found, SetVariable{Key: key, Reference: match})
				break
			}
		}
	}
	return found
}

// SetVariable is a reference such as $(NAME) in an entry of set.
type SetVariable struct{ Key, Reference string }

// SetHasEscapes reports whether Inputs.LiteralSet can make a difference to a chart.
func SetHasEscapes(chart *helmv1.HelmChart) bool {
	for key, value := range chart.Spec.Set {
		if strings.Contains(key+"="+value.Text, "$$") {
			return true
		}
	}
	return false
}
