package rollout

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"
)

// countOrPercent is a count, or a percentage of a total that is known later.
type countOrPercent struct {
	value   float64
	percent bool
}

func parseCountOrPercent(s string) (countOrPercent, error) {
	number, percent := strings.CutSuffix(strings.TrimSpace(s), "%")
	value, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	whole := value == math.Trunc(value)
	if err != nil || !(value >= 0 && value <= math.MaxInt32) || (!percent && !whole) {
		return countOrPercent{}, fmt.Errorf("%.40q is neither a count, such as 2, nor a percentage, such as 25%%", s)
	}
	return countOrPercent{value: value, percent: percent}, nil
}

// of rounds down.
func (s countOrPercent) of(total int) int {
	if s.percent {
		return int(float64(total) * s.value / 100)
	}
	return int(s.value)
}

// limit evaluates a rolloutStrategy field, in which a percentage is never less than one.
func limit(field string, value *intstr.IntOrString, fallback string, total int) (int, error) {
	text := fallback
	if value != nil {
		text = value.String()
	}
	s, err := parseCountOrPercent(text)
	if err != nil {
		return 0, fmt.Errorf("rolloutStrategy.%s: %w", field, err)
	}
	if s.percent {
		return max(1, s.of(total)), nil
	}
	return s.of(total), nil
}
