package sandbox

import (
	"net"
	"sync"
	"sync/atomic"
)

type linkState int

const (
	linkUp linkState = iota
	linkCut
	linkHung
)

// A link is a listener that fails as a network does. It keeps its port while
// cut, so that no other test can be given it.
type link struct {
	net.Listener
	dials atomic.Int64

	mu      sync.Mutex
	changed *sync.Cond
	state   linkState
	conns   map[*linkConn]bool
}

func newLink(listener net.Listener) *link {
	l := &link{Listener: listener, conns: map[*linkConn]bool{}}
	l.changed = sync.NewCond(&l.mu)
	return l
}

func (l *link) Accept() (net.Conn, error) {
	for {
		raw, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		l.dials.Add(1)
		if conn := l.admit(raw); conn != nil {
			return conn, nil
		}
		_ = raw.Close()
	}
}

func (l *link) admit(raw net.Conn) *linkConn {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.state == linkCut {
		return nil
	}
	conn := &linkConn{Conn: raw, link: l}
	l.conns[conn] = true
	return conn
}

func (l *link) set(state linkState) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state = state
	if state == linkCut {
		l.closeAll()
	}
	l.changed.Broadcast()
}

func (l *link) drop() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closeAll()
	l.changed.Broadcast()
}

func (l *link) closeAll() {
	for conn := range l.conns {
		_ = conn.Conn.Close()
	}
	clear(l.conns)
}

type linkConn struct {
	net.Conn
	link *link
}

func (c *linkConn) waitWhileHung() {
	c.link.mu.Lock()
	defer c.link.mu.Unlock()
	for c.link.state == linkHung && c.link.conns[c] {
		c.link.changed.Wait()
	}
}

func (c *linkConn) Read(data []byte) (int, error) {
	n, err := c.Conn.Read(data)
	c.waitWhileHung()
	return n, err
}

func (c *linkConn) Write(data []byte) (int, error) {
	c.waitWhileHung()
	return c.Conn.Write(data)
}

func (c *linkConn) Close() error {
	c.link.mu.Lock()
	delete(c.link.conns, c)
	c.link.changed.Broadcast()
	c.link.mu.Unlock()
	return c.Conn.Close()
}
