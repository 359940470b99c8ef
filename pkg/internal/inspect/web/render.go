package web

import (
	"bytes"
	"embed"
	"html/template"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/drover-io/drover/pkg/internal/desired/status"
)

//go:embed templates static
var assets embed.FS

// maxPageBytes is what no page exceeds, however large the fleet and however long its names and messages.
const maxPageBytes = 96_000

type page struct {
	Title string
	// Section is the part of the navigation that the page belongs to.
	Section string
	// Body is the data of the template.
	Body     any
	template string
	// status is the HTTP status, and zero for 200.
	status int
	// redirect, if set, is the page to go to instead.
	redirect string
}

// frame is a page with what surrounds every page.
type frame struct {
	page
	Content template.HTML
	// Scope says which cluster and namespace are shown.
	Scope string
	// Version is what the browser sends back to wait for a change.
	Version string
	Alerts  []alert
	// Done says which action has just been taken.
	Done string
}

// render writes a page. One that comes out too large is written again with shorter lists, whose rest is a link away.
func render(templates *template.Template, f frame, address *url.URL) ([]byte, error) {
	const lastTry = 6
	for halvings := 0; ; halvings++ {
		set, err := templates.Clone()
		if err != nil {
			return nil, err
		}
		set.Funcs(renderer{address: address, halvings: halvings, now: time.Now()}.functions())
		var content, whole bytes.Buffer
		if err := set.ExecuteTemplate(&content, f.template, f.Body); err != nil {
			return nil, err
		}
		// The template that wrote it has escaped it.
		f.Content = template.HTML(content.String())
		if err := set.ExecuteTemplate(&whole, "frame", f); err != nil {
			return nil, err
		}
		if whole.Len() <= maxPageBytes || halvings == lastTry {
			return whole.Bytes(), nil
		}
	}
}

// renderer has the functions of the templates, for one attempt at one page.
type renderer struct {
	address *url.URL
	// halvings is how often the length of every list is halved.
	halvings int
	now      time.Time
}

func (r renderer) functions() template.FuncMap {
	return template.FuncMap{
		"first": r.first, "beyond": r.beyond, "paged": r.paged, "pager": r.pager,
		"query": r.query, "link": r.link, "relative": r.relative,
		"clip":  func(limit int, text string) string { return status.Clip(text, limit) },
		"count": count, "number": number, "path": pathOf, "clusterLink": clusterLink,
		"sentence": sentence, "lower": strings.ToLower, "holdState": holdState,
		"here": func() string { return r.address.EscapedPath() },
	}
}

func (r renderer) limit(n int) int { return max(1, n>>r.halvings) }

// first returns the start of a slice, and beyond counts the rest.
func (r renderer) first(n int, list reflect.Value) reflect.Value {
	return list.Slice(0, min(list.Len(), r.limit(n)))
}

func (r renderer) beyond(n int, list reflect.Value) int { return max(0, list.Len()-r.limit(n)) }

// pager is the part of a long list that is shown, counted from one, with links to the parts around it.
type pager struct {
	From, To, Total int
	Previous, Next  string
}

// pager takes the start of a list from a parameter of the address.
func (r renderer) pager(parameter string, size int, list reflect.Value) pager {
	size = r.limit(size)
	skipped, end := window(r.query(parameter), size, list.Len())
	p := pager{From: skipped + 1, To: end, Total: list.Len()}
	if skipped > 0 {
		p.Previous = r.link(parameter, strconv.Itoa(max(0, skipped-size)))
	}
	if p.To < p.Total {
		p.Next = r.link(parameter, strconv.Itoa(p.To))
	}
	return p
}

// window returns the bounds of the part of a list that starts at from. Past the end, that is the last part.
func window(from string, size, length int) (start, end int) {
	if start, _ = strconv.Atoi(from); start >= length {
		start = length - size
	}
	start = max(0, start)
	return start, min(start+size, length)
}

func (r renderer) paged(parameter string, size int, list reflect.Value) reflect.Value {
	p := r.pager(parameter, size, list)
	return list.Slice(p.From-1, p.To)
}

func (r renderer) query(parameter string) string { return r.address.Query().Get(parameter) }

// link returns the page's address with one parameter changed, or left out if the value is empty.
func (r renderer) link(parameter, value string) string {
	query := r.address.Query()
	query.Del("done")
	query.Del(parameter)
	if value != "" {
		query.Set(parameter, value)
	}
	return (&url.URL{Path: r.address.Path, RawQuery: query.Encode()}).String()
}

// relative says how long ago, or in how long, a time is.
func (r renderer) relative(t time.Time) string {
	switch age := r.now.Sub(t); {
	case age < -time.Second:
		return "in " + duration.ShortHumanDuration(-age)
	case age < time.Minute:
		return "just now"
	default:
		return duration.ShortHumanDuration(age) + " ago"
	}
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return number(n) + " " + noun
}

// number groups digits in threes.
func number(n int) string {
	digits := strconv.Itoa(n)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}
