package web

import (
	"context"
	"time"

	"k8s.io/utils/ptr"

	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

const (
	heartbeatInterval = 3 * time.Second
	heartbeatTimeout  = 10 * time.Second
)

// alert says, above every page, why what it shows may be out of date.
type alert struct{ Title, Text string }

func (s *server) alerts() []alert {
	if err := s.cache.Err(); err != nil {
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

// followHeartbeat polls, since a server that dies changes nothing that a watch would report.
func (s *server) followHeartbeat() {
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-time.After(heartbeatInterval):
			s.checkHeartbeat()
		}
	}
}

func (s *server) checkHeartbeat() {
	ctx, cancel := context.WithTimeout(s.ctx, heartbeatTimeout)
	defer cancel()
	view := s.cache.View(ctx)
	// Without objects it asks for any server at all.
	objects, _, _ := view.Listed(s.Namespace)
	missing := view.NoServer(objects...)
	if missing != nil && !missing.Stopped {
		// Another controller may well serve one of the two APIs, which is no reason for a lasting alert.
		missing = view.NoServer()
	}
	if before := s.noServer.Swap(missing); !ptr.Equal[live.NoServer](before, missing) {
		s.changes.add()
	}
}
