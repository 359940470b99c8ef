package bundleset

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// folders maps Bundles to words: x is the ConfigMap x, x=2 a version of it, and
// templates/x=2 a template. @n sets the namespace, >b:1 an unfinished donation,
// %r the release's name, !r a clash with that release, ? a failure that an older agent reports,
// and any other path is an empty file.
type folders map[string]string

func (f folders) bundles() map[string]*fleet.Bundle {
	all := map[string]*fleet.Bundle{}
	for name, words := range f {
		b := &fleet.Bundle{ObjectMeta: metav1.ObjectMeta{Name: name, Generation: 1}}
		for word := range strings.FieldsSeq(words) {
			file, version, _ := strings.Cut(word, "=")
			r := fleet.BundleResource{Name: file + ".yaml"}
			switch base := file[strings.LastIndex(file, "/")+1:]; {
			case word[0] == '@':
				b.Spec.DefaultNamespace = word[1:]
				continue
			case word[0] == '%':
				b.Spec.Helm = &fleet.HelmOptions{ReleaseName: word[1:]}
				continue
			case word[0] == '!':
				b.Status.Summary.NonReadyResources = []fleet.NonReadyResource{{BlockedBy: "default/" + word[1:]}}
				continue
			case word == "?":
				b.Status.Summary.NonReadyResources = []fleet.NonReadyResource{{BlockedBy: fleet.AnyRelease}}
				continue
			case word[0] == '>':
				b.Annotations = map[string]string{fleet.AnnotationRetiring: "partly", fleet.AnnotationSuccessors: word[1:]}
				continue
			case strings.HasPrefix(file, "templates/"):
				r.Content = "{{ " + base + version + " }}"
			case base != "fleet":
				r.Content = fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %q}, data: {v: %q}}", base, version)
			}
			b.Spec.Resources = append(b.Spec.Resources, r)
		}
		all[name] = b
	}
	return all
}

func TestWhoWaitsForWhom(t *testing.T) {
	for name, c := range map[string]struct {
		before, after folders
		extent        Extent
		want          string
	}{
		"a rename":                      {folders{"a": "x"}, folders{"b": "x"}, Whole, "a>b:1"},
		"into a chart":                  {folders{"a": "x", "b": "templates/y"}, folders{"b": "templates/y templates/x"}, Whole, "a>b:2"},
		"an unrelated edit":             {folders{"a": "x", "b": "y templates/z"}, folders{"b": "y=2 templates/z=2"}, Whole, ""},
		"the copy came first":           {folders{"a": "x", "b": "x=2", "c": "y"}, folders{"b": "x=2", "c": "y"}, Whole, "a>b:1"},
		"the same name elsewhere":       {folders{"a": "x", "b": "x @other"}, folders{"b": "x @other"}, Whole, ""},
		"between two that stay":         {folders{"a": "x db/z", "b": "y"}, folders{"a": "x", "b": "y z=2"}, Whole, "a>b:2"},
		"a template between them":       {folders{"a": "x templates/z", "b": "y"}, folders{"a": "x", "b": "y templates/z"}, Whole, "a>b:2"},
		"a template edited in both":     {folders{"a": "templates/z", "b": "templates/z=2"}, folders{"a": "templates/z=2", "b": "templates/z"}, Whole, ""},
		"a template moved and edited":   {folders{"a": "x templates/z", "b": "y"}, folders{"a": "x", "b": "y templates/w=2"}, Whole, "a>b:2"},
		"a manifest made a template":    {folders{"a": "x z", "b": "y"}, folders{"a": "x", "b": "y templates/z"}, Whole, "a>b:2"},
		"templates come and go in both": {folders{"a": "templates/x", "b": "templates/y"}, folders{"a": "templates/v", "b": "templates/w"}, Whole, "a>b:2"},
		"a subfolder on its own":        {folders{"a": "x db/z"}, folders{"a": "x db/z db/fleet", "b": "z"}, Whole, "a>b:1"},
		"a plain deletion":              {folders{"a": "x z", "b": "y"}, folders{"a": "x", "b": "y w"}, Whole, ""},
		"a deletion beside a clash":     {folders{"a": "%r x z", "b": "%r y !r"}, folders{"a": "%r x", "b": "%r y"}, Whole, ""},
		"a clash over what goes":        {folders{"a": "%r x z", "b": "z @other !r"}, folders{"a": "%r x", "b": "z @other"}, Whole, "a>b:1"},
		"a clash with one that goes":    {folders{"a": "x", "b": "y !a"}, folders{"b": "y"}, Whole, "a>b:1"},
		"a clash with another":          {folders{"a": "x", "b": "y !c"}, folders{"b": "y"}, Whole, ""},
		"an older agent fails":          {folders{"a": "x", "b": "y ?"}, folders{"b": "y"}, Whole, "a>b:1"},
		"a chain":                       {folders{"a": "x", "b": "y", "c": ""}, folders{"a": "", "b": "x", "c": "y"}, Whole, "a>b:2 b>c:2"},
		"a swap":                        {folders{"a": "x", "b": "y"}, folders{"a": "y", "b": "x"}, Whole, "a! b!"},
		"an unfinished move":            {folders{"a": "x >b:1", "b": "z"}, folders{"a": "x=2", "b": "z=2"}, Whole, "a>b:2"},
		"it is undone":                  {folders{"a": "x >b:1", "b": "z"}, folders{"a": "x z", "b": ""}, Whole, "b>a:2"},
		"its successor is renamed":      {folders{"a": "x >b:1", "b": "z"}, folders{"a": "x", "c": "z"}, Whole, "a>c:1 b>c:1"},
		"its successor breaks":          {folders{"a": "x >b:1", "b": "z"}, folders{"a": "x"}, Broken, "a>b:1"},
		"to a folder that is broken":    {folders{"a": "x z", "c": "y"}, folders{"a": "x", "c": "y=2"}, Broken, "a!"},
	} {
		set := Set{Deployments: func(string) []*fleet.BundleDeployment { return nil }}
		m := set.movesTo(c.after.bundles(), nil, Live{Bundles: c.before.bundles()})
		withheld := m.markDonors(c.extent)
		var got []string
		for _, bundle := range slices.Sorted(maps.Keys(c.before)) {
			var awaited successors
			if b := m.desired[bundle]; b != nil {
				awaited = successorsOf(b)
			} else if c.extent == Whole {
				awaited = m.ofVanished(m.live.Bundles[bundle])
			}
			if withheld[bundle] != nil {
				got = append(got, bundle+"!")
			} else if len(awaited) > 0 {
				got = append(got, bundle+">"+awaited.String())
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
