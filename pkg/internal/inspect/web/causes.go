package web

import (
	"cmp"
	"slices"

	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

// cause is one thing that is wrong, with everything that it affects.
type cause struct {
	State state
	// Message is the first one. The others differ only in names and numbers.
	Message  string
	Releases []link
	// Clusters are a sample, since a status names few. Count is of all deployments, or of all clusters.
	Clusters []link
	Count    int
}

// Unit is what Count counts.
func (c *cause) Unit() string {
	if len(c.Releases) > 1 {
		return "deployment"
	}
	return "cluster"
}

// causes groups trouble by its cause.
type causes struct {
	list    []*cause
	indexOf map[causeKey]*cause
}

type causeKey struct {
	state state
	text  string
}

// comparedBytes is how much of a message tells its cause.
const comparedBytes = 500

// add counts a message n times. names are those in it that differ between things with the same cause.
func (c *causes) add(s state, message string, n int, names ...string) *cause {
	key := causeKey{s, status.Cause(message[:min(len(message), comparedBytes)], names...)}
	found := c.indexOf[key]
	if found == nil {
		if found = (&cause{State: s, Message: message}); c.indexOf == nil {
			c.indexOf = map[causeKey]*cause{}
		}
		c.indexOf[key], c.list = found, append(c.list, found)
	}
	found.Count += n
	return found
}

func (c *cause) addRelease(l link) {
	if len(c.Releases) == 0 || c.Releases[len(c.Releases)-1] != l {
		c.Releases = append(c.Releases, l)
	}
}

func (c *cause) addCluster(id string) {
	const sample = 12
	if l := clusterLink(id); len(c.Clusters) < sample && !slices.Contains(c.Clusters, l) {
		c.Clusters = append(c.Clusters, l)
	}
}

// sorted puts failures before drift, and then what affects most first.
func (c *causes) sorted() []*cause {
	slices.SortStableFunc(c.list, func(a, b *cause) int {
		return cmp.Or(a.State.compare(b.State), b.Count-a.Count)
	})
	return c.list
}

// addRelease adds what is wrong with a release, but for the Clusters out of reach that the page lists anyway.
func (c *causes) addRelease(r *release, listed map[string]bool) {
	for _, t := range r.troubles {
		if t.state.Tone == toneAway && listed[t.cluster] {
			continue
		}
		found := c.add(t.state, t.message, t.count, t.cluster, cmp.Or(t.bundle, r.Name))
		if len(r.bundles) > 1 && t.bundle != "" {
			found.addRelease(linkTo(live.Ref{Kind: "Bundle", Namespace: r.Namespace, Name: t.bundle}))
		} else {
			found.addRelease(r.Link)
		}
		if t.cluster != "" {
			found.addCluster(t.cluster)
		}
	}
}
