package notification

import (
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/resourceversion"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/window"
)

const (
	// minDuration is how long a state must last, on the same number of clusters, to be reported.
	minDuration = 2 * time.Second
	// gatherLimit is how long a report waits for further clusters to join it.
	gatherLimit = 15 * time.Second
	// forgetAfter is how long after the last report of trouble an object no longer counts as flapping.
	forgetAfter = 30 * time.Minute
)

// damping says how long the next state must last after the second, third and further reports of trouble.
// Trouble that follows a recovery is never held back, so an object that flaps stays reported as failing.
var damping = fault.Backoff{First: 10 * time.Second, Max: 10 * time.Minute, Factor: 3}

// Inputs are what a Notifier sees at one moment.
type Inputs struct {
	Filter   Filter
	Subjects []*Subject
	// Unlisted are the kinds that cannot be listed now, whose objects are not taken to be gone.
	Unlisted []string
	Now      time.Time
	// NewID returns an ID that no other message has.
	NewID func() string
}

// Pending holds, for each change that is not reported yet, since when it has lasted. A restart only starts that anew.
type Pending map[pendingKey]candidate

type pendingKey struct {
	subject string
	topic   Topic
}

type candidate struct {
	keys        []string
	count       int
	since, grew time.Time
}

// step is one call of Advance.
type step struct {
	Inputs
	*State
	before, pending Pending
	recheck         time.Time
}

// Advance notes in s what has changed, and adds the messages for that to its outbox.
// It returns the changes that have yet to last, and when to look again if there are any.
func (s *State) Advance(in Inputs, before Pending) (_ Pending, recheck time.Time) {
	st := step{Inputs: in, State: s, before: before, pending: Pending{}}
	present := map[string]bool{}
	for _, subject := range in.Subjects {
		key, uid := subject.Key(), short(string(subject.GetUID()))
		r, known := s.Objects[key]
		if present[key] = true; !known || r.UID != uid {
			if r = (record{UID: uid}); !s.isNew(subject) {
				r = baseline(uid, subject)
			}
		}
		for _, topic := range topics {
			if f, decided := subject.facts[topic]; decided {
				r = st.advance(subject, r, topic, f)
			}
		}
		s.Objects[key] = r
	}
	maps.DeleteFunc(s.Objects, func(key string, _ record) bool {
		kind, _, _ := strings.Cut(key, "/")
		return !present[key] && !slices.Contains(in.Unlisted, kind)
	})
	return st.pending, st.recheck
}

// isNew reports whether an object came to its state after the Notifier began, though the Notifier has only now seen it.
// Times are whole seconds, so within one second the resource versions decide.
func (s *State) isNew(subject *Subject) bool {
	order, err := resourceversion.CompareResourceVersion(subject.GetResourceVersion(), s.SinceVersion)
	return subject.changed.After(s.Since) || subject.changed.Equal(s.Since) && err == nil && order > 0
}

func baseline(uid string, subject *Subject) record {
	r := record{UID: uid}
	for topic, f := range subject.facts {
		if len(f.keys) > 0 {
			r = r.with(topic, reported{Keys: f.keys})
		}
	}
	return r
}

func (r record) with(topic Topic, value reported) record {
	topics := map[Topic]reported{}
	maps.Copy(topics, r.Topics)
	if topics[topic] = value; len(value.Keys) == 0 && value.Raised == 0 {
		delete(topics, topic)
	}
	return record{UID: r.UID, Topics: topics}
}

