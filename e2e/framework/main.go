package framework

import (
	"context"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"github.com/drover-io/drover/e2e/sandbox"
)

var (
	WaitLimit = flag.Duration("wait", time.Minute, "how long Eventually waits")
	serverLog = flag.String("server-log", "", "copy the shared server's log to this file at the end")
)

// Everything shared starts when a test first needs it, so that one test runs quickly on its own.
var (
	startedSandbox atomic.Pointer[sandbox.Sandbox]
	startedServer  atomic.Pointer[Installation]

	sharedSandbox = sync.OnceValues(func() (*sandbox.Sandbox, error) {
		box, err := sandbox.Start(context.Background(), os.Stderr)
		startedSandbox.Store(box)
		return box, err
	})
	droverBinary = sync.OnceValues(func() (string, error) {
		dependOnSources()
		return sandbox.BuildDrover(context.Background(), os.Stderr)
	})
	sharedInstallation = sync.OnceValues(func() (*Installation, error) {
		management, err := startCluster("management")
		if err != nil {
			return nil, err
		}
		in, err := install(management)
		startedServer.Store(in)
		return in, err
	})
	sharedDownstreams = [...]func() (*sandbox.Cluster, error){
		sync.OnceValues(func() (*sandbox.Cluster, error) { return startCluster("downstream1") }),
		sync.OnceValues(func() (*sandbox.Cluster, error) { return startCluster("downstream2") }),
	}
)

// Main runs the tests, and then stops all that they started. Call it from TestMain.
func Main(m *testing.M) {
	// Tests mostly wait, so more of them than cores can run at once. A flag on the command line still wins.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	flag.Parse()
	klog.SetLogger(logr.Discard())
	debug.SetGCPercent(400)

	code := m.Run()
	if in := startedServer.Load(); in != nil && *serverLog != "" {
		if err := os.WriteFile(*serverLog, []byte(in.Log()), 0o600); err != nil {
			fmt.Fprintln(os.Stderr, err)
			code = 1
		}
	}
	if box := startedSandbox.Load(); box != nil {
		box.Close()
	}
	os.Exit(code)
}

// dependOnSources reads the product's folders, because `go test` reuses a
// result unless something that the test itself opened has changed.
func dependOnSources() {
	_ = filepath.WalkDir("../pkg", func(string, fs.DirEntry, error) error { return nil })
}

func startCluster(name string, flags ...string) (*sandbox.Cluster, error) {
	box, err := sharedSandbox()
	if err != nil {
		return nil, err
	}
	return box.StartCluster(context.Background(), name, flags...)
}

// NewCluster starts a cluster that is the test's alone, to halt, freeze or
// reshape. It costs seconds of CPU. Flags are added to the API server's.
func NewCluster(t *testing.T, flags ...string) *sandbox.Cluster {
	t.Helper()
	cluster, err := startCluster("own", flags...)
	NoError(t, err)
	t.Cleanup(cluster.Close)
	return cluster
}

// SharedCluster returns the first (0) or second (1) of the shared downstream clusters.
func SharedCluster(t *testing.T, index int) *sandbox.Cluster {
	t.Helper()
	cluster, err := sharedDownstreams[index]()
	NoError(t, err)
	return cluster
}

// Sandbox is for starting further processes that must end with the tests.
func Sandbox(t *testing.T) *sandbox.Sandbox {
	t.Helper()
	box, err := sharedSandbox()
	NoError(t, err)
	return box
}

// Binary returns the path of the drover under test.
func Binary(t *testing.T) string {
	t.Helper()
	path, err := droverBinary()
	NoError(t, err)
	return path
}

func NoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
