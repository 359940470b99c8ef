package sandbox

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
)

// BuildDrover returns $DROVER_BINARY, or else builds the checkout into bin/drover.
func BuildDrover(ctx context.Context, progress io.Writer) (string, error) {
	if path := os.Getenv("DROVER_BINARY"); path != "" {
		return filepath.Abs(path)
	}
	root, err := Root()
	if err != nil {
		return "", err
	}
	// At a fixed path, the Go tool skips the link when nothing has changed.
	path := filepath.Join(root, "bin", "drover")
	cmd := exec.CommandContext(ctx, "go", "build", "-ldflags=-s -w", "-o", path, ".")
	cmd.Dir = root
	return path, runSlow(cmd, "building drover", progress)
}

// A Daemon is a long-running Drover process, a server or an agent, with its HTTP listener.
type Daemon struct {
	*Process
	// URL is where it serves /healthz, /readyz and /metrics.
	URL string
}

// Daemon prepares `binary args... --kubeconfig=F --listen=ADDR` without starting it.
// It gets an empty home folder, so that it cannot lean on the user's own logins.
func (s *Sandbox) Daemon(name, binary string, kubeconfig []byte, args ...string) (*Daemon, error) {
	addr, err := FreeAddr()
	if err != nil {
		return nil, err
	}
	file, err := s.WriteFile(name+".kubeconfig", kubeconfig)
	if err != nil {
		return nil, err
	}
	home := s.file(name + "-home")
	if err := os.Mkdir(home, 0o700); err != nil {
		return nil, err
	}
	process := s.Command(name, binary, args...)
	process.Args = append(process.Args[:len(args):len(args)], "--kubeconfig="+file, "--listen="+addr)
	process.Env = []string{"HOME=" + home, "TMPDIR=" + home}
	return &Daemon{Process: process, URL: "http://" + addr}, nil
}

// Up starts the daemon, unless it is running, and waits for /readyz.
func (d *Daemon) Up(ctx context.Context) error {
	if err := d.Start(); err != nil {
		return err
	}
	return d.Await(ctx, func(ctx context.Context) error { return probe(ctx, d.URL+"/readyz") })
}

// Fetch returns the body of a page, such as "/metrics". Any status but 200 is an error.
func (d *Daemon) Fetch(ctx context.Context, path string) (string, error) {
	body, err := fetch(ctx, d.URL+path)
	return string(body), err
}
