package notification

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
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

const (
	// MaxOutbox messages fit into a Secret beside the records of ten thousand objects.
	MaxOutbox = 500
	// foldAfter is how many like messages about Clusters may wait before further ones join the last.
	foldAfter = 10
)

// Message is one notification. Its JSON is what a webhook gets.
type Message struct {
	// ID is the same each time that the message is sent.
	ID        string       `json:"id"`
	Event     drover.Event `json:"event"`
	Kind      string       `json:"kind"`
	Namespace string       `json:"namespace"`
	Name      string       `json:"name"`
	Message   string       `json:"message"`
	// Clusters names a few of the ClusterCount that it concerns.
	Clusters     []string  `json:"clusters"`
	ClusterCount int       `json:"clusterCount"`
	Time         time.Time `json:"time"`
	// Commit is set for what comes from Git. Repository is the path of a GitRepo's address, such as org/apps.
	Commit     string `json:"commit,omitempty"`
	Repository string `json:"repository,omitempty"`
}

func (m Message) sameObject(other Message) bool { return m.Kind == other.Kind && m.Name == other.Name }

func (s *State) enqueue(m Message) {
	unlike := func(other Message) bool { return other.Kind != "Cluster" || other.Event != m.Event }
	if n := len(s.Outbox); !unlike(m) && n >= foldAfter && !slices.ContainsFunc(s.Outbox[n-foldAfter:], unlike) {
		// When a network fails, a thousand Clusters change at once.
		s.Outbox[n-1] = fold(s.Outbox[n-1], m)
		return
	}
	if s.Outbox = append(s.Outbox, m); len(s.Outbox) > MaxOutbox {
		// The newest say how things are now.
		s.Outbox, s.Dropped = s.Outbox[1:], s.Dropped+1
	}
}

// fold returns a message for the Clusters of both. It has a new ID, since the first may have been sent already.
func fold(first, next Message) Message {
	first.ID, first.ClusterCount = next.ID, first.ClusterCount+1
	if len(first.Clusters) < fewClusters {
		first.Clusters = append(slices.Clip(first.Clusters), next.Name)
	}
	what := "is unreachable"
	if first.Event == drover.EventRecovered {
		what = "is reachable again"
	}
	first.Message = fmt.Sprintf("The API server or the agent %s%s of namespace %s",
		what, onClusters(first.ClusterCount, first.Clusters), first.Namespace)
	return first
}

// Delivered takes a message out of the outbox. Earlier ones about its object, which the receiver
// has rejected, are given up: they would now arrive out of order.
func (s *State) Delivered(id string) {
	at := slices.IndexFunc(s.Outbox, func(m Message) bool { return m.ID == id })
	if at < 0 {
		return
	}
	earlier := slices.DeleteFunc(slices.Clone(s.Outbox[:at]), s.Outbox[at].sameObject)
	s.Outbox, s.Dropped = append(earlier, s.Outbox[at+1:]...), s.Dropped+at-len(earlier)
}

func (s *State) Drop(id string) {
	before := len(s.Outbox)
	s.Outbox = slices.DeleteFunc(s.Outbox, func(m Message) bool { return m.ID == id })
	s.Dropped += before - len(s.Outbox)
}
