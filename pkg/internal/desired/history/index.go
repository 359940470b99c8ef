// Package history decides what the history of a HelmOp, GitRepo or Bundle holds, and what a rollback deploys.
//
// A history is one Secret with the index of its entries, and one with each version of a Bundle that they name.
package history

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
)

const (
	// Length is how many entries are kept.
	Length = 10

	// Each Secret has its document under one key, which ends in the number of its format.
	keyPrefix = "drover.history.v"
	format    = 1
	// maxDocument bounds what one Secret unpacks to.
	maxDocument = 64 << 20
)

// Index lists the entries of one object, oldest first.
type Index struct {
	// Key is the key of the digests in the entries. Those of snapshots are in the names of Secrets.
	Key     string  `json:"key"`
	Entries []Entry `json:"entries"`
	// Fields are those of the latest entry's spec that no snapshot holds, as JSON.
	Fields json.RawMessage `json:"fields,omitempty"`
}

// Entry is one change, with what a rollback needs of it.
type Entry struct {
	fleet.HistoryEntry
	// Source is a digest of the spec, with the commit or the chart versions that it led to. Another ends a rollback.
	Source string `json:"source"`
	// Snapshots holds the digest of each Bundle's snapshot, by the Bundle's name.
	Snapshots map[string]string `json:"snapshots,omitempty"`
	// Incomplete says that some Bundles could not be built or written, and stayed as they were.
	Incomplete bool `json:"incomplete,omitempty"`
}

// Latest returns nil if there is no entry.
func (x *Index) Latest() *Entry {
	if len(x.Entries) == 0 {
		return nil
	}
	return &x.Entries[len(x.Entries)-1]
}

// Find returns nil if no entry has the number.
func (x *Index) Find(number int64) *Entry {
	if i := slices.IndexFunc(x.Entries, func(e Entry) bool { return e.Number == number }); i >= 0 {
		return &x.Entries[i]
	}
	return nil
}

// WithOutcomes returns a copy with the outcomes that a status reports. They change without a change of the
// object, and are stored in the index along with the next entry, which saves a write for each.
func (x *Index) WithOutcomes(reported []fleet.HistoryEntry) *Index {
	next := *x
	next.Entries = slices.Clone(x.Entries)
	for _, r := range reported {
		// An entry that was superseded is final, and a status that says otherwise is older than the index.
		e := next.Find(r.Number)
		if e != nil && e.Time.Equal(&r.Time) && (e == next.Latest() || r.Outcome != fleet.OutcomeProgressing) {
			e.Outcome = r.Outcome
		}
	}
	return &next
}

// With returns a copy that ends in entry. That gets the next number, unless it goes on with the latest one.
func (x *Index) With(entry Entry, fields json.RawMessage) *Index {
	if last := x.Latest(); last != nil && last.Incomplete && last.Source == entry.Source {
		changes := slices.Concat(last.Changes, entry.Changes)
		entry.Number, entry.Time, entry.Changes = last.Number, last.Time, changes[:min(len(changes), maxChanges)]
		entry.MoreChanges += last.MoreChanges + len(changes) - len(entry.Changes)
		return &Index{Key: x.Key, Fields: fields, Entries: append(slices.Clone(x.Entries[:len(x.Entries)-1]), entry)}
	}
	next := Index{Key: x.Key, Fields: fields, Entries: slices.Clone(x.Entries[max(0, len(x.Entries)+1-Length):])}
	entry.Number = 1
	if last := next.Latest(); last != nil {
		if entry.Number = last.Number + 1; last.Outcome == fleet.OutcomeProgressing {
			last.Outcome = fleet.OutcomeSuperseded
		}
	}
	next.Entries = append(next.Entries, entry)
	return &next
}

func (x *Index) Data() map[string][]byte { return encode(x) }

// ReadIndex is the reverse of Data.
func ReadIndex(secret *corev1.Secret) (*Index, error) {
	x := &Index{}
	return x, decode(secret, x)
}

func encode[T Index | Snapshot](document *T) map[string][]byte {
	return map[string][]byte{keyPrefix + strconv.Itoa(format): naming.Pack(document)}
}

func decode[T Index | Snapshot](secret *corev1.Secret, document *T) error {
	what := "Secret " + secret.Namespace + "/" + secret.Name
	for key := range secret.Data {
		if found, err := strconv.Atoi(strings.TrimPrefix(key, keyPrefix)); err == nil && found > format {
			return fault.CheckFormat(what, found, format)
		}
	}
	intact := naming.Unpack(secret.Data[keyPrefix+strconv.Itoa(format)], maxDocument, document)
	if !intact || secret.Type != fleet.SecretTypeHistory {
		return fault.Permanent("%s is damaged, or is no part of a history: restore it, or delete it", what)
	}
	return nil
}
