package rollout

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
)

// RemovalLimit bounds how many clusters one retargeting may take a release off. Its zero value is off.
type RemovalLimit struct {
	limit countOrPercent
	on    bool
}

// AnnotationAddedWhileHeld is on the deployments that were created while removals
// waited at the limit, until none waits. It is written with the deployment, so no restart loses it.
const AnnotationAddedWhileHeld = "drover.io/added-while-braking"

// AddedWhileHeld reads a deployment's annotations. While such a deployment is targeted it
// does not count as deployed, or a retargeting's additions would raise the percentage that holds it.
func AddedWhileHeld(annotations map[string]string) bool {
	return annotations[AnnotationAddedWhileHeld] != ""
}

// ParseRemovalLimit reads a count or a percentage. "" and "off" give a limit that is off.
// On an error the limit stops every removal: a typing mistake must not lift it.
func ParseRemovalLimit(s string) (RemovalLimit, error) {
	if s = strings.TrimSpace(s); s == "" || strings.EqualFold(s, "off") {
		return RemovalLimit{}, nil
	}
	limit, err := parseCountOrPercent(s)
	return RemovalLimit{limit: limit, on: true}, err
}

func (l RemovalLimit) On() bool { return l.on }

// Allowed is how many of the deployed clusters may go unconfirmed while the limit is on.
func (l RemovalLimit) Allowed(deployed int) int { return l.limit.of(deployed) }

// Holds reports whether the removals have to wait. deployed counts the clusters
// that had the release before; confirmed is the user's comma-separated tokens.
func (l RemovalLimit) Holds(removals []string, deployed int, confirmed string) bool {
	return l.on && len(removals) > l.Allowed(deployed) && !hasToken(confirmed, Token(removals))
}

// hasToken reports whether a comma-separated list that a user wrote has the token.
func hasToken(list, token string) bool {
	return slices.ContainsFunc(strings.Split(list, ","), func(s string) bool { return strings.TrimSpace(s) == token })
}

// Token stands for one set of removals, in any order. Callers name a removal by
// its deployment's UID, so that a token left on an object confirms nothing later.
func Token(removals []string) string {
	sum := sha256.Sum256([]byte(strings.Join(slices.Sorted(slices.Values(removals)), "\x00")))
	return "v1-" + hex.EncodeToString(sum[:8])
}
