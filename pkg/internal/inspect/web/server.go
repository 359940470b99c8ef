// Package web is "drover ui": a page that shows the commands' reports, made from a cache, and runs their actions.
package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"html/template"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/inspect/explain"
	"github.com/drover-io/drover/pkg/internal/inspect/history"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

type Options struct {
	Client *live.Client
	// KubeContext is the name of the kubeconfig's context, or empty.
	KubeContext string
	// Namespace is empty for all.
	Namespace string
	// Listen is a host and a port.
	Listen string
	// Ready is called once with the address to open, and whether other machines can reach it.
	Ready func(address string, public bool)
}

type server struct {
	Options
	ctx       context.Context
	cache     *live.Cache
	access    *access
	templates *template.Template
	changes   changes
	// noServer is why status may be stale, and nil while a Drover server runs.
	noServer atomic.Pointer[live.NoServer]
	// unanswered is why the API server did not answer when it was last asked, or nil.
	unanswered atomic.Pointer[error]
	// review asks the API server whether the user has a right.
	review func(context.Context, authorizationv1.ResourceAttributes) (bool, error)

	rights    background[authorizationv1.ResourceAttributes, bool]
	events    background[live.Ref, []*corev1.Event]
	histories background[live.Ref, *history.Report]
	explained background[explainKey, *explain.Report]
	sources   background[string, []*source]
	workloads background[workloadsKey, map[string]workloads]
}

func newServer(ctx context.Context, options Options, listener *net.TCPAddr) (*server, error) {
	host, _, _ := net.SplitHostPort(options.Listen)
	s := &server{Options: options, ctx: ctx, access: newAccess(listener.AddrPort(), host)}
	s.rights.maxAge, s.events.maxAge, s.workloads.maxAge = 30*time.Second, 2*time.Second, 5*time.Minute
	s.histories.maxAge, s.explained.maxAge, s.sources.maxAge = time.Minute, time.Minute, time.Minute
	s.setPatience(usualPatience)
	var err error
	s.templates, err = template.New("").Funcs(renderer{}.functions()).ParseFS(assets, "templates/*.html")
	return s, err
}

// usualPatience leaves a page that waits for two answers time to be written within 300 ms.
const usualPatience = 80 * time.Millisecond

func (s *server) setPatience(patience time.Duration) {
	s.events.patience, s.histories.patience, s.explained.patience = patience, patience, patience
	s.sources.patience, s.workloads.patience = patience, patience
	// Buttons that are disabled at first, and then enabled, would be worse than a slow first page.
	s.rights.patience = 25 * patience
}

// Serve serves the page until ctx ends.
func Serve(ctx context.Context, options Options) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	listener, err := net.Listen("tcp", options.Listen)
	if err != nil {
		return fmt.Errorf("%w; --listen takes HOST:PORT, where the port 0 is any free one", err)
	}
	defer func() { _ = listener.Close() }()
	address := listener.Addr().(*net.TCPAddr)
	s, err := newServer(ctx, options, address)
	if err != nil {
		return err
	}
	if s.review, err = reviewer(options.Client); err != nil {
		return err
	}
	if s.cache, err = live.Watch(ctx, options.Client, s.changes.add, watched(options.Namespace)...); err != nil {
		return err
	}
	s.checkHeartbeat()
	go s.followHeartbeat()

	web := &http.Server{Handler: s.handler(), ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { _ = web.Close() })
	options.Ready(s.access.address(), !address.IP.IsLoopback())
	if err := web.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// watched is what the views read for every request. Secrets are not among it.
func watched(namespace string) []live.Query {
	// Deployments are in their clusters' namespaces. The views do without them for a user who may not list them.
	queries := []live.Query{{Kind: live.KindFor[fleet.BundleDeployment]()}}
	for _, kind := range append(live.Declaring(), live.KindFor[drover.Rotation](), live.KindFor[fleet.Cluster](),
		live.KindFor[fleet.ClusterGroup](), live.KindFor[fleet.Schedule](), live.KindFor[drover.Notifier]()) {
		queries = append(queries, live.Query{Kind: kind, Namespace: namespace})
	}
	return queries
}

func (s *server) handler() http.Handler {
	mux := http.NewServeMux()
	for pattern, view := range map[string]func(request) (page, error){
		"/{$}":                               overviewPage,
		"/releases":                          releasesPage,
		"/releases/{ns}/{kind}/{name}":       releasePage,
		"/releases/{ns}/{kind}/{name}/{tab}": releasePage,
		"/clusters":                          clustersPage,
		"/clusters/{ns}/{name}":              clusterPage,
		"/secrets":                           secretsPage,
		"/secrets/{ns}/{kind}/{name}":        sourcePage,
		"/actions/{verb}/{ns}/{kind}/{name}": planPage,
		"/":                                  func(request) (page, error) { return page{}, errNoPage },
	} {
		mux.Handle("GET "+pattern, s.show(view))
	}
	mux.Handle("POST /actions/{verb}/{ns}/{kind}/{name}", s.show(act))
	mux.Handle("GET /changes", &s.changes)
	mux.HandleFunc("GET /static/{file}", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "private, max-age=60")
		http.ServeFileFS(w, r, assets, "static/"+r.PathValue("file"))
	})
	return s.access.guard(mux)
}

func (s *server) show(build func(request) (page, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Taken first, so that a change during the request loads the page again.
		version, _ := s.changes.current()
		view := s.cache.View(r.Context())
		p, err := build(request{Request: r, server: s, view: view, clusters: live.IndexClusters(view)})
		if err != nil {
			p = errorPage(err)
		}
		if p.redirect != "" {
			http.Redirect(w, r, p.redirect, http.StatusSeeOther)
			return
		}
		body, err := render(s.templates, frame{
			page: p, Version: version, Scope: s.scope(), Alerts: s.alerts(), Done: doneText(r.URL.Query().Get("done")),
		}, r.URL)
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.WriteHeader(cmp.Or(p.status, http.StatusOK))
		_, _ = w.Write(body)
	})
}

func errorPage(err error) page {
	p := page{Title: "This cannot be shown", template: "error", status: http.StatusBadGateway}
	if errors.As(err, new(notFound)) {
		p.Title, p.status = "Not found", http.StatusNotFound
	} else if apierrors.IsForbidden(err) {
		p.Title, p.status = "You may not see this", http.StatusForbidden
	}
	p.Body = alert{Title: p.Title, Text: err.Error()}
	return p
}

func (s *server) scope() string {
	where := cmp.Or(s.Namespace, "all namespaces")
	if s.KubeContext == "" {
		return where
	}
	return s.KubeContext + " · " + where
}
