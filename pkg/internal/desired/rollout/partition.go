package rollout

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/intstr"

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
	threshold := defaultThreshold
	if strategy.AutoPartitionThreshold != nil {
		threshold = *strategy.AutoPartitionThreshold
	}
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
			if parts[i].Name = own.Name; own.Name == "" {
				parts[i].Name = fmt.Sprintf("Partition %d", i)
			}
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
