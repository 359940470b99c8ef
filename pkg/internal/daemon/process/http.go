package process

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/sirupsen/logrus"
)

// Listener serves /healthz, /readyz and /metrics.
type Listener struct {
	// Mux takes more routes.
	Mux *http.ServeMux
	// Registry is what /metrics shows.
	Registry *prometheus.Registry

	notReady atomic.Pointer[string]
	server   *http.Server
}

// Listen serves on address until Close. With profiling it also serves /debug/pprof.
func Listen(address string, profiling bool, log *logrus.Entry) (*Listener, error) {
	socket, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w: choose another address with --listen", err)
	}
	l := &Listener{Mux: http.NewServeMux(), Registry: prometheus.NewRegistry()}
	l.SetReady("starting")
	l.Registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	l.Mux.Handle("GET /metrics", promhttp.HandlerFor(l.Registry, promhttp.HandlerOpts{}))
	l.Mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	l.Mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if reason := *l.notReady.Load(); reason != "" {
			http.Error(w, reason, http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	})
	if profiling {
		l.Mux.HandleFunc("GET /debug/pprof/", pprof.Index)
		l.Mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
		l.Mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	} else {
		l.Mux.Handle("GET /debug/", http.NotFoundHandler())
	}

	l.server = &http.Server{
		Handler: l.Mux, ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, IdleTimeout: 2 * time.Minute,
	}
	go func() {
		if err := l.server.Serve(socket); !errors.Is(err, http.ErrServerClosed) {
			log.Errorf("The listener has stopped: %v", err)
		}
	}()
	log.Infof("Listening on %s", socket.Addr())
	return l, nil
}

// SetReady gives /readyz the reason why the process is not ready. Empty means that it is.
func (l *Listener) SetReady(notReady string) { l.notReady.Store(&notReady) }

func (l *Listener) Close() { _ = l.server.Close() }
