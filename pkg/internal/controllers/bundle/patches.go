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
func unmatchedPatches(targeted []*summary) (sentences []string) {
	clusters := map[string][]string{}
	for _, s := range targeted {
		for _, sentence := range s.unmatchedPatches {
			clusters[sentence] = append(clusters[sentence], s.member.Cluster)
		}
	}
	for _, sentence := range slices.Sorted(maps.Keys(clusters)) {
		// An agent wrote it.
		sentences = append(sentences, fmt.Sprintf("%s on %s: correct its target, or remove it",
			status.Clip(sentence, 256), rollout.List(clusters[sentence], 3)))
	}
	return sentences[:min(len(sentences), maxUnmatchedPatches)]
}
