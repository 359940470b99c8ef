package framework

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/drover-io/drover/e2e/sandbox"
)

// An Installation is a management cluster and the `drover server` that serves it.
type Installation struct {
	// Daemon has the server's Log, URL, PID, Args and Fetch.
	*sandbox.Daemon
	Management *sandbox.Cluster
	// API is the server's way to the management cluster.
	API *sandbox.Proxy

	mu      sync.Mutex
	down    bool // on purpose
	barrier barrier
}

func install(management *sandbox.Cluster, args ...string) (*Installation, error) {
	binary, err := droverBinary()
	if err != nil {
		return nil, err
	}
	return installBinary(binary, management, args...)
}

// installBinary is install with another build of drover, which its workspaces' agents then run too.
func installBinary(binary string, management *sandbox.Cluster, args ...string) (*Installation, error) {
	box, err := sharedSandbox()
	if err != nil {
		return nil, err
	}
	in := &Installation{Management: management}
	if in.API, err = management.NewProxy(""); err != nil {
		return nil, err
	}
	args = append([]string{"server", "--debug", "--leader-elect=false"}, args...)
	if in.Daemon, err = box.Daemon("server", binary, in.API.Kubeconfig(), args...); err != nil {
		return nil, err
	}
	if err := in.Up(context.Background()); err != nil {
		in.Kill()
		return nil, err
	}
	return in, nil
}

// NewInstallation starts a server of the test's own, with further arguments, on
// a management cluster from NewCluster. The test may then be parallel and still stop the server.
func NewInstallation(t *testing.T, management *sandbox.Cluster, args ...string) *Installation {
	t.Helper()
	return NewInstallationOf(t, Binary(t), management, args...)
}

// NewInstallationOf is NewInstallation with another build of drover.
func NewInstallationOf(t *testing.T, binary string, management *sandbox.Cluster, args ...string) *Installation {
	t.Helper()
	in, err := installBinary(binary, management, args...)
	NoError(t, err)
	t.Cleanup(func() {
		in.Halt()
		in.API.Close()
		in.barrier.close()
	})
	return in
}

// ExpectDown says whether the server is meant to be down, so that its exit is not taken for a crash.
func (in *Installation) ExpectDown(down bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.down = down
}

// IsDown reports whether the server is meant to be down.
func (in *Installation) IsDown() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.down
}

// Halt kills the server.
func (in *Installation) Halt() {
	in.ExpectDown(true)
	in.Kill()
}

// Resume starts the server if it is down, and waits until it is ready.
func (in *Installation) Resume() error {
	if err := in.Up(context.Background()); err != nil {
		return err
	}
	in.ExpectDown(false)
	return nil
}

// crashed reports, once, a server that ended by itself. It starts it again so that one panic fails one test.
func (in *Installation) crashed() error {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.down || in.Running() {
		return nil
	}
	log := in.Log()
	start := max(strings.LastIndex(log, "\npanic:"), strings.LastIndex(log, "\nfatal error:"))
	if start < 0 {
		start = max(0, len(log)-4000)
	}
	crash := fmt.Errorf("the server ended by itself (%s):%s", in.State(), log[start:min(len(log), start+4000)])
	if err := in.Up(context.Background()); err != nil {
		return fmt.Errorf("%w\nand does not start again: %w", crash, err)
	}
	return crash
}

func (w *Workspace) mayStopServer() {
	w.T.Helper()
	if w.Parallel {
		w.T.Fatal("a parallel test must not stop the shared server: use SerialWorkspace or NewInstallation")
	}
}

// StopServer sends SIGTERM, and fails the test unless the server exits cleanly.
func (w *Workspace) StopServer() {
	w.T.Helper()
	w.mayStopServer()
	w.Server.ExpectDown(true)
	NoError(w.T, w.Server.Stop())
}

// KillServer sends SIGKILL. It may be called from a Fault's Do.
func (w *Workspace) KillServer() {
	w.T.Helper()
	w.mayStopServer()
	w.Server.Halt()
}

// StartServer starts the server if it is down, and waits until it is ready.
func (w *Workspace) StartServer() {
	w.T.Helper()
	NoError(w.T, w.Server.Resume())
}

// RestartServer stops and starts the server.
func (w *Workspace) RestartServer() {
	w.T.Helper()
	w.StopServer()
	w.StartServer()
}

// WhileDown makes changes that the server does not see happen.
func (w *Workspace) WhileDown(change func()) {
	w.T.Helper()
	w.KillServer()
	change()
	w.StartServer()
}

// Log returns the lines of the server's log that mention the workspace.
func (w *Workspace) Log() []string {
	var lines []string
	for line := range strings.Lines(w.Server.Log()) {
		if strings.Contains(line, w.NS) {
			lines = append(lines, strings.TrimSuffix(line, "\n"))
		}
	}
	return lines
}
