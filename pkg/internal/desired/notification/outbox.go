package notification

import (
	"fmt"
	"slices"
	"time"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
)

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

// sameObject reports whether two messages are about one object.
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

// Drop gives a message up.
func (s *State) Drop(id string) {
	before := len(s.Outbox)
	s.Outbox = slices.DeleteFunc(s.Outbox, func(m Message) bool { return m.ID == id })
	s.Dropped += before - len(s.Outbox)
}
