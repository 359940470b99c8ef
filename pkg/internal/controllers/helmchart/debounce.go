package helmchart

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
)

// A HelmChart and its Config are written one after the other. Acting between
// the two writes would deploy values that nobody meant, so edits get time to settle.
const (
	settleEdit = 250 * time.Millisecond
	// A deletion is a command of its own, and so further from the edit that goes with it.
	settleDeletion = time.Second
)

// edition identifies the specs of a HelmChart and its Config.
type edition struct {
	chart, config                     types.UID
	chartGeneration, configGeneration int64
}

func editionOf(chart *helmv1.HelmChart, config *helmv1.HelmChartConfig) edition {
	e := edition{chart: chart.UID, chartGeneration: chart.Generation}
	if config != nil && config.DeletionTimestamp == nil {
		e.config, e.configGeneration = config.UID, config.Generation
	}
	return e
}

type settling struct {
	seen edition
	// until is zero unless a pause is under way.
	until time.Time
}

// pause returns how much longer to wait before acting on current. Edits during a
// pause do not prolong it, so that a stream of them cannot hold a chart back for good.
func (s *settling) pause(current edition, now time.Time) time.Duration {
	switch {
	case s.seen.config != "" && current.config == "":
		s.until = now.Add(settleDeletion)
	case current != s.seen && s.until.IsZero():
		s.until = now.Add(settleEdit)
	}
	s.seen = current
	if s.until.After(now) {
		return s.until.Sub(now)
	}
	s.until = time.Time{}
	return 0
}
