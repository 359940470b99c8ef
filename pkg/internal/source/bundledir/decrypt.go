package bundledir

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/redact"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/source/sops"
)

// decryption decrypts the SOPS files of one Bundle as they are read. Only the repository's own tree has one, so
// that a chart from elsewhere cannot have ciphertext of its choice decrypted.
type decryption struct {
	keys *sops.Keys
	// records and failures go by a file's content, which stays the same when the file gets its name in the Bundle.
	records  map[string]record
	failures map[string]decryptError
	// valuePaths lead to the Helm values that were encrypted, for any target.
	valuePaths [][]string
	secrets    redact.Values
}

// decryptError names a file that cannot be decrypted. It quotes no plain text.
type decryptError struct {
	file  string
	cause error
}

func (e decryptError) reason() string { return "it is encrypted with SOPS, and " + e.cause.Error() }

func (e decryptError) Error() string { return e.file + ": " + e.reason() }

func (e decryptError) Unwrap() error { return e.cause }

// newDecryption returns nil without keys. Encrypted files are then refused where they are used.
func newDecryption(keys *sops.Keys) *decryption {
	if keys == nil {
		return nil
	}
	return &decryption{keys: keys, records: map[string]record{}, failures: map[string]decryptError{}}
}

// decrypt returns a file that is not encrypted as it is, with no format.
func (d *decryption) decrypt(shown string, data []byte) (sops.File, error) {
	if d == nil || !values.IsSOPS(data) {
		return sops.File{Plain: data}, nil
	}
	file, err := d.keys.Decrypt(shown, data)
	if err != nil {
		return sops.File{}, decryptError{shown, err}
	}
	for _, value := range recordOf(file).secretsIn(file.Plain) {
		// Kustomize breaks long base64 into lines, which are found only as parts of the whole.
		d.secrets = append(d.secrets, value, base64.StdEncoding.EncodeToString([]byte(value)))
	}
	return file, nil
}

// file returns the content that a file has in the Bundle. One that cannot be decrypted stays as it is, since
// it may be another tool's, with another key. finish reports it if it is used.
func (d *decryption) file(name, shown string, data []byte) []byte {
	file, err := d.decrypt(shown, data)
	if failure, failed := errors.AsType[decryptError](err); failed {
		d.failures[string(data)] = failure
		return data
	}
	data = withoutSSHKeys(name, file.Plain)
	if file.Format != "" && len(data) > 0 {
		r := recordOf(file)
		r.Paths = sortedPaths(slices.Concat(r.Paths, d.records[string(data)].Paths))
		d.records[string(data)] = r
	}
	return data
}

// readValues returns the values of a file, and notes which of them were encrypted.
func (t tree) readValues(name string) (values.Tree, error) {
	file, err := t.readDecrypted(name)
	if err != nil {
		return nil, err
	}
	parsed, err := values.Parse(t.show(name), file.Plain)
	switch file.Format {
	case "":
	case sops.YAML, sops.JSON:
		t.decryption.valuePaths = append(t.decryption.valuePaths, recordOf(file).Paths...)
	default:
		for key := range parsed {
			t.decryption.valuePaths = append(t.decryption.valuePaths, []string{key})
		}
	}
	return parsed, err
}

// readOptionsFile returns a fleet.yaml. Only its values may be encrypted, since the rest is written into the Bundle.
func (t tree) readOptionsFile(name string) ([]byte, error) {
	file, err := t.readDecrypted(name)
	if err != nil {
		return nil, err
	}
	for _, keys := range file.Paths {
		inOptions := keys
		if keys[0] == "targets" || keys[0] == "targetCustomizations" {
			inOptions = keys[1:]
		}
		if len(inOptions) < 3 || inOptions[0] != "helm" || inOptions[1] != "values" {
			return nil, decryptError{t.show(name), fmt.Errorf("the Bundle would show the plain text of %.200s: "+
				"encrypt only helm.values, with --encrypted-regex '^values$', or a file in helm.valuesFiles",
				values.Path(keys))}
		}
		t.decryption.valuePaths = append(t.decryption.valuePaths, withoutMergeKeys(inOptions[2:]))
	}
	return file.Plain, nil
}

func (t tree) readDecrypted(name string) (sops.File, error) {
	data, err := t.readAsIs(name)
	if err != nil {
		return sops.File{}, err
	}
	file, err := t.decryption.decrypt(t.show(name), data)
	if err != nil {
		return sops.File{}, err
	}
	return file, checkUsable(t.show(name), file.Plain)
}

// finish fails for a file that a target uses and that is still encrypted, and adds the records of the others to f.
func (d *decryption) finish(f files, spec *fleet.BundleSpec, warn func(Warning)) error {
	if d == nil || len(d.records)+len(d.failures)+len(d.valuePaths) == 0 {
		return nil
	}
	used, raw := usedFiles(f, spec)
	for _, name := range f.names() {
		r, decrypted := d.records[string(f[name])]
		switch failure, failed := d.failures[string(f[name])]; {
		case !failed && !decrypted:
		case !used[name] && strings.HasPrefix(name, downloads+"/"):
			// Every cluster gets the whole of a chart from another directory, so it would get the others' secrets.
			delete(f, name)
		case decrypted:
			f[recordName(name)], _ = json.Marshal(r) // strings always marshal
		case raw[name] && isForAnotherTool(name, f[name]):
			warn(Warning{File: failure.file, Message: "it is skipped, since it is no manifest; " + failure.reason()})
		case used[name]:
			return failure
		}
	}
	if len(d.valuePaths) > 0 {
		f[valuesRecord], _ = json.Marshal(record{Paths: sortedPaths(d.valuePaths)})
	}
	return nil
}

// usedFiles returns the files that any target may read, and among them those of raw rendering.
func usedFiles(f files, spec *fleet.BundleSpec) (used, raw map[string]bool) {
	used, raw = map[string]bool{}, map[string]bool{}
	reader := anyTargetsValues(spec)
	for _, s := range stylesOf(f, spec) {
		if s.raw() {
			selectRaw(withoutHidden(f), s.overlayNames(), raw)
		}
		if s.kustomizeDir != "" {
			selectKustomization(f, s.kustomizeDir, used)
		}
		if s.chartDir != "" {
			inChart := map[string]bool{}
			selectChart(f.below(s.chartDir), ".", reader, inChart)
			for name := range inChart {
				used[path.Join(s.chartDir, name)] = true
			}
		}
	}
	maps.Copy(used, raw)
	return used, raw
}

// isForAnotherTool reports an encrypted file whose keys show that raw rendering would skip it once decrypted.
// SOPS wraps a file that it has encrypted as a whole in JSON, which shows nothing.
func isForAnotherTool(name string, data []byte) bool {
	_, isPatch := patchTarget(name)
	return !isPatch && !strings.HasPrefix(withoutOverlay(name), "templates/") &&
		!isObject(name, data) && !bytes.HasPrefix(textOf(data), []byte("{"))
}

// mask hides the plain text in what a parser, Helm or kustomize has said of the files.
func (d *decryption) mask(err error) error {
	if d == nil || errors.As(err, new(decryptError)) {
		return err
	}
	return d.secrets.Error(err)
}

func sortedPaths(paths [][]string) [][]string {
	return slices.CompactFunc(slices.SortedFunc(slices.Values(paths), slices.Compare), slices.Equal)
}
