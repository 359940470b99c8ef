package source

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v2"
	"helm.sh/helm/v3/pkg/chart"

	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// readAsHelm4 mends what Helm 3's loader passes over in silence, in a chart that is written for Helm 4.
func readAsHelm4(c *chart.Chart) error {
	if c.Metadata.APIVersion == "v3" {
		return fmt.Errorf("chart %s has apiVersion: v3 in its Chart.yaml, a format that Drover does not support: "+
			"use a chart with apiVersion: v2", c.Name())
	}
	for _, file := range c.Raw {
		if file.Name == "values.yaml" && hasLaterDocument(file.Data) {
			merged, err := values.Parse(c.ChartFullPath()+"/"+file.Name, file.Data)
			if err != nil {
				return err
			}
			c.Values = values.ForHelm(merged)
		}
	}
	for _, subchart := range c.Dependencies() {
		if err := readAsHelm4(subchart); err != nil {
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