// advance returns the record with one fact reported, if that is new and has lasted.
func (st *step) advance(subject *Subject, r record, topic Topic, f fact) record {
	was := r.Topics[topic]
	unreported := func(key string) bool { return !slices.Contains(was.Keys, key) }
	raises, clears := slices.ContainsFunc(f.keys, unreported), len(f.keys) == 0 && len(was.Keys) > 0
	// While it is reported as failing, its recovery will speak for the deployment too.
	if !raises && !clears || topic == deployed && len(r.Topics[health].Keys) > 0 {
		return r
	}
	// Each commit needs its own status, whatever became of the one before it.
	if st.Now.Sub(was.Last) > forgetAfter || st.Filter.spec.Type.SetsCommitStatus() && f.commit != was.Commit {
		was.Raised = 0
	}
	if !st.hasLasted(pendingKey{subject.Key(), topic}, f, mustLast(topic, was, f)) {
		return r
	}

	next := was
	next.Keys = f.keys
	if raises && isDamped(topic) && unreported(f.keys[0]) {
		next.Raised, next.Last, next.Commit = was.Raised+1, st.Now.UTC().Truncate(time.Second), f.commit
		if next.Raised > 1 && len(was.Keys) == 0 {
			f.text += " (it keeps changing, so the next change is reported only once it lasts)"
		}
	}
	isDeployed := slices.Contains(r.Topics[deployed].Keys, subject.change)
	st.send(subject, st.asWanted(subject, topic, f, raises && unreported(f.keys[0]), isDeployed))
	switch {
	case topic == health && clears:
		r = r.with(deployed, reported{Keys: subject.facts[deployed].keys})
	case topic == health && !isDeployed:
		// A return to what was deployed before this failed is reported.
		r = r.with(deployed, reported{})
	}
	return r.with(topic, next)
}

func isDamped(topic Topic) bool { return topic == health || topic == reachability || topic == drift }

func mustLast(topic Topic, was reported, f fact) time.Duration {
	switch {
	case topic == deployed || topic == manualRollback:
		return 0
	case len(was.Keys) > 0 && was.Raised > 1 && f.event != drover.EventRolledBack:
		return damping.Delay(was.Raised - 2)
	}
	return minDuration
}

func (st *step) hasLasted(key pendingKey, f fact, needed time.Duration) bool {
	c, known := st.before[key]
	if !known || !slices.Equal(c.keys, f.keys) {
		c = candidate{keys: f.keys, since: st.Now, grew: st.Now, count: f.count}
	}
	if c.count != f.count {
		c.count, c.grew = f.count, st.Now
	}
	gathered := c.since.Add(gatherLimit)
	if quiet := c.grew.Add(min(minDuration, needed)); !f.growing && quiet.Before(gathered) {
		gathered = quiet
	}
	due := slices.MaxFunc([]time.Time{c.since.Add(needed), gathered}, time.Time.Compare)
	if !st.Now.Before(due) {
		return true
	}
	st.pending[key], st.recheck = c, window.Earlier(st.recheck, due)
	return false
}

// asWanted returns the fact under an event that the Notifier asks for, where one change of state is two events.
// Its event is empty if nothing is to be sent.
func (st *step) asWanted(subject *Subject, topic Topic, f fact, newFailure, isDeployed bool) fact {
	wants, forCommit := st.Filter.Wants, st.Filter.spec.Type.SetsCommitStatus()
	switch {
	case topic == reachability && !wants(drover.EventClusterUnreachable):
		f.event = ""
	case forCommit && (f.commit == "" || topic == drift || isDeployed && (topic == approval || topic == removal)):
		// Nothing would set the commit's status right again.
		f.event = ""
	case wants(f.event):
	case topic == health && f.event == drover.EventRolledBack && newFailure:
		f.event = drover.EventFailed
	case topic == health && f.event == drover.EventRecovered && (!isDeployed || forCommit):
		f = subject.facts[deployed]
	}
	if !wants(f.event) || !st.Filter.Selects(subject.Kind, subject) {
		f.event = ""
	}
	return f
}

func (st *step) send(subject *Subject, f fact) {
	if f.event == "" {
		return
	}
	st.enqueue(Message{
		ID: st.NewID(), Event: f.event, Kind: subject.Kind, Namespace: subject.GetNamespace(), Name: subject.GetName(),
		Message:  subject.Kind + " " + subject.GetNamespace() + "/" + subject.GetName() + " " + f.text,
		Clusters: append([]string{}, f.clusters[:min(len(f.clusters), fewClusters)]...), ClusterCount: f.count,
		Time: st.Now.UTC().Truncate(time.Second), Commit: f.commit, Repository: RepositoryPath(subject.repository),
	})
}

// RepositoryPath returns what names a Git repository on its host, and nothing of a login in its address.
func RepositoryPath(address string) string {
	address = strings.TrimSpace(address)
	// An address without a scheme is in the form user@host:path.
	_, path, _ := strings.Cut(address[strings.LastIndex(address, "@")+1:], ":")
	if strings.Contains(address, "://") {
		u, err := url.Parse(address)
		if err != nil {
			return ""
		}
		path = u.Path
	}
	return strings.TrimSuffix(strings.Trim(path, "/"), ".git")
}
