package historyset

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"reflect"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/history"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

// Purpose is that of the apply sets.
const Purpose = "history"

// State is what a controller keeps of one history between reconciles. Losing it costs some work.
type State struct {
	// index was read from the Secret of that resource version.
	index   *history.Index
	version string
	// recorded is the Change.Version that the latest entry was last compared with, at the time checked.
	recorded string
	checked  time.Time
}

// History is one object's history, for one reconcile.
type History struct {
	Store
	m       *clients.Management
	owner   desired.Object
	set     applyset.Set
	state   *State
	secrets map[string]*corev1.Secret
	index   *history.Index
	// request is the owner's annotation, until the rollback has ended.
	request string
	// unreadable is why the index cannot be used, and failure is why a change was not recorded.
	unreadable, failure error
}

func setOf(owner desired.Object) applyset.Set {
	kind := fleet.GroupVersion.WithKind(reflect.TypeOf(owner).Elem().Name())
	return applyset.Set{Purpose: Purpose, Owner: kind, Namespace: owner.GetNamespace(), Name: owner.GetName()}
}

// StoreOf reads the server's caches.
func StoreOf(m *clients.Management, namespace string) Store {
	return Store{
		Namespace: namespace, Secret: m.Reader().Secret,
		Content: func(name string) (*fleet.Content, error) { return m.Contents.Cached("", name), nil },
	}
}

// Read returns the history of a HelmOp, GitRepo or Bundle. reported is from its status.
func Read(ctx context.Context, m *clients.Management, owner desired.Object, reported fleet.HistoryStatus, s *State) (
	*History, error,
) {
	set := setOf(owner)
	members, err := m.Sets.Members(ctx, set)
	if err != nil {
		return nil, err
	}
	h := &History{
		Store: StoreOf(m, set.Namespace), m: m, owner: owner, set: set, state: s,
		secrets: map[string]*corev1.Secret{}, request: owner.GetAnnotations()[fleet.AnnotationRollback],
	}
	for key, member := range members {
		if secret, ok := member.(*corev1.Secret); ok && key.Namespace == set.Namespace {
			h.secrets[key.Name] = secret
		}
	}
	// Unlike the cache, the set has our own writes.
	h.Secret = func(_, name string) (*corev1.Secret, error) { return h.secrets[name], nil }

	switch secret := h.secrets[naming.HistoryIndex(set.Owner.Kind, set.Name)]; {
	case secret == nil && (s.index == nil || s.version != ""):
		*s = State{index: &history.Index{Key: rand.Text()}}
	case secret != nil && secret.ResourceVersion != s.version:
		index, err := history.ReadIndex(secret)
		if err != nil {
			h.index, h.unreadable = &history.Index{}, err
			return h, nil
		}
		*s = State{index: index, version: secret.ResourceVersion}
	}
	h.index = s.index.WithOutcomes(reported.History)
	if r, err := history.ParseRequest(h.request); err == nil && h.Latest() != nil && r.From < h.Latest().Number {
		// The server has stopped between recording a change and this, or the request has come too late.
		return h, h.endRollback()
	}
	return h, nil
}

// Latest returns nil if there is no entry.
func (h *History) Latest() *history.Entry { return h.index.Latest() }

// Requested reports whether a rollback is asked for. It holds until Record finds a change.
func (h *History) Requested() bool { return h.request != "" }

// Differs reports whether a Change.Source is known to be another than the latest entry's.
func (h *History) Differs(source string) bool {
	return h.Latest() != nil && h.Latest().Source != h.index.Sum(source)
}

// Rollback returns the entries that the request names.
func (h *History) Rollback() (to, from *history.Entry, err error) {
	if h.unreadable != nil {
		return nil, nil, h.unreadable
	}
	return h.index.Resolve(h.request)
}

// Refusal words an error that keeps a rollback from being carried out.
func Refusal(annotation string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the rollback that the annotation %s asks for is not possible: %w; "+
		"the clusters stay as they are until it is, or until \"drover resume\" withdraws it", annotation, err)
}

// Notes returns the causes of the history's conditions. inForce says that the rollback is carried out.
func (h *History) Notes(inForce bool) status.Notes {
	notes := status.Notes{}
	if err := cmp.Or(h.unreadable, h.failure); err != nil {
		notes[fleet.ConditionHistory] = status.Note{
			Reason: fleet.ReasonError, Message: "changes are deployed, and not recorded in the history: " + err.Error(),
		}
	}
	if to, from, err := h.Rollback(); err == nil && inForce {
		notes[fleet.ConditionRollbackActive] = status.Note{Reason: "Requested", Message: fmt.Sprintf(
			"rolled back to %s from %s, until the next change of spec or commit, or: drover resume -n %s %s/%s",
			history.Describe(&to.HistoryEntry), history.Describe(&from.HistoryEntry),
			h.Namespace, strings.ToLower(h.set.Owner.Kind), h.set.Name)}
	}
	return notes
}

// Status returns the history's part of the status. seen is the outcome of what is deployed, if that is known.
func (h *History) Status(inForce bool, seen fleet.HistoryOutcome) fleet.HistoryStatus {
	out := fleet.HistoryStatus{ObservedRollback: h.owner.GetAnnotations()[fleet.AnnotationRollback]}
	if to, from, err := h.Rollback(); err == nil && inForce {
		from.Outcome = fleet.OutcomeRolledBack
		// An earlier entry has had its outcome, which only success changes.
		if seen == fleet.OutcomeReady {
			to.Follow(seen)
		}
		out.Rollback = &fleet.RollbackStatus{To: to.Number, From: from.Number, Version: to.Version, Commit: to.Commit}
	} else if latest := h.Latest(); latest != nil && !h.Requested() && h.failure == nil {
		latest.Follow(seen)
	}
	for i := range h.index.Entries {
		e := &h.index.Entries[i]
		out.History = append(out.History, e.HistoryEntry)
		if e != h.Latest() && e.Unavailable == "" && !h.intact(e) {
			out.History[i].Unavailable = "a Secret or Content that holds it was deleted"
		}
	}
	return out
}

// intact reports whether all that an entry names exists.
func (h *History) intact(e *history.Entry) bool {
	for _, digest := range e.Snapshots {
		secret := h.secrets[naming.HistorySnapshot(digest)]
		if secret == nil {
			return false
		}
		if content := secret.Annotations[annotationContent]; content != "" && h.m.Contents.Cached("", content) == nil {
			return false
		}
	}
	return true
}
