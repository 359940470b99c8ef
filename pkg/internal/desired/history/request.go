package history

import (
	"fmt"
	"slices"
	"strings"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
)

const requestFormat = "to=%d,from=%d"

// Request is the value of the annotation drover.io/rollback. From ties it to the latest entry,
// so that it can never undo a change that its author has not seen.
type Request struct{ To, From int64 }

func (r Request) String() string { return fmt.Sprintf(requestFormat, r.To, r.From) }

func ParseRequest(text string) (r Request, _ error) {
	_, err := fmt.Sscanf(text, requestFormat, &r.To, &r.From)
	if err != nil || r.String() != strings.TrimSpace(text) || r.To < 1 || r.To >= r.From {
		return Request{}, fault.Permanent("%.60q does not name an earlier entry and the latest one, as in %s",
			text, Request{To: 3, From: 5})
	}
	return r, nil
}

func (x *Index) Resolve(text string) (to, from *Entry, _ error) {
	r, err := ParseRequest(text)
	if err != nil {
		return nil, nil, err
	}
	to, from = x.Find(r.To), x.Find(r.From)
	switch {
	case from == nil:
		return nil, nil, fault.Permanent("the history has no entry %d", r.From)
	case to == nil:
		return nil, nil, fault.Permanent("the history has no entry %d", r.To)
	case to.Unavailable != "":
		return nil, nil, fault.Permanent("entry %d cannot be deployed again: %s", r.To, to.Unavailable)
	}
	return to, from, nil
}

// Current returns the entry that is deployed, or nil if there is no history.
func Current(s *fleet.HistoryStatus) *fleet.HistoryEntry {
	for i, e := range slices.Backward(s.History) {
		if s.Rollback == nil || s.Rollback.To == e.Number {
			return &s.History[i]
		}
	}
	return nil
}

// Describe names an entry in a sentence.
func Describe(e *fleet.HistoryEntry) string {
	switch {
	case e.Commit != "":
		return fmt.Sprintf("entry %d (commit %.12s)", e.Number, e.Commit)
	case e.Version != "":
		return fmt.Sprintf("entry %d (version %s)", e.Number, e.Version)
	}
	return fmt.Sprintf("entry %d", e.Number)
}
