package e2e

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/drover-io/drover/e2e/sandbox"
)

// An installation is a management cluster and the `drover server` that serves it.
type installation struct {
	// Daemon has the server's Log, URL, PID, Args and Fetch.
	*sandbox.Daemon
	Management *sandbox.Cluster
	// API is the server's way to the management cluster.
	API *sandbox.Proxy

	mu      sync.Mutex
	down    bool // on purpose
	barrier barrier
}

func install(management *sandbox.Cluster, args ...string) (*installation, error) {
	binary, err := droverBinary()
	if err != nil {
		return nil, err
	}
	return installBinary(binary, management, args...)
}

// installBinary is install with another build of drover, which its workspaces' agents then run too.
func installBinary(binary string, management *sandbox.Cluster, args ...string) (*installation, error) {
	box, err := sharedSandbox()
	if err != nil {
		return nil, err
	}
	in := &installation{Management: management}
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

// newInstallation starts a server of the test's own, with further arguments, on
// a management cluster from newCluster. The test may then be parallel and still stop the server.
func newInstallation(t *testing.T, management *sandbox.Cluster, args ...string) *installation {
	t.Helper()
	return newInstallationOf(t, theBinary(t), management, args...)
}

// newInstallationOf is newInstallation with another build of drover.
func newInstallationOf(t *testing.T, binary string, management *sandbox.Cluster, args ...string) *installation {
	t.Helper()
	in, err := installBinary(binary, management, args...)
	noError(t, err)
	t.Cleanup(func() {
		in.kill()
		in.API.Close()
		in.barrier.close()
	})
	return in
}

func (in *installation) setDown(down bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.down = down
}

func (in *installation) isDown() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.down
}

func (in *installation) kill() {
	in.setDown(true)
	in.Kill()
}

func (in *installation) up() error {
	if err := in.Up(context.Background()); err != nil {
		return err
	}
	in.setDown(false)
	return nil
}

// crashed reports, once, a server that ended by itself. It starts it again so that one panic fails one test.
func (in *installation) crashed() error {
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

func (w *workspace) mayStopServer() {
	w.t.Helper()
	if w.parallel {
		w.t.Fatal("a parallel test must not stop the shared server: use serialWorkspace or newInstallation")
	}
}

// StopServer sends SIGTERM, and fails the test unless the server exits cleanly.
func (w *workspace) StopServer() {
	w.t.Helper()
	w.mayStopServer()
	w.Server.setDown(true)
	noError(w.t, w.Server.Stop())
}

// KillServer sends SIGKILL. It may be called from a Fault's Do.
func (w *workspace) KillServer() {
	w.t.Helper()
	w.mayStopServer()
	w.Server.kill()
}

// StartServer starts the server if it is down, and waits until it is ready.
func (w *workspace) StartServer() {
	w.t.Helper()
	noError(w.t, w.Server.up())
}

// RestartServer stops and starts the server.
func (w *workspace) RestartServer() {
	w.t.Helper()
	w.StopServer()
	w.StartServer()
}

// WhileDown makes changes that the server does not see happen.
func (w *workspace) WhileDown(change func()) {
	w.t.Helper()
	w.KillServer()
	change()
	w.StartServer()
}

// Log returns the lines of the server's log that mention the workspace.
func (w *workspace) Log() []string {
	var lines []string
	for line := range strings.Lines(w.Server.Log()) {
		if strings.Contains(line, w.NS) {
			lines = append(lines, strings.TrimSuffix(line, "\n"))
		}
	}
	return lines
}
