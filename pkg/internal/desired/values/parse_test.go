package values

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	sigsyaml "sigs.k8s.io/yaml"
)

func mustParse(t *testing.T, text string) Tree {
	t.Helper()
	tree, err := Parse("test", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return tree
}

func asUTF16(text string, order binary.AppendByteOrder) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		out = order.AppendUint16(out, unit)
	}
	return string(out)
}

func asUTF32(text string, order binary.AppendByteOrder) string {
	var out []byte
	for _, r := range text {
		out = order.AppendUint32(out, uint32(r))
	}
	return string(out)
}

func TestSavedFormsReadAsTheCleanFile(t *testing.T) {
	const clean = "image:\n  tag: é😀/\n  pull: true\nnote: |\n  one\n  two\n"
	want := Tree{"image": Tree{"tag": "é😀/", "pull": true}, "note": "one\ntwo\n"}
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	for name, text := range map[string]string{
		"clean":            clean,
		"byte-order mark":  byteOrderMark + clean,
		"CRLF":             crlf,
		"CR":               strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16LE":         asUTF16(byteOrderMark+crlf, binary.LittleEndian),
		"UTF-16BE":         asUTF16(byteOrderMark+clean, binary.BigEndian),
		"document markers": "# head\n---\n" + clean + "...\n---\n",
		"joined files":     byteOrderMark + "image: {tag: old}\n---\n" + byteOrderMark + clean,
		"merge key":        "image:\n  <<: &base {tag: old, pull: yes}\n  tag: é😀/\nnote: \"one\\ntwo\\n\"\n",
		"JSON":             "\t{\n\t\"image\": {\"tag\": \"\\u00e9\\ud83d\\ude00\\/\", \"pull\": true}, \"note\": \"one\\ntwo\\n\"}",
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(want, mustParse(t, text)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestOtherEncodingsAreRefused(t *testing.T) {
	const text = "a: é😀\n"
	marked := asUTF16(byteOrderMark+text, binary.LittleEndian)
	for data, cause := range map[string]string{
		asUTF16(text, binary.LittleEndian):               "UTF-16 text with no byte-order mark",
		asUTF16(text, binary.BigEndian):                  "UTF-16 text with no byte-order mark",
		asUTF32(text, binary.LittleEndian):               "UTF-32",
		asUTF32(byteOrderMark+text, binary.LittleEndian): "UTF-32",
		asUTF32(byteOrderMark+text, binary.BigEndian):    "UTF-32",
		marked[:len(marked)-1]:                           "cut short",
		marked[:len(marked)-4]:                           "cut short",
	} {
		if _, err := Parse("values", []byte(data)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: got %v, want %q", data, err, cause)
		}
	}
}

func TestNothingIsAnEmptyTree(t *testing.T) {
	for _, text := range []string{"", "\n", "# only a comment", "---\n", "null", "{}", "---\n---\n", byteOrderMark} {
		if tree := mustParse(t, text); tree == nil || len(tree) != 0 {
			t.Errorf("%q gave %#v", text, tree)
		}
	}
}

func TestChartsSeeWhatHelmGivesThem(t *testing.T) {
	const text = `
switches: [yes, No, on, OFF, y, "yes", ~, null]
numbers: [0, -1, 0755, 0x1F, 1_000, 1.0, 1.10, 1e3, 10000000, 1:30, .5]
date: 2024-01-02
80: http
on: key
1.5: float
repeated: 1
repeated: 2
binary: !!binary aGk=
base: &base {a: 1}
derived: {<<: *base, b: 2}
`
	var helm Tree
	if err := sigsyaml.Unmarshal([]byte(text), &helm); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(helm, ForHelm(mustParse(t, text))); diff != "" {
		t.Error(diff)
	}
}

func TestLargeIntegersStayExact(t *testing.T) {
	stored, err := ToJSON(mustParse(t, "a: 9007199254740993\nb: -9223372036854775808\nc: 18446744073709551615"))
	if err != nil {
		t.Fatal(err)
	}
	tree, err := FromJSON(stored)
	if err != nil {
		t.Fatal(err)
	}
	want := Tree{"a": int64(9007199254740993), "b": int64(-9223372036854775808), "c": uint64(18446744073709551615)}
	if diff := cmp.Diff(want, ForHelm(tree)); diff != "" {
		t.Error(diff)
	}
}

func TestErrorsGiveTheLineAndQuoteNothing(t *testing.T) {
	var bomb strings.Builder
	bomb.WriteString("a0: &a0 [hunter2]\n")
	for i := 1; i < 12; i++ {
		fmt.Fprintf(&bomb, "a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	for text, want := range map[string]string{
		"a: 1\nb: hunter2: x\n":         "line 2: invalid YAML: mapping values",
		"a: hunter2: x\n":               "line 1: invalid YAML",
		"a:\n  b: 1\n c: hunter2\nd: 1": "line 3: invalid YAML: did not find expected key",
		"a: [hunter2\n":                 "line 1: invalid YAML",
		"a:\n\tb: hunter2\n":            "line 2: invalid YAML: found character that cannot start any token; indent with spaces",
		"a: 1\nb: *hunter2\n":           "line 2: invalid YAML: an alias",
		"a: !!int hunter2\n":            "does not fit its !!tag",
		"a: 1\nb: {{ hunter2 }}\n":      "line 2: invalid YAML: a key is null, a list or a map",
		"a: 1\n~: hunter2\n":            "line 2: a key is null",
		"a: 1\nb: .inf\n":               "line 2: a number is infinite",
		"1: a\n\"1\": hunter2\n":        "one key twice",
		"a: 1\nb: hunter2\x01\n":        "line 2: invalid YAML: control characters",
		"a: 1\nb: hunter2\xe9\n":        "line 2: the text is neither UTF-8",
		"\xff\xfea\x00b":                "cut short",
		"hunter2":                       "line 1: expected keys with values (key: value), found plain text",
		"a: 1\n---\n- hunter2":          "line 3: expected keys with values (key: value), found a list",
		bomb.String():                   "aliases expand",

		"a: " + strings.Repeat("[", 300) + strings.Repeat("]", 300):                       "limit of 200 levels",
		strings.Repeat("[", 1<<20):                                                        "limit of 200 levels",
		"a: " + strings.Repeat("x", MaxSize):                                              "limit of 8 MiB",
		"a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 9) + "]": "limit of 8 MiB",
	} {
		_, err := Parse("login", []byte(text))
		if err == nil || !strings.HasPrefix(err.Error(), "login: ") || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.40q: got %.200v, want %q", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"a: [1, 2.5, {b: ~}]", "{\"a\": 1e19}", "a: &a {b: 1}\nc: {<<: *a}", "\xff\xfea\x00:\x00", "a: -0.0\n---\nb: !!binary /w=="} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		tree, err := Parse("fuzz", data)
		if err != nil {
			return
		}
		stored, err := ToJSON(tree)
		if err != nil {
			t.Fatal(err)
		}
		again, err := FromJSON(stored)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(tree, again); diff != "" {
			t.Errorf("storing changed the tree: %s", diff)
		}
	})
}
