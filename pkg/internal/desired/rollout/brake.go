package rollout

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
)

// Brake bounds how many clusters one retargeting may take a release off.
// The zero Brake is off.
type Brake struct {
	limit countOrPercent
	on    bool
}

// AnnotationAddedWhileBraking is on the deployments that were created while removals
// waited at the brake, until none waits. It is written with the deployment, so no restart loses it.
const AnnotationAddedWhileBraking = "drover.io/added-while-braking"

// AddedWhileBraking reads a deployment's annotations. While such a deployment is targeted it
// does not count as deployed, or a retargeting's additions would raise the percentage that holds it.
func AddedWhileBraking(annotations map[string]string) bool {
	return annotations[AnnotationAddedWhileBraking] != ""
}

// ParseBrake reads a count or a percentage. "" and "off" give a Brake that is off.
// On an error the Brake stops every removal: a typing mistake must not release it.
func ParseBrake(s string) (Brake, error) {
	if s = strings.TrimSpace(s); s == "" || strings.EqualFold(s, "off") {
		return Brake{}, nil
	}
	limit, err := parseCountOrPercent(s)
	return Brake{limit: limit, on: true}, err
}

// On reports whether the brake can hold anything.
func (b Brake) On() bool { return b.on }

// Allowed is how many of the deployed clusters may go unconfirmed.
func (b Brake) Allowed(deployed int) int {
	if !b.on {
		return deployed
	}
	return b.limit.of(deployed)
}

// Holds reports whether the removals have to wait. deployed counts the clusters
// that had the release before; confirmed is the user's comma-separated tokens.
func (b Brake) Holds(removals []string, deployed int, confirmed string) bool {
	if !b.on || len(removals) <= b.Allowed(deployed) {
		return false
	}
	token := Token(removals)
	for given := range strings.SplitSeq(confirmed, ",") {
		if strings.TrimSpace(given) == token {
			return false
		}
	}
	return true
}

// Token stands for one set of removals, in any order. Callers name a removal by
// its deployment's UID, so that a token left on an object confirms nothing later.
func Token(removals []string) string {
	sum := sha256.Sum256([]byte(strings.Join(slices.Sorted(slices.Values(removals)), "\x00")))
	return "v1-" + hex.EncodeToString(sum[:8])
}
