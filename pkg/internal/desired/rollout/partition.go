package rollout

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

const (
	defaultThreshold = 200
	// RemainderName is the last partition, of the clusters that no listed one matches.
	RemainderName = "Remaining clusters"
	// Unlisted is Member.Partition for a cluster that no listed partition matches.
	Unlisted = -1
)

// Partition is a set of clusters that is updated before the next one.
type Partition struct {
	Name string
	// Members are indexes into the members given to Decide.
	Members        []int
	MaxUnavailable int
	// Unavailable counts the members that are unavailable or outdated once the decision is carried out.
	Unavailable int
	Progress    Progress
	// ReadySince is what the partition's Gate has to be given for the next step.
	ReadySince time.Time
}

func partition(strategy *fleet.RolloutStrategy, members []Member) ([]Partition, error) {
	if len(strategy.Partitions) > 0 {
		return listed(strategy, members)
	}
	size, err := autoSize(strategy, len(members))
	if err != nil {
		return nil, err
	}
	var parts []Partition
	if size == 0 {
		parts = []Partition{{Name: "All", Members: span(0, len(members))}}
	}
	for from := 0; size > 0 && from < len(members); from += size {
		to := min(from+size, len(members))
		parts = append(parts, Partition{Name: fmt.Sprintf("Partition %d - %d", from, to), Members: span(from, to)})
	}
	for i := range parts {
		parts[i].MaxUnavailable, err = limit("maxUnavailable", strategy.MaxUnavailable, "100%", len(parts[i].Members))
		if err != nil {
			return nil, err
		}
	}
	return parts, nil
}

// autoSize is the size of an automatic partition, or zero if there is only one.
func autoSize(strategy *fleet.RolloutStrategy, total int) (int, error) {
	size := strategy.AutoPartitionSize
	if size != nil && size.Type == intstr.Int && size.IntVal <= 0 {
		return 0, nil
	}
	n, err := limit("autoPartitionSize", size, "25%", total)
	threshold := ptr.Deref(strategy.AutoPartitionThreshold, defaultThreshold)
	if err != nil || threshold <= 0 || total < threshold {
		return 0, err
	}
	return n, nil
}

func listed(strategy *fleet.RolloutStrategy, members []Member) ([]Partition, error) {
	last := len(strategy.Partitions)
	parts := make([]Partition, last+1)
	for i, m := range members {
		p := m.Partition
		if p < 0 || p > last {
			p = last
		}
		parts[p].Members = append(parts[p].Members, i)
	}
	parts[last].Name = RemainderName
	if len(parts[last].Members) == 0 {
		parts = parts[:last]
	}
	for i := range parts {
		field, value := "maxUnavailable", strategy.MaxUnavailable
		if i < last {
			own := strategy.Partitions[i]
			parts[i].Name = cmp.Or(own.Name, fmt.Sprintf("Partition %d", i))
			if own.MaxUnavailable != nil {
				field, value = fmt.Sprintf("partitions[%d].maxUnavailable", i), own.MaxUnavailable
			}
		}
		var err error
		if parts[i].MaxUnavailable, err = limit(field, value, "100%", len(parts[i].Members)); err != nil {
			return nil, err
		}
	}
	return parts, nil
}

func span(from, to int) []int {
	indexes := make([]int, 0, to-from)
	for i := from; i < to; i++ {
		indexes = append(indexes, i)
	}
	return indexes
}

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

// CheckMaxUnavailable says why a limit is no count or percentage, or would let no cluster be updated. Nil is no limit.
func CheckMaxUnavailable(value *intstr.IntOrString) error {
	if value == nil {
		return nil
	}
	s, err := parseCountOrPercent(value.String())
	if err == nil && s.value == 0 && !s.percent {
		return errors.New("0 would let no cluster be updated: set it to 1 or more")
	}
	return err
}
