package bundledir

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/redact"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// maxPointer is the size up to which Git LFS itself takes a file for a pointer.
const maxPointer = 1024

var lfsPointer = regexp.MustCompile(`^version https?://(?:git-lfs|hawser)\.github\.com/spec/v1\r?\n(?:ext-.*\n)*oid sha256:([0-9a-f]+)`)

func isPointer(data []byte) bool { return len(data) <= maxPointer && lfsPointer.Match(data) }

// checkUsable refuses a file that only stands for its content: a Git LFS pointer, or what SOPS has encrypted.
func checkUsable(name string, data []byte) error {
	if isPointer(data) {
		return fmt.Errorf("%s is a Git LFS pointer, and Drover does not fetch from Git LFS: commit the file itself", name)
	}
	return values.RefuseSOPS(name, data)
}

// readByHelm reports a file of a chart that Helm reads by itself. Templates reach the others through .Files.
func readByHelm(name string) bool {
	for strings.HasPrefix(name, "charts/") {
		entry, rest, unpacked := strings.Cut(strings.TrimPrefix(name, "charts/"), "/")
		if !unpacked {
			return path.Ext(entry) == ".tgz"
		}
		name = rest
	}
	return strings.HasPrefix(name, "templates/") || strings.HasPrefix(name, "crds/") && isManifest(name) ||
		slices.Contains([]string{chartFile, "values.yaml", "values.schema.json", "requirements.yaml"}, name)
}

var ciphertext = regexp.MustCompile(`ENC\[[A-Z0-9_]+,data:[^\]\s]+\]`)

// unusableFile is a file of a chart that does no harm unless a template reads it.
type unusableFile struct {
	refusal error
	// traces are texts that show in the chart's output if it holds the file, or a value of it.
	traces [][]byte
}

// checkChartFiles refuses an unusable file that Helm reads, and returns those that only a template can.
func checkChartFiles(f files, dir string) (others []unusableFile, err error) {
	for _, name := range f.names() {
		data := f[name]
		refusal := checkUsable(path.Join(dir, name), data)
		if refusal == nil {
			continue
		}
		if readByHelm(name) {
			return nil, refusal
		}
		traces := ciphertext.FindAll(data, -1)
		if pointer := lfsPointer.FindSubmatch(data); pointer != nil {
			traces = append(traces, append([]byte("sha256:"), pointer[1]...))
		}
		for _, text := range append(slices.Clone(traces), data) {
			// Whole groups of three bytes encode the same whatever follows them.
			traces = append(traces, base64.StdEncoding.AppendEncode(nil, text[:len(text)/3*3]))
		}
		others = append(others, unusableFile{refusal, traces})
	}
	return others, nil
}

// refusingOutputOf returns a post-renderer that refuses output with one of the files in it, and then runs next, if any.
func refusingOutputOf(unusable []unusableFile, next func([]byte) ([]byte, error)) func([]byte) ([]byte, error) {
	return func(rendered []byte) ([]byte, error) {
		for _, file := range unusable {
			if slices.ContainsFunc(file.traces, func(trace []byte) bool { return bytes.Contains(rendered, trace) }) {
				return nil, redact.Safe(fault.Permanent("%w", file.refusal))
			}
		}
		if next == nil {
			return rendered, nil
		}
		return next(rendered)
	}
}
