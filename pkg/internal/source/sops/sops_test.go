package sops

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"filippo.io/age"
	"golang.org/x/text/encoding/unicode"

	"github.com/drover-io/drover/e2e/sandbox"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// These tests take the real sops for the definition of the format.

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var alice, bob, carol = newIdentity(), newIdentity(), newIdentity()

func newIdentity() *age.X25519Identity { return must(age.GenerateX25519Identity()) }

func keysOf(identities ...*age.X25519Identity) *Keys {
	data := map[string][]byte{}
	for i, identity := range identities {
		data[fmt.Sprint(i, ".agekey")] = []byte(identity.String())
	}
	return must(KeysFromSecret("keys", data))
}

// run runs sops on a file of that name. rule is the creation rule of its configuration.
func run(t *testing.T, action, name, content, rule string, flags ...string) (string, error) {
	t.Helper()
	dir := t.TempDir()
	for file, text := range map[string]string{name: content, ".sops.yaml": "creation_rules: [{" + rule + "}]"} {
		if err := os.WriteFile(filepath.Join(dir, file), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	program := must(sandbox.SOPS.Find(t.Context(), os.Stderr))
	cmd := exec.Command(program, append(append([]string{action}, flags...), name)...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stderr = dir, &stderr
	cmd.Env = []string{"HOME=" + dir, fmt.Sprintf("SOPS_AGE_KEY=%s\n%s\n%s", alice, bob, carol)}
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%w: %s", err, &stderr)
	}
	return string(out), err
}

var toAlice = "age: " + alice.Recipient().String()

func encrypt(t *testing.T, name, plain, rule string, flags ...string) string {
	t.Helper()
	encrypted, err := run(t, "encrypt", name, plain, rule, flags...)
	if err != nil {
		t.Fatal(err)
	}
	return encrypted
}

const (
	plainYAML = `# about the file
kind: Secret
z: last in the alphabet # inline
a:
  # about the text
  text: "hunter2: é😀 # no comment"
  lines: |
    one
    two
  number_text: "0123"
  on: "yes"
  empty: ""
  nothing: null
  count: 42
  negative: -7
  big: 9007199254740993
  ratio: 1.50
  whole: 2.0
  huge: 1e+30
  flag: true
  off_flag: false
  day: 2001-01-01
  moment: 2001-12-14T21:59:43.10-05:00
  "odd:key": {}
  none: []
data:
  list:
    # about the item
    - one
    - [nested, 2]
    - name: item
      secret_enc: value
  open_unencrypted: {visible: 1.25, when: 2020-02-02, yes: true}
base: &base {shared: merged}
user:
  <<: *base
`
	plainJSON = `{"z": "<é😀>", "data": {"n": 42, "f": 1.5, "big": 12345678901234567890, "b": true,
		"null": null, "e": "", "l": [1, ["x"], {"secret_enc": "v"}], "none": [], "m": {},
		"open_unencrypted": [1e3, false]}, "sops_like": "\n"}`
	plainDotenv = "# note\nZ=hunter2\ndata=a=b\\nc\nEMPTY=\nsecret_enc=\"quoted\"\nopen_unencrypted=a\\nb\n"
	plainINI    = "top=1\n; about\n[data]\n; key\nk = v\nsecret_enc = \"a b\"\nm = \"\"\"x\ny\"\"\"\ne =\n" +
		"[data]\nz=`a;b`\nopen_unencrypted = 1\n[empty]\n"
)

func TestPlainTextIsWhatSOPSPrints(t *testing.T) {
	files := map[string]string{
		"a.yaml": plainYAML, "several.yml": "data: 1\n---\n# only a comment\n---\nb: [2]\ndata: x\n",
		"a.json": plainJSON, "lone.json": `{"data": "text"}`, "a.env": plainDotenv, "a.ini": plainINI,
		"a.bin": "\x00\xff\xfebinary\r\n", "empty.txt": "",
	}
	rules := []string{
		"", "encrypted_regex: ^data$, mac_only_encrypted: true", "unencrypted_regex: ^z$",
		"encrypted_suffix: _enc", "unencrypted_suffix: _enc",
	}
	// The formats share the rules, and differ only in how their metadata names them.
	tries := map[string]int{"a.yaml": len(rules), "a.env": len(rules), "a.json": 3, "a.ini": 2}
	for name, plain := range files {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for _, rule := range rules[:max(tries[name], 1)] {
				agree(t, name, encrypt(t, name, plain, toAlice+", "+rule), keysOf(alice))
			}
		})
	}
}

