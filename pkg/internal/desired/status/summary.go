package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

const (
	maxEntries      = 10
	maxEntryMessage = 1500
	maxEntryObjects = 4
	maxObjectText   = 300
	// Long errors that begin with this many equal words are taken to be similar.
	comparedWords = 60
)

func clusterOf(d *Deployment) string { return d.Cluster }

// summarize counts deployments, and lists those that are not ready under the given name.
func summarize(deployments []Deployment, name func(*Deployment) string) fleet.BundleSummary {
	summary := fleet.BundleSummary{DesiredReady: len(deployments)}
	var entries []fleet.NonReadyResource
	for i := range deployments {
		d := &deployments[i]
		*counter(&summary, d.State)++
		if d.State != fleet.Ready {
			entries = append(entries, fleet.NonReadyResource{
				Name: name(d), State: d.State, Message: d.Message, BlockedBy: d.BlockedBy,
				ModifiedStatus: d.Modified, NonReadyStatus: d.NonReady,
			})
		}
	}
	summary.NonReadyResources = chooseEntries(entries)
	return summary
}

func counter(summary *fleet.BundleSummary, state fleet.BundleState) *int {
	switch state {
	case fleet.Ready:
		return &summary.Ready
	case fleet.NotReady:
		return &summary.NotReady
	case fleet.OutOfSync:
		return &summary.OutOfSync
	case fleet.Modified:
		return &summary.Modified
	case fleet.WaitApplied:
		return &summary.WaitApplied
	case fleet.ErrApplied:
		return &summary.ErrApplied
	}
	return &summary.Pending
}

// addCounts adds the counters of other, but not its entries.
func addCounts(summary *fleet.BundleSummary, other fleet.BundleSummary) {
	summary.DesiredReady += other.DesiredReady
	for _, state := range States {
		*counter(summary, state) += *counter(&other, state)
	}
}

// Worst is the worst state in a summary, or "" if all is ready.
func Worst(summary fleet.BundleSummary) string {
	for _, state := range slices.Backward(States[1:]) {
		if *counter(&summary, state) > 0 {
			return string(state)
		}
	}
	return ""
}

// Ratio is a summary as ready/desired.
func Ratio(summary fleet.BundleSummary) string {
	return fmt.Sprintf("%d/%d", summary.Ready, summary.DesiredReady)
}

// chooseEntries picks the entries that tell most: one for each state, then one for
// each kind of error, then the rest. The worst comes first, because Rancher
// reads entry 0 for the error.
func chooseEntries(entries []fleet.NonReadyResource) []fleet.NonReadyResource {
	slices.SortStableFunc(entries, func(a, b fleet.NonReadyResource) int {
		return cmp.Or(rank(b.State)-rank(a.State), emptyLast(a)-emptyLast(b), strings.Compare(a.Name, b.Name))
	})
	if len(entries) > maxEntries {
		entries = sample(entries)
	}
	for i := range entries {
		entries[i] = trim(entries[i])
	}
	return entries
}

func emptyLast(e fleet.NonReadyResource) int {
	if e.Message == "" {
		return 1
	}
	return 0
}

func sample(entries []fleet.NonReadyResource) (kept []fleet.NonReadyResource) {
	groups := groupSimilar(entries, nil)
	chosen := map[int]bool{}
	take := func(i int) {
		if len(chosen) < maxEntries {
			chosen[i] = true
		}
	}
	for i := range entries {
		if i == 0 || entries[i].State != entries[i-1].State {
			take(i)
		}
	}
	for _, group := range groups {
		take(group[0])
	}
	for i := range entries {
		take(i)
	}
	for _, group := range groups {
		for _, i := range group[1:] {
			if !chosen[i] {
				entries[group[0]].Unlisted += 1 + entries[i].Unlisted
			}
		}
	}
	for i, e := range entries {
		if chosen[i] {
			kept = append(kept, e)
		}
	}
	return kept
}

