package web

import (
	"net/http"
	"strconv"
	"sync"
	"time"
)

// quietLimit is how often a page is loaded again without a change, for its times and Events.
const quietLimit = 15 * time.Second

// changes counts what may have changed a page, and lets browsers wait for the next.
type changes struct {
	mu      sync.Mutex
	version uint64
	// next is closed at the next change. It is nil while nobody waits.
	next chan struct{}
}

func (c *changes) add() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.version++
	if c.next != nil {
		close(c.next)
		c.next = nil
	}
}

func (c *changes) current() (version string, next <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.next == nil {
		c.next = make(chan struct{})
	}
	return strconv.FormatUint(c.version, 10), c.next
}

// ServeHTTP answers once the version is another than the one that the browser's page was made from.
func (c *changes) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if version, next := c.current(); version == r.URL.Query().Get("since") {
		select {
		case <-next:
		case <-r.Context().Done():
		case <-time.After(quietLimit):
		}
	}
	w.WriteHeader(http.StatusNoContent)
}
