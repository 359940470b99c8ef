package source

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v2"
	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chart/loader"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/isolate"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

const (
	maxArchiveEntries = 20_000
	maxSubchartDepth  = 16
)

var (
	archiveLimit  = sizeLimit{what: "a chart archive", bytes: 32 << 20}
	unpackedLimit = sizeLimit{what: "an unpacked chart with its subcharts", bytes: 100 << 20}
	parsedLimit   = sizeLimit{what: "a chart and its subcharts, with YAML aliases expanded", bytes: 32 << 20}
	// fileLimit is Helm's own.
	fileLimit = sizeLimit{what: "one file of a chart", bytes: 5 << 20}
)

// archive is a chart as fetched and as parsed. It is never changed once cached.
type archive struct {
	revision
	data     []byte
	chart    *chart.Chart
	unpacked int64
}

// size allows for the slack in Helm's buffers and for the parsed values.
func (a archive) size() int64 { return int64(len(a.data)) + 2*a.unpacked }

// LoadArchive reads a chart from the bytes of a .tgz, within the limits. What is wrong with the archive is a permanent error.
func LoadArchive(data []byte) (*chart.Chart, error) {
	found, err := unpack(data)
	if err != nil && !isolate.IsStopped(err) {
		err = fault.Permanent("%w", err)
	}
	return found.chart, err
}

func unpack(data []byte) (archive, error) {
	if int64(len(data)) > archiveLimit.bytes {
		return archive{}, archiveLimit.exceeded()
	}
	if !bytes.HasPrefix(data, []byte("\x1f\x8b")) {
		return archive{}, errors.New("not a chart archive: expected the gzipped tar that helm package makes")
	}
	// The limit of time bounds this, and its result is cached for other callers.
	loaded, err := loading.Call(context.Background(), &struct{}{}, data, nil)
	if isolate.IsStopped(err) {
		return archive{}, err
	} else if err != nil {
		// A source can publish a better archive, so it is for the caller to call this permanent.
		return archive{}, errors.New(err.Error())
	}
	return archive{data: data, chart: loaded.Chart.Restore(), unpacked: loaded.Size}, nil
}

type loadedChart struct {
	Chart Portable
	Size  int64
}

var loading = isolate.Define("loading the chart", func(_ *struct{}, data []byte, _ isolate.Get) (loadedChart, error) {
	var measured measure
	if err := measured.add(bytes.NewReader(data)); err != nil {
		return loadedChart{}, err
	}
	loaded, err := loader.LoadArchive(bytes.NewReader(data))
	if err == nil {
		err = checkLoaded(loaded)
	}
	if err != nil {
		return loadedChart{}, fmt.Errorf("not a valid chart: %w", err)
	}
	parsed, err := ParsedSize(loaded)
	return loadedChart{Chart: ToPortable(loaded), Size: measured.bytes + parsed/2}, err
})

// ParsedSize estimates the memory that the values and metadata of a chart and its subcharts take, and refuses
// more than the limit. Aliases let a small file stand for much, and the chart's caller has to hold it all.
func ParsedSize(c *chart.Chart) (int64, error) {
	// Helm has parsed these from JSON.
	metadata, _ := json.Marshal([]any{c.Metadata, c.Lock})
	size := int64(len(metadata)) + values.SizeOf(c.Values, parsedLimit.bytes)
	for _, subchart := range c.Dependencies() {
		more, err := ParsedSize(subchart)
		if err != nil {
			return 0, err
		}
		size += more
	}
	if size > parsedLimit.bytes {
		return 0, fmt.Errorf("the values and metadata of chart %.100s are %w", c.Name(), parsedLimit.exceeded())
	}
	return size, nil
}

// measure adds up an archive and those inside it, without keeping any. Helm's limits
// start afresh for each packed subchart, so nesting would multiply them.
type measure struct {
	bytes   int64
	entries int
	// refusal is the limit that was passed. It outranks the read error that it causes further out.
	refusal error
}

