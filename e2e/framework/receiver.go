package framework

import (
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/drover-io/drover/e2e/sandbox"
)

// A Receiver stands in for whatever a Notifier sends to. It takes every request that no fault spoils.
type Receiver struct {
	*sandbox.Endpoint
	URL string

	w     *Workspace
	mu    sync.Mutex
	posts []Post
}

// A Post is one request that a Receiver has taken. The fields below Body are those of a webhook's JSON.
type Post struct {
	Path   string      `json:"-"`
	Header http.Header `json:"-"`
	Body   string      `json:"-"`

	ID, Event, Kind, Namespace, Name, Message string
	Clusters                                  []string
	ClusterCount                              int
}

// Notifier applies a Notifier, and a Secret of its name with the address of a new Receiver and any further keys
// and values. Spec is YAML that merges over a webhook's. It waits until the Notifier is Ready.
func (w *Workspace) Notifier(name, spec string, keysAndValues ...string) *Receiver {
	w.T.Helper()
	r := &Receiver{w: w}
	var err error
	r.Endpoint, err = sandbox.NewEndpoint(http.HandlerFunc(r.take), nil)
	NoError(w.T, err)
	w.T.Cleanup(r.Close)
	r.URL = "http://" + r.Host + "/hook-path"
	w.Secret(name, append([]string{"url", r.URL}, keysAndValues...)...)
	w.applyMerged("drover.io/v1alpha1", "Notifier", name, "{type: webhook, secretName: "+name+"}", spec)
	w.Eventually(w.Ready("Notifier", name))
	return r
}

func (r *Receiver) take(_ http.ResponseWriter, request *http.Request) {
	body, _ := io.ReadAll(request.Body) // A test sees what is missing.
	post := Post{Path: request.URL.EscapedPath(), Header: request.Header, Body: string(body)}
	_ = json.Unmarshal(body, &post) // Other types have other fields.
	r.mu.Lock()
	defer r.mu.Unlock()
	r.posts = append(r.posts, post)
}

// Posts returns those whose path and body have all the texts, oldest first.
func (r *Receiver) Posts(texts ...string) []Post {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.posts), func(p Post) bool { return !r.w.Mentions(p.Path+" "+p.Body, texts) })
}

// Got checks that a post has all the texts.
func (r *Receiver) Got(texts ...string) Check {
	return func() error { return Expect(len(r.Posts(texts...)) > 0, "no post has %q: %v", texts, r.Posts()) }
}

// Heard checks that a webhook got exactly these events for KIND/NAME, in this order.
func (r *Receiver) Heard(object string, events ...string) Check {
	return func() error {
		var got, messages []string
		for _, p := range r.Posts() {
			if p.Kind+"/"+p.Name == object {
				got, messages = append(got, p.Event), append(messages, p.Message)
			}
		}
		return Expect(slices.Equal(got, events), "%s: got %q, want %q:\n%s", object, got, events, strings.Join(messages, "\n"))
	}
}

func (p Post) String() string { return p.Path + " " + p.Body + "\n" }
