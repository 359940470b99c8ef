package values

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	yamlv2 "go.yaml.in/yaml/v2"
)

const (
	// MaxSize is the most bytes of values that are read, or that a template or
	// YAML aliases may expand to. Kubernetes stores no object near this size.
	MaxSize = 8 << 20
	// MaxDepth is how deeply maps and lists may nest.
	MaxDepth = 200
)

var (
	errTooLarge = fmt.Errorf("larger than the limit of %d MiB", MaxSize>>20)
	errTooDeep  = fmt.Errorf("nested deeper than the limit of %d levels", MaxDepth)
	errBadKey   = errors.New("a key is null, a list or a map; " +
		"quote it if it is meant as text, as an unrendered {{ template }} must be")
	errNotFinite = errors.New("a number is infinite or not a number, which JSON cannot hold; quote it")
)

// InputError is a mistake in a file or a field. It quotes no value.
type InputError struct {
	// Name is the file or the field, and Line is zero where it is not known.
	Name string
	Line int
	Err  error
}

func (e *InputError) Error() string {
	if e.Line == 0 {
		return fmt.Sprintf("%s: %v", e.Name, e.Err)
	}
	return fmt.Sprintf("%s: line %d: %v", e.Name, e.Line, e.Err)
}

func (e *InputError) Unwrap() error { return e.Err }

// Parse reads values as Helm's -f does: YAML 1.1 or JSON, in which a repeated
// key takes its last value. Several documents merge in order, and integers stay
// exact. The result is never nil. Errors begin with name.
func Parse(name string, data []byte) (Tree, error) {
	if err := RefuseSOPS(name, data); err != nil {
		return nil, err
	}
	documents, err := Documents(name, data)
	if err != nil {
		return nil, err
	}
	out := Tree{}
	for i, document := range documents {
		tree, isMap := document.(Tree)
		switch {
		case document == nil:
		case !isMap:
			err := fmt.Errorf("expected keys with values (key: value), found %s", kindOf(document))
			return nil, &InputError{Name: name, Line: documentLine(data, i), Err: err}
		case len(out) == 0:
			out = tree
		default:
			MergeInto(out, tree)
		}
	}
	return out, nil
}

// Documents reads each document of a YAML or JSON stream, whatever its shape,
// into the types that a Tree holds. An empty document is nil. Every error is an InputError.
func Documents(name string, data []byte) ([]any, error) {
	if len(data) > MaxSize {
		return nil, &InputError{Name: name, Err: errTooLarge}
	}
	data, err := Normalize(data)
	if err != nil {
		return nil, &InputError{Name: name, Err: err}
	}
	documents, isJSON := decodeJSON(data)
	if !isJSON {
		if documents, err = decodeYAML(data); err != nil {
			return nil, describe(name, data, err)
		}
		if line := keyWithNoBreakSpace(data); line > 0 {
			err := fmt.Errorf("line %d has a no-break space after its key: "+
				"replace it with a plain one, or quote the text", line)
			return nil, &InputError{Name: name, Err: err}
		}
	}
	c := converter{budget: MaxSize}
	for i := range documents {
		if documents[i], err = c.convert(documents[i], 0); err != nil {
			return nil, &InputError{Name: name, Line: lineOf(data, err), Err: err}
		}
	}
	return documents, nil
}

// decodeJSON is tried first because it is several times faster, and because the
// YAML parser refuses some JSON: surrogate pairs, the escape \/, leading tabs.
func decodeJSON(data []byte) (documents []any, ok bool) {
	if start := bytes.TrimLeft(data, " \t\n"); len(start) == 0 || start[0] != '{' && start[0] != '[' {
		return nil, false
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	for {
		var document any
		if err := decoder.Decode(&document); err != nil {
			return documents, errors.Is(err, io.EOF)
		}
		documents = append(documents, document)
	}
}

// decodeYAML uses the parser that Helm and kubectl use, so that yes, on and 0755
// mean here what they mean there.
func decodeYAML(data []byte) (documents []any, err error) {
	decoder := yamlv2.NewDecoder(bytes.NewReader(data))
	for {
		var document any
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		documents = append(documents, document)
	}
}

// converter turns a decoder's types into a Tree's. Its budget catches a long
// string that aliases repeat, which the decoder counts as one node each time.
type converter struct{ budget int }

func (c *converter) convert(value any, depth int) (any, error) {
	if depth > MaxDepth {
		return nil, errTooDeep
	}
	if c.budget--; c.budget < 0 {
		return nil, fmt.Errorf("with its aliases expanded it is %w", errTooLarge)
	}
	var err error
	switch v := value.(type) {
	case Tree:
		for key, item := range v {
			if v[key], err = c.convert(item, depth+1); err != nil {
				return nil, err
			}
		}
	case map[any]any:
		return c.convertMap(v, depth)
	case []any:
		for i, item := range v {
			if v[i], err = c.convert(item, depth+1); err != nil {
				return nil, err
			}
		}
	case string:
		c.budget -= len(v)
		// Only !!binary gives invalid text. JSON replaces it too, on Helm's path.
		return strings.ToValidUTF8(v, "\uFFFD"), nil
	case int:
		return int64(v), nil
	case float64:
		return fromFloat(v)
	case json.Number:
		return fromNumber(v)
	}
	return value, nil
}

func (c *converter) convertMap(in map[any]any, depth int) (Tree, error) {
	out := make(Tree, len(in))
	for rawKey, item := range in {
		key, ok := keyText(rawKey)
		if !ok {
			return nil, errBadKey
		}
		if _, taken := out[key]; taken {
			// Which one wins would depend on the order of a Go map.
			return nil, errors.New("a map has one key twice, once quoted and once as a number or boolean; remove one")
		}
		c.budget -= len(key)
		var err error
		if out[key], err = c.convert(item, depth+1); err != nil {
			return nil, err
		}
	}
	return out, nil
}

func keyText(key any) (string, bool) {
	switch k := key.(type) {
	case string:
		return strings.ToValidUTF8(k, "\uFFFD"), true
	case int, int64, uint64, bool:
		return fmt.Sprint(k), true
	case float64:
		return strconv.FormatFloat(k, 'g', -1, 32), true
	}
	return "", false
}

// asInteger reads digits as an int64, or as a uint64 above that range.
func asInteger(digits string) (any, bool) {
	if i, err := strconv.ParseInt(digits, 10, 64); err == nil {
		return i, true
	}
	u, err := strconv.ParseUint(digits, 10, 64)
	return u, err == nil
}

func fromNumber(n json.Number) (any, error) {
	if integer, ok := asInteger(string(n)); ok {
		return integer, nil
	}
	f, err := n.Float64()
	if err != nil {
		return nil, errNotFinite
	}
	return fromFloat(f)
}

// fromFloat gives 2.0 the type that it has after a trip through JSON, so that a
// tree equals itself once stored and read again.
func fromFloat(f float64) (any, error) {
	if math.IsInf(f, 0) || math.IsNaN(f) {
		return nil, errNotFinite
	}
	if f == math.Trunc(f) {
		if integer, ok := asInteger(strconv.FormatFloat(f, 'f', -1, 64)); ok {
			return integer, nil
		}
	}
	return f, nil
}

func kindOf(value any) string {
	switch value.(type) {
	case []any:
		return "a list"
	case string:
		return "plain text"
	case bool:
		return "a boolean"
	}
	return "a number"
}