// groupSimilar groups the indexes of entries that have one state and similar messages, in order of appearance.
// If bundles is not nil, it has each entry's Bundle, and those of different Bundles stay apart.
func groupSimilar(entries []fleet.NonReadyResource, bundles []string) (groups [][]int) {
	type groupKey struct {
		state           fleet.BundleState
		bundle, message string
	}
	index, keys := map[groupKey]int{}, map[groupKey]groupKey{}
	for i, e := range entries {
		exact := groupKey{state: e.State, message: e.Message}
		if bundles != nil {
			exact.bundle = bundles[i]
		}
		// Equal messages belong together, even if one of their words happens to be a cluster's name.
		key, seen := keys[exact]
		if !seen {
			key = groupKey{exact.state, exact.bundle, normalizedMessage(e.Message, e.Name)}
			keys[exact] = key
		}
		if _, ok := index[key]; !ok {
			index[key] = len(groups)
			groups = append(groups, nil)
		}
		groups[index[key]] = append(groups[index[key]], i)
	}
	return groups
}

// normalizedMessage is a message without what differs between clusters that fail in
// one way: the cluster's name, and the numbers in addresses, ports and times.
func normalizedMessage(message, name string) string {
	own := name[strings.LastIndexByte(name, '/')+1:]
	isSeparator := func(r rune) bool { return strings.ContainsRune(" \"'/:,.()[]", r) }
	words := strings.FieldsFunc(message[:min(len(message), maxEntryMessage)], isSeparator)
	words = slices.DeleteFunc(words, func(word string) bool {
		return word == own || (len(own) > 3 && strings.Contains(word, own)) || (word[0] >= '0' && word[0] <= '9')
	})
	return strings.Join(words[:min(len(words), comparedWords)], " ")
}

func trim(e fleet.NonReadyResource) fleet.NonReadyResource {
	e.Message = Clip(e.Message, maxEntryMessage)
	e.ModifiedStatus = slices.Clone(e.ModifiedStatus[:min(len(e.ModifiedStatus), maxEntryObjects)])
	for i, m := range e.ModifiedStatus {
		e.ModifiedStatus[i].Patch = Clip(m.Patch, maxObjectText)
	}
	e.NonReadyStatus = slices.Clone(e.NonReadyStatus[:min(len(e.NonReadyStatus), maxEntryObjects)])
	for i, n := range e.NonReadyStatus {
		if text := strings.Join(n.Summary.Message, ", "); len(text) > maxObjectText {
			e.NonReadyStatus[i].Summary.Message = []string{Clip(text, maxObjectText)}
		}
	}
	return e
}

// AddCauses gives deployments the causes that only their Bundle's summary has, such as why a source
// was not staged. A summary names few clusters, so the others follow those whose deployers say the same.
func AddCauses(deployments []Deployment, summary fleet.BundleSummary) {
	entries := map[string]fleet.NonReadyResource{}
	for _, entry := range summary.NonReadyResources {
		entries[entry.Name] = entry
	}
	// causes goes by a deployer's message, and is empty where the entries differ or add nothing.
	causes := map[string]string{}
	for i := range deployments {
		d := &deployments[i]
		entry, named := entries[d.Cluster]
		if !named {
			continue
		}
		reported, cause := d.Message, ""
		otherError := entry.State == fleet.ErrApplied && entry.Message != Clip(reported, maxEntryMessage)
		if entry.Message != "" && (reported == "" || otherError) {
			cause = entry.Message
			d.State, d.Message, d.Failed = entry.State, cause, entry.State == fleet.ErrApplied
		}
		if earlier, seen := causes[reported]; seen && earlier != cause {
			cause = ""
		}
		causes[reported] = cause
	}
	for i := range deployments {
		d := &deployments[i]
		if _, named := entries[d.Cluster]; !named && d.Message != "" && causes[d.Message] != "" {
			d.State, d.Message, d.Failed = fleet.ErrApplied, causes[d.Message], true
		}
	}
}

// CauseKey is equal for messages that differ only in numbers, and in the names of what they are about.
func CauseKey(message string, names ...string) string {
	for _, name := range names {
		message = normalizedMessage(message, name)
	}
	return message
}
