package web

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

// request is one request for a page, with the View that all of the page is made from.
type request struct {
	*http.Request
	*server
	view     *live.View
	clusters *live.ClusterIndex
}

func (r request) query(parameter string) string { return r.URL.Query().Get(parameter) }

// object returns the one that the address names, which must be of one of the kinds.
func (r request) object(kinds ...string) (metav1.Object, error) {
	kind, _ := live.KindNamed(r.PathValue("kind"))
	if !slices.Contains(kinds, kind.Kind) {
		return nil, errNoPage
	}
	return r.named(kind)
}

func (r request) named(kind live.Kind) (metav1.Object, error) {
	ref := live.Ref{Kind: kind.Kind, Namespace: r.PathValue("ns"), Name: r.PathValue("name")}
	object, err := r.view.Object(kind, ref.Namespace, ref.Name)
	if object == nil && err == nil {
		return nil, notFound(fmt.Sprintf("There is no %s. It may have been deleted.", ref))
	}
	return object, err
}

const errNoPage = notFound("There is no such page.")

// notFound is a sentence that says what does not exist.
type notFound string

func (e notFound) Error() string { return string(e) }

// search is what the address asks of the rows of a list.
type search struct {
	// words must each be somewhere in a row.
	words []string
	// state is the value of the parameter of that name.
	state string
}

// stateFilters are the values of the parameter state, besides "behind".
var stateFilters = map[string][]tone{
	"attention": {toneBad, toneAway, toneWarn, toneAsk},
	"rolling":   {toneBusy},
	"held":      {toneFrozen, toneHeld, toneIdle},
	"ready":     {toneOK},
}

func (r request) search() search {
	return search{words: strings.Fields(strings.ToLower(r.query("q"))), state: r.query("state")}
}

func (s search) matches(row state, behind bool, texts ...string) bool {
	if tones, known := stateFilters[s.state]; known && !slices.Contains(tones, row.Tone) {
		return false
	}
	if s.state == "behind" && !behind {
		return false
	}
	if len(s.words) == 0 {
		return true
	}
	text := strings.ToLower(row.Word + " " + strings.Join(texts, " "))
	return !slices.ContainsFunc(s.words, func(word string) bool { return !strings.Contains(text, word) })
}

// choice is a filter whose options come from the fleet.
type choice struct {
	// Parameter is its name in the address, and All the label of no choice.
	Parameter, All string
	Options        []string
}

func choiceOf(parameter, all string, options []string) choice {
	slices.Sort(options)
	return choice{Parameter: parameter, All: all, Options: slices.Compact(options)}
}