func (m *measure) add(packed io.Reader) error {
	err := m.walk(packed, 0)
	if err != nil && m.refusal == nil {
		return fmt.Errorf("the chart archive is damaged or cut short: %s", err.Error())
	}
	return m.refusal
}

func (m *measure) walk(packed io.Reader, depth int) error {
	unzipped, err := gzip.NewReader(packed)
	if err != nil {
		return err
	}
	files := tar.NewReader(&meter{reader: unzipped, measure: m})
	for m.refusal == nil {
		header, err := files.Next()
		if err == io.EOF {
			return nil
		}
		if err != nil {
			return err
		}
		m.entries++
		levels, packedSubchart := subchartLevels(header.Name)
		switch {
		case m.entries > maxArchiveEntries:
			m.refusal = fmt.Errorf("the chart has more than the limit of %d files", maxArchiveEntries)
		case header.Size > fileLimit.bytes:
			m.refusal = fmt.Errorf("%.200q is %w", header.Name, fileLimit.exceeded())
		case depth+levels > maxSubchartDepth:
			m.refusal = fmt.Errorf("subcharts are nested deeper than the limit of %d", maxSubchartDepth)
		case packedSubchart && !header.FileInfo().IsDir():
			if err := m.walk(files, depth+levels); err != nil {
				return err
			}
		}
	}
	return m.refusal
}

// subchartLevels counts the charts/NAME steps that a file's path starts with,
// and reports whether Helm will unpack the file as a subchart.
func subchartLevels(name string) (levels int, packed bool) {
	_, name, _ = strings.Cut(strings.ReplaceAll(name, `\`, "/"), "/")
	parts := strings.Split(path.Clean(name), "/")
	for ; len(parts) >= 2 && parts[0] == "charts" && strings.IndexAny(parts[1], "_.") != 0; parts = parts[2:] {
		levels++
		packed = len(parts) == 2 && path.Ext(parts[1]) == ".tgz"
	}
	return levels, packed
}

type meter struct {
	reader  io.Reader
	measure *measure
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.reader.Read(p)
	if m.measure.bytes += int64(n); m.measure.bytes > unpackedLimit.bytes {
		m.measure.refusal = unpackedLimit.exceeded()
		return n, m.measure.refusal
	}
	return n, err
}

// checkLoaded handles what Helm 3's loader silently ignores: a chart that is written for Helm 4, and default
// values that are ciphertext. It also sorts the subcharts, which Helm loads in map order.
func checkLoaded(c *chart.Chart) error {
	if c.Metadata.APIVersion == "v3" {
		return fmt.Errorf("chart %s has apiVersion: v3 in its Chart.yaml, a format that Drover does not support: "+
			"use a chart with apiVersion: v2", c.Name())
	}
	for _, file := range c.Raw {
		if file.Name != "values.yaml" {
			continue
		}
		name := c.ChartFullPath() + "/" + file.Name
		if err := values.RefuseSOPS(name, file.Data); err != nil {
			return err
		}
		if hasLaterDocument(file.Data) {
			merged, err := values.Parse(name, file.Data)
			if err != nil {
				return err
			}
			c.Values = values.ForHelm(merged)
		}
	}
	slices.SortFunc(c.Dependencies(), func(a, b *chart.Chart) int {
		return strings.Compare(a.Name()+" "+a.Metadata.Version, b.Name()+" "+b.Metadata.Version)
	})
	for _, subchart := range c.Dependencies() {
		if err := checkLoaded(subchart); err != nil {
			return err
		}
	}
	return nil
}

// hasLaterDocument reports whether anything follows the first document, which is all that Helm 3 reads.
func hasLaterDocument(data []byte) bool {
	if !bytes.Contains(data, []byte("\n---")) {
		return false
	}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for first := true; ; first = false {
		var document any
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return false
		} else if err != nil || !first && document != nil {
			return true
		}
	}
}
