package bundle

import (
	"fmt"
	"maps"
	"slices"

	"github.com/drover-io/drover/pkg/internal/desired/rollout"
	"github.com/drover-io/drover/pkg/internal/desired/status"
)

const maxUnmatchedPatches = 10

// unmatchedPatches returns a sentence for each patch that has no effect on some of the clusters.
func unmatchedPatches(targeted []*placement) (sentences []string) {
	clusters := map[string][]string{}
	for _, p := range targeted {
		if p.bd == nil || len(p.bd.Status.UnmatchedPatches) == 0 || !p.current() {
			continue
		}
		for _, sentence := range p.bd.Status.UnmatchedPatches {
			clusters[sentence] = append(clusters[sentence], p.id())
		}
	}
	for _, sentence := range slices.Sorted(maps.Keys(clusters)) {
		// An agent wrote it.
		sentences = append(sentences, fmt.Sprintf("%s on %s: correct its target, or remove it",
			status.Clip(sentence, 256), rollout.List(clusters[sentence], 3)))
	}
	return sentences[:min(len(sentences), maxUnmatchedPatches)]
}
