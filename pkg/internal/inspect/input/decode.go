package input

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/source/keycheck"
)

func decode(file string, tree any, node *yaml.Node) Document {
	d := Document{File: file, Node: node}
	// A tree holds only what JSON and YAML can write.
	d.JSON, _ = json.Marshal(tree)
	if node == nil {
		d.Node = &yaml.Node{}
		_ = d.Node.Encode(tree)
	}
	object, isMap := tree.(values.Tree)
	if !isMap {
		d.fail(d.At("", "expected an object with apiVersion and kind, found a single value"))
		return d
	}
	d.APIVersion, _ = object["apiVersion"].(string)
	d.Kind, _ = object["kind"].(string)
	d.Encrypted = values.IsSOPS(d.JSON)
	if kind, known := d.kind(); known && d.Encrypted {
		d.Findings = append(d.Findings, d.At("", "this %s is left out, since it is encrypted with SOPS, "+
			"and only a Bundle's files are decrypted: "+
			"give its folder as PATH, or pipe \"sops decrypt\" to -f -", d.Kind))
	} else if known && kind.Kind == "ImageScan" {
		d.Object = &live.ImageScan{}
		_ = kubejson.Unmarshal(d.JSON, d.Object)
	} else if known {
		d.decodeAs(kind)
	}
	return d
}

func (d *Document) fail(finding Finding) {
	finding.Fatal = true
	d.Findings = append(d.Findings, finding)
}

// kind lets other APIs' objects pass in silence, unless they look like a typo.
func (d *Document) kind() (live.Kind, bool) {
	if (d.APIVersion == "") != (d.Kind == "") {
		d.fail(d.At("", "an object needs both apiVersion and kind"))
		return live.Kind{}, false
	}
	group, _, _ := strings.Cut(d.APIVersion, "/")
	var inGroup []string
	var sameName *live.Kind
	for _, k := range live.Kinds() {
		if k.Kind == d.Kind && k.GroupVersion().String() == d.APIVersion {
			return k, k.Served() || k.Group == ""
		}
		if k.Served() && k.Group == group {
			inGroup = append(inGroup, k.Kind)
		}
		if k.Served() && k.Kind == d.Kind {
			sameName = &k
		}
	}
	switch {
	case sameName != nil && (len(inGroup) > 0 || d.Kind == "HelmOp" || group == "v1" || isTypoOf(group, sameName.Group)):
		d.fail(d.At("apiVersion", "the apiVersion of a %s is %s", d.Kind, sameName.GroupVersion()))
	case len(inGroup) > 0:
		message := fmt.Sprintf("%s has no kind %q", group, d.Kind)
		if near := keycheck.Closest(d.Kind, inGroup); near != "" {
			message += fmt.Sprintf("; did you mean %q?", near)
		}
		d.fail(d.At("kind", "%s", message))
	}
	return live.Kind{}, false
}

func isTypoOf(word, of string) bool { return keycheck.Closest(word, []string{of}) != "" }

func (d *Document) decodeAs(kind live.Kind) {
	for _, f := range keycheck.Check(d.Node, kind.Type) {
		d.Findings = append(d.Findings, Finding{File: d.File, Line: f.Line, Message: f.Message, Fatal: f.Kind == keycheck.WrongType})
	}
	object := kind.New()
	// Case matters to the API server, and so to this decoder. Its errors can quote values.
	refused := kubejson.Unmarshal(d.JSON, object) != nil
	if refused {
		d.failBadTexts(kind.Type)
	}
	if slices.ContainsFunc(d.Findings, func(f Finding) bool { return f.Fatal }) {
		return
	}
	if refused {
		d.fail(d.At("", "a field of this %s has a value of the wrong type; kubectl explain %s lists the types",
			kind.Kind, strings.ToLower(kind.Kind)))
		return
	}
	if object.GetName() == "" && object.GetGenerateName() == "" {
		d.fail(d.At("metadata", "this %s has no metadata.name", kind.Kind))
		return
	}
	if name := object.GetName(); name != "" && len(validation.IsDNS1123Subdomain(name)) > 0 {
		d.fail(d.At("metadata.name", "metadata.name must be lower-case letters, digits, dashes and dots"))
	}
	if namespace := object.GetNamespace(); namespace != "" && len(validation.IsDNS1123Label(namespace)) > 0 {
		d.fail(d.At("metadata.namespace", "metadata.namespace must be up to 63 lower-case letters, digits and dashes"))
	}
	d.Object = object
}

// failBadTexts reports the text fields of typ that the API server refuses.
func (d *Document) failBadTexts(typ reflect.Type) {
	for _, text := range keycheck.Texts(d.Node, typ) {
		// Unlike the parser that keeps lines, kubectl's takes a date for text.
		if text.NeedsQuotes() && text.ShortTag() != "!!timestamp" {
			d.fail(Finding{File: d.File, Line: text.Line, Message: text.Path + " must be text: put it in quotes"})
		} else if _, err := base64.StdEncoding.DecodeString(text.Value); text.Base64 && err != nil {
			d.fail(Finding{File: d.File, Line: text.Line, Message: text.Path + " must be base64"})
		}
	}
}
