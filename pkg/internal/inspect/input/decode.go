package input

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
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
	d.Findings = append(d.Findings, d.unquoted(kind.Type)...)
	if slices.ContainsFunc(d.Findings, func(f Finding) bool { return f.Fatal }) {
		return
	}
	object := kind.New()
	// Case matters to the API server, and so to this decoder. Its errors can quote values.
	if kubejson.Unmarshal(d.JSON, object) != nil {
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

var selfDecoding = reflect.TypeFor[json.Unmarshaler]()

// unquoted reports text fields of typ that YAML has read as numbers or booleans,
// as it does with version: 1.10. The API server refuses them.
func (d *Document) unquoted(typ reflect.Type) (findings []Finding) {
	var tree any
	_ = json.Unmarshal(d.JSON, &tree)
	report := func(path []string, problem string) {
		finding := d.at(path, pathText(path)+problem)
		finding.Fatal = true
		findings = append(findings, finding)
	}
	var walk func(value any, typ reflect.Type, path []string)
	walk = func(value any, typ reflect.Type, path []string) {
		for typ.Kind() == reflect.Pointer {
			typ = typ.Elem()
		}
		if reflect.PointerTo(typ).Implements(selfDecoding) {
			return
		}
		switch v := value.(type) {
		case float64, bool:
			if typ.Kind() == reflect.String || typ == reflect.TypeFor[[]byte]() {
				report(path, " must be text: put it in quotes")
			}
		case string:
			if _, err := base64.StdEncoding.DecodeString(v); err != nil && typ == reflect.TypeFor[[]byte]() {
				report(path, " must be base64")
			}
		case []any:
			for i := 0; i < len(v) && typ.Kind() == reflect.Slice; i++ {
				walk(v[i], typ.Elem(), append(slices.Clip(path), strconv.Itoa(i)))
			}
		case values.Tree:
			for _, key := range slices.Sorted(maps.Keys(v)) {
				if inner := typeOfKey(typ, key); inner != nil {
					walk(v[key], inner, append(slices.Clip(path), key))
				}
			}
		}
	}
	walk(tree, typ, nil)
	return findings
}

func typeOfKey(typ reflect.Type, key string) reflect.Type {
	switch typ.Kind() {
	case reflect.Map:
		return typ.Elem()
	case reflect.Struct:
		for _, field := range reflect.VisibleFields(typ) {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name == key && name != "" {
				return field.Type
			}
		}
	}
	return nil
}

func pathText(path []string) string {
	var text strings.Builder
	for _, name := range path {
		if _, err := strconv.Atoi(name); err == nil {
			text.WriteString("[" + name + "]")
		} else {
			text.WriteString("." + name)
		}
	}
	return strings.TrimPrefix(text.String(), ".")
}