func agree(t *testing.T, name, encrypted string, keys *Keys) File {
	t.Helper()
	want, wantErr := run(t, "decrypt", name, encrypted, "")
	got, err := keys.Decrypt(name, []byte(encrypted))
	if err != nil || wantErr != nil || string(got.Plain) != want || !values.IsSOPS([]byte(encrypted)) {
		t.Errorf("got %v and:\n%s\nsops gives %v and:\n%s", err, got.Plain, wantErr, want)
	}
	return got
}

func TestCommentRules(t *testing.T) {
	const plain = "a: 1\n# sops:enc\nb: {c: two}\nd:\n  - x\n  # sops:enc\n  - y\n"
	for rule, want := range map[string][][]string{
		"encrypted_comment_regex: 'sops:enc'":                           {{"b", "c"}, {"d"}},
		"encrypted_comment_regex: 'sops:enc', mac_only_encrypted: true": {{"b", "c"}, {"d"}},
		"unencrypted_comment_regex: 'sops:enc'":                         {{"a"}, {"d"}},
	} {
		got := agree(t, "a.yaml", encrypt(t, "a.yaml", plain, toAlice+", "+rule), keysOf(alice))
		if !reflect.DeepEqual(got.Paths, want) {
			t.Errorf("%s: the paths are %q, want %q", rule, got.Paths, want)
		}
	}
}

func TestAwkwardTextsKeepTheirValues(t *testing.T) {
	const plain = `{"l": [" a\nb", "\nb", "a\n\n", "a \nb", "~", "1e3", "0x1F", "no", "- a", "\u0085", "\ta"],
		"k": " a\nb"}`
	encrypted := encrypt(t, "a.json", plain, toAlice, "--output-type=yaml")
	got := must(keysOf(alice).Decrypt("a.yaml", []byte(encrypted)))
	if !reflect.DeepEqual(must(values.Parse("", got.Plain)), must(values.Parse("", []byte(plain)))) {
		t.Errorf("got:\n%s", got.Plain)
	}
}

func TestEncryptingAgainChangesNothing(t *testing.T) {
	const comments = "# head\n\na:\n  b: 1\n  # foot of b\n# between\nl:\n  - x # inline\n  # foot of x\n" +
		"m: # of the key\n  - k: v\n    # foot of k\n# the end\n"
	for name, plain := range map[string]string{"a.yaml": comments, "a.env": plainDotenv, "a.ini": plainINI} {
		first := must(keysOf(alice).Decrypt(name, []byte(encrypt(t, name, plain, toAlice))))
		// As Git checks it out on Windows, and under a name that says nothing.
		again := "\uFEFF" + strings.ReplaceAll(encrypt(t, name, plain, "age: "+bob.Recipient().String()), "\n", "\r\n")
		second := must(keysOf(bob).Decrypt("a.enc", []byte(again)))
		if !reflect.DeepEqual(first, second) || bytes.Contains(first.Plain, []byte("ENC[")) {
			t.Errorf("first:\n%s\nthen:\n%s", first.Plain, second.Plain)
		}
	}
}

func TestRecipientsAndKeyGroups(t *testing.T) {
	a, b, c := alice.Recipient(), bob.Recipient(), carol.Recipient()
	groups := fmt.Sprintf("key_groups: [{age: [%s]}, {age: [%s]}, {age: [%s]}]", a, b, c)
	files := map[string]string{"a.yaml": "a: b", "a.json": `{"a": 1}`, "a.env": "a=b", "a.ini": "[s]\na=b"}
	for name, plain := range files {
		refused := func(encrypted string, keys *Keys, want string) {
			if _, err := keys.Decrypt(name, []byte(encrypted)); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want %q", name, err, want)
			}
		}
		either := encrypt(t, name, plain, fmt.Sprintf("age: '%s,%s'", a, b))
		agree(t, name, either, keysOf(carol, bob))
		refused(either, keysOf(carol), `no key in Secret "keys" decrypts it: it is encrypted to `+a.String())
		refused(strings.ReplaceAll(either, "age", "kms"), keysOf(alice), "KMS and Vault are unsupported")

		two := encrypt(t, name, plain, groups+", shamir_threshold: 2")
		agree(t, name, two, keysOf(carol, alice))
		refused(two, keysOf(bob), "needs keys of 2 of its key groups")

		all := encrypt(t, name, plain, groups)
		agree(t, name, all, keysOf(alice, bob, carol))
		refused(all, keysOf(alice, bob), "needs keys of 3 of its key groups")
	}
}

func TestPostQuantumKey(t *testing.T) {
	identity := must(age.GenerateHybridIdentity())
	keys := must(KeysFromSecret("keys", map[string][]byte{".agekey": []byte(identity.String())}))
	got, err := keys.Decrypt("a.yaml", []byte(encrypt(t, "a.yaml", "a: b", "age: "+identity.Recipient().String())))
	if string(got.Plain) != "a: b\n" {
		t.Errorf("got %q, %v", got.Plain, err)
	}
}

