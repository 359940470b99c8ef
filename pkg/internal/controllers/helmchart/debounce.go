package helmchart

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
)

// A HelmChart and its Config are written one after the other. Acting between
// the two writes would deploy values that nobody meant, so a run waits a moment after an edit.
const (
	pauseAfterEdit = 250 * time.Millisecond
	// A deletion is a command of its own, and so further from the edit that goes with it.
	pauseAfterDeletion = time.Second
)

// generations identify the specs of a HelmChart and its Config.
type generations struct {
	chart, config                     types.UID
	chartGeneration, configGeneration int64
}

func generationsOf(chart *helmv1.HelmChart, config *helmv1.HelmChartConfig) generations {
	g := generations{chart: chart.UID, chartGeneration: chart.Generation}
	if config != nil && config.DeletionTimestamp == nil {
		g.config, g.configGeneration = config.UID, config.Generation
	}
	return g
}

// debounce delays the run that follows an edit.
type debounce struct {
	seen generations
	// until is zero unless a pause is under way.
	until time.Time
}

// pause returns how much longer to wait before acting on current. Edits during a
// pause do not prolong it, so that a stream of them cannot hold a chart back for good.
func (d *debounce) pause(current generations, now time.Time) time.Duration {
	switch {
	case d.seen.config != "" && current.config == "":
		d.until = now.Add(pauseAfterDeletion)
	case current != d.seen && d.until.IsZero():
		d.until = now.Add(pauseAfterEdit)
	}
	d.seen = current
	if d.until.After(now) {
		return d.until.Sub(now)
	}
	d.until = time.Time{}
	return 0
}
