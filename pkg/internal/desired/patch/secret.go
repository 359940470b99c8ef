package patch

import (
	"regexp"
	"slices"
	"strings"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/redact"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// The text of a patch with Secret data travels in the Secrets that hold values.
const (
	// Key holds such texts, in order: in a Bundle's values Secret, and among a deployment's stored values.
	Key = "drover.patches.v1"
	// Placeholder stands where the text was. It is no patch, so a program that does not put the text back fails on it.
	Placeholder = "(in a Secret)"
)

var (
	namesSecret = regexp.MustCompile(`\bSecret(List)?\b`)
	namesData   = regexp.MustCompile(`\b(data|stringData)\b`)
)

// HasSecretData reports whether a patch may write the data of a Secret. It goes by the text, so that it also holds
// for a patch with a syntax error. One that is taken for secret by mistake applies all the same.
func HasSecretData(p fleet.Patch) bool {
	mayMatch := p.Target != nil && (p.Target.Kind == "" || matchesWhole(p.Target.Kind, "Secret"))
	// A target may be misspelt, and its patch is no less secret for that.
	misspelt := p.Target != nil && strings.Contains(strings.ToLower(p.Target.Kind), "secret")
	return namesData.MatchString(p.Patch) && (mayMatch || misspelt || namesSecret.MatchString(p.Patch))
}

func matchesWhole(pattern, text string) bool {
	matches, _ := regexp.MatchString("^(?:"+pattern+")$", text) // Check reports one that is not valid.
	return matches
}

// Hide returns the patches with a placeholder for each text that has Secret data, and those texts.
func Hide(patches []fleet.Patch) (hidden []fleet.Patch, texts []string) {
	hidden = slices.Clone(patches)
	for n, p := range hidden {
		if HasSecretData(p) {
			hidden[n].Patch, texts = Placeholder, append(texts, p.Patch)
		}
	}
	return hidden, texts
}

// Restore is the reverse of Hide. It also returns the texts that it had no need for.
func Restore(hidden []fleet.Patch, texts []string) (patches []fleet.Patch, rest []string, _ error) {
	patches = slices.Clone(hidden)
	for n, p := range patches {
		if p.Patch != Placeholder {
			continue
		}
		if len(texts) == 0 {
			return nil, nil, fault.Permanent("the text of patches[%d] is not in the Secret with the values: "+
				"write the patch again where it is declared", n)
		}
		patches[n].Patch, texts = texts[0], texts[1:]
	}
	return patches, texts, nil
}

// HideInValues is Hide for a deployment. The texts go among its values, so that one keyed digest covers both, and
// whatever keeps or restores the values does the same for them.
func HideInValues(patches []fleet.Patch, tree values.Tree) ([]fleet.Patch, values.Tree) {
	hidden, texts := Hide(patches)
	var list []any
	for _, text := range texts {
		list = append(list, text)
	}
	return hidden, values.Merge(tree, values.Tree{Key: list})
}

// RestoreFromValues is the reverse of HideInValues. It changes neither of its arguments.
func RestoreFromValues(hidden []fleet.Patch, stored values.Tree) ([]fleet.Patch, values.Tree, error) {
	if !slices.ContainsFunc(hidden, func(p fleet.Patch) bool { return p.Patch == Placeholder }) {
		return hidden, stored, nil
	}
	patches, _, err := Restore(hidden, redact.FromTree(stored[Key]))
	tree := values.Copy(stored)
	delete(tree, Key)
	return patches, tree, err
}

// SecretValues returns the Secret data in patches, for masking it in messages.
func SecretValues(patches []fleet.Patch) (found redact.Values) {
	for _, p := range patches {
		if HasSecretData(p) {
			documents, _ := values.Documents("", []byte(strings.TrimSpace(p.Patch))) // Check reports a syntax error.
			found = append(found, dataIn(documents)...)
		}
	}
	return found
}

// dataIn takes the documents of a patch. Unlike in a file, the kind that one names need not be what it is applied to.
func dataIn(node any) (found redact.Values) {
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			found = append(found, dataIn(item)...)
		}
	case values.Tree:
		return append(redact.FromSecret(node), dataIn(node["items"])...)
	}
	return found
}