func TestChangedFilesAreRefusedAsBySOPS(t *testing.T) {
	const plain = "open: visible\ndata:\n  a: hunter2\n  b: hunter3\n"
	encrypted := encrypt(t, "a.yaml", plain, toAlice+", encrypted_regex: ^data$")
	onlyEncrypted := encrypt(t, "a.yaml", plain, toAlice+", encrypted_regex: ^data$, mac_only_encrypted: true")
	dotenv, binary := encrypt(t, "a.env", "a=hunter2\nb=hunter3\n", toAlice), encrypt(t, "a", "hunter2", toAlice)
	change := func(text, pattern, replacement string) string {
		return regexp.MustCompile(pattern).ReplaceAllString(text, replacement)
	}
	agree(t, "a.yaml", change(onlyEncrypted, "visible", "edited"), keysOf(alice))
	for name, changed := range map[string]string{
		"open-value.yaml": change(encrypted, "visible", "edited"),
		"added.yaml":      "more: 1\n" + encrypted,
		"removed.yaml":    change(encrypted, " +b: .*\n", ""),
		"reordered.yaml":  change(encrypted, "( +a: .*\n)( +b: .*\n)", "$2$1"),
		"renamed.yaml":    change(encrypted, " a: ", " c: "),
		"plain.yaml":      change(onlyEncrypted, "\ndata:\n", "\ndata:\n    c: hunter4\n"),
		"type.yaml":       change(encrypted, "type:str", "type:int"),
		"date.yaml":       change(encrypted, `lastmodified: "2`, `lastmodified: "1`),
		"no-mac.yaml":     change(encrypted, " +mac: .*\n", ""),
		"mac-only.yaml":   change(encrypted, " +version:", "    mac_only_encrypted: true\n$0"),
		"appended.yaml":   encrypted + "---\nkind: ConfigMap\n",
		"joined.yaml":     encrypted + "---\n" + encrypt(t, "a.yaml", plain, toAlice),
		"removed.env":     change(dotenv, "(?m)^b=.*\n", ""),
		"flipped":         change(binary, `"data": "ENC\[AES256_GCM,data:`, "${0}AAAA"),
	} {
		if _, err := run(t, "decrypt", name, changed, ""); err == nil {
			t.Errorf("%s: sops accepts it", name)
		}
		got, err := keysOf(alice).Decrypt(name, []byte(changed))
		if got.Plain != nil || err == nil || !strings.Contains(err.Error(), "MAC") ||
			strings.Contains(err.Error(), "hunter") {
			t.Errorf("%s: got %q, %v", name, got.Plain, err)
		}
	}
}

func TestKeyFilesAsPeopleSaveThem(t *testing.T) {
	encrypted := []byte(encrypt(t, "a.yaml", "a: b", toAlice))
	generated := fmt.Sprintf("# created: today\n# public key: %s\n%s\n", alice.Recipient(), alice)
	for _, text := range []string{
		generated, alice.String(), "\uFEFF" + strings.ReplaceAll(generated, "\n", "\r\n"),
		must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(generated)),
		fmt.Sprintf("%s\n\nAGE-PLUGIN-YUBIKEY-1ABC\n  %s  # production\n", bob, alice),
	} {
		keys, err := KeysFromSecret("keys", map[string][]byte{"age.agekey": []byte(text), "other": []byte("no key")})
		if err == nil {
			_, err = keys.Decrypt("a.yaml", encrypted)
		}
		if err != nil || strings.Contains(fmt.Sprintf("%v %+v %#v", keys, *keys, keys), "AGE") {
			t.Errorf("%q: %v", text, err)
		}
	}
	cut := alice.String()[:60]
	for want, data := range map[string]map[string][]byte{
		"no key whose name ends in .agekey":       {"keys.txt": []byte(generated)},
		"key a.agekey: line 2 is no age identity": {"a.agekey": []byte("#\n" + cut)},
		"not a public key":                        {"a.agekey": []byte(alice.Recipient().String())},
		"no line that starts with":                {"a.agekey": nil},
	} {
		if _, err := KeysFromSecret("keys", data); err == nil || !strings.Contains(err.Error(), want) ||
			strings.Contains(err.Error(), cut[20:]) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	t.Setenv(KeyFileVariable, alice.String())
	if _, err := KeysFromEnvironment().Decrypt("a.yaml", encrypted); err == nil || strings.Contains(err.Error(), cut) {
		t.Errorf("a key in place of its file gives %v", err)
	}
}
