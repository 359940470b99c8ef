package notification

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
)

const (
	keyPrefix = "drover.notifier."
	stateKey  = keyPrefix + "v1"
	// maxUnpacked bounds what a Secret that someone else has written can make the server read.
	maxUnpacked = 64 << 20
)

// State is what a Notifier must remember across a restart.
type State struct {
	// Since and SinceVersion are the time and the resource version at which the Notifier began.
	// What held before them is not reported.
	Since        time.Time `json:"since"`
	SinceVersion string    `json:"sinceVersion"`
	// Objects are by Subject.Key.
	// They are all, whatever the Notifier selects, so that a wider selector brings no flood.
	Objects map[string]record `json:"objects"`
	// Outbox holds the messages that are not delivered yet, oldest first.
	Outbox []Message `json:"outbox,omitempty"`
	// NotBefore is what the receiver has last asked for with Retry-After.
	NotBefore time.Time `json:"notBefore,omitzero"`
	// Dropped counts the messages that were given up.
	Dropped int `json:"dropped,omitempty"`
}

// record is what has been reported of one object.
type record struct {
	// UID is shortened.
	UID    string             `json:"uid"`
	Topics map[Topic]reported `json:"topics,omitempty"`
}

type reported struct {
	Keys []string `json:"keys,omitempty"`
	// Raised counts the reports of trouble that followed each other closely, of which the last was at Last.
	Raised int       `json:"raised,omitempty"`
	Last   time.Time `json:"last,omitzero"`
	// Commit is the one that the last report was about.
	Commit string `json:"commit,omitempty"`
}

// NewState returns the state of a Notifier that has seen nothing yet.
func NewState(since time.Time, version string) *State {
	return &State{Since: since, SinceVersion: version, Objects: map[string]record{}}
}

// Clone returns a State that can be changed while s is not. Records are replaced and never written to.
func (s *State) Clone() *State {
	clone := *s
	clone.Objects, clone.Outbox = maps.Clone(s.Objects), slices.Clone(s.Outbox)
	return &clone
}

// Encode returns the data of the Secret that holds the State.
func (s *State) Encode() map[string][]byte { return map[string][]byte{stateKey: naming.Pack(s)} }

// Decode is the reverse of Encode. It returns nil for data that is damaged, and an error for that of a newer Drover.
func Decode(what string, data map[string][]byte) (*State, error) {
	for key := range data {
		if err := fault.CheckVersionMark(what, strings.TrimPrefix(key, keyPrefix)+":", 1); err != nil {
			return nil, err
		}
	}
	state := &State{}
	if !naming.Unpack(data[stateKey], maxUnpacked, state) || state.Objects == nil {
		return nil, nil
	}
	return state, nil
}
