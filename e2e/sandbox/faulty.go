package sandbox

import "slices"

// Faulty reports whether the endpoint is cut or hung, or holds some requests back.
func (e *Endpoint) Faulty() bool {
	e.link.mu.Lock()
	down := e.link.state != linkUp
	e.link.mu.Unlock()
	e.mu.Lock()
	defer e.mu.Unlock()
	return down || slices.ContainsFunc(e.faults, func(f *fault) bool { return f.Hang })
}
