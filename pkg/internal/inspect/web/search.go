package web

import (
	"slices"
	"strings"
)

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
