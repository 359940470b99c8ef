package web

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"github.com/drover-io/drover/pkg/internal/kube/work"
)

const (
	heartbeatInterval = 3 * time.Second
	heartbeatTimeout  = 10 * time.Second
)

// alert says, above every page, why what it shows may be out of date.
type alert struct{ Title, Text string }

func (s *server) alerts() []alert {
	if err := s.disconnected(); err != nil {
		return []alert{{"Disconnected from the management cluster.", "This is what was last seen: " + err.Error()}}
	}
	switch missing := s.noServer.Load(); {
	case missing == nil:
		return nil
	case missing.Stopped:
		return []alert{{"No server is running.", sentence(missing.Message)}}
	default:
		return []alert{{"No server is seen.", sentence(missing.Message)}}
	}
}

// disconnected says why the cache may be out of date. A watch alone can take a minute to notice.
func (s *server) disconnected() error {
	if err := s.unanswered.Load(); err != nil {
		return *err
	}
	return s.cache.Err()
}

// followHeartbeat polls, since a server that dies changes nothing that a watch would report.
func (s *server) followHeartbeat() {
	for work.Sleep(s.ctx, heartbeatInterval) {
		s.checkHeartbeat()
	}
}

func (s *server) checkHeartbeat() {
	ctx, cancel := context.WithTimeout(s.ctx, heartbeatTimeout)
	defer cancel()
	view := s.cache.View(ctx)
	// Without objects it asks for any server at all.
	objects, _, _ := view.Listed(s.Namespace)
	missing := view.NoServer(objects...)
	var unanswered *error
	if missing != nil && !missing.Stopped {
		// Another controller may well serve one of the two APIs, which is no reason for a lasting alert.
		missing = view.NoServer()
		if _, err := s.Client.Version(ctx); err != nil && !apierrors.IsForbidden(err) {
			unanswered = &err
		}
	}
	wasMissing, wasUnanswered := s.noServer.Swap(missing), s.unanswered.Swap(unanswered)
	if !ptr.Equal(wasMissing, missing) || (wasUnanswered == nil) != (unanswered == nil) {
		s.changes.add()
	}
}
