package sandbox

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"
)

// A group ties processes and a folder to the life of this program. A janitor
// waits on a pipe that only this program holds open, so it also acts after a
// panic or a SIGKILL, when no deferred call runs.
type group struct {
	anchor  *exec.Cmd // leads the process group, so that its ID is known before anything joins it
	janitor *exec.Cmd
	life    *os.File
}

const janitorScript = `trap '' HUP INT TERM; read -r _; kill -s KILL -- "-$1"; rm -rf "$2" || { sleep 1; rm -rf "$2"; }`

func newGroup(dir string) (*group, error) {
	pipe, life, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer func() { _ = pipe.Close() }()
	start := func(args ...string) (*exec.Cmd, error) {
		cmd := exec.Command("sh", append([]string{"-c"}, args...)...)
		cmd.Stdin = pipe
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		return cmd, cmd.Start()
	}
	g := &group{life: life}
	if g.anchor, err = start("read -r _"); err == nil {
		g.janitor, err = start(janitorScript, "janitor", strconv.Itoa(g.anchor.Process.Pid), dir)
	}
	if err != nil {
		_ = life.Close()
		return nil, err
	}
	return g, nil
}

func (g *group) close() {
	_ = g.life.Close()
	_ = g.janitor.Wait()
	_ = g.anchor.Wait()
}

// A Process is a program that ends with its sandbox at the latest. It can be
// stopped and started again; its output goes on in one log.
type Process struct {
	// Path, Args and Env (added to this program's environment) apply at the next Start.
	Path      string
	Args, Env []string

	name, log string
	group     *group

	mu  sync.Mutex
	run *run
}

type run struct {
	cmd  *exec.Cmd
	done chan struct{}
	err  error
}

// Command prepares a process without starting it.
func (s *Sandbox) Command(name, path string, args ...string) *Process {
	return &Process{Path: path, Args: args, name: name, log: s.file(name + ".log"), group: s.group}
}

// Start starts the process, unless it is running.
func (p *Process) Start() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.run.alive() {
		return nil
	}
	log, err := os.OpenFile(p.log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	cmd := exec.Command(p.Path, p.Args...)
	cmd.Dir = filepath.Dir(p.log)
	cmd.Env = append(os.Environ(), p.Env...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: p.group.anchor.Process.Pid}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("starting %s: %w", p.name, err)
	}
	r := &run{cmd: cmd, done: make(chan struct{})}
	go func() {
		r.err = cmd.Wait()
		close(r.done)
	}()
	p.run = r
	return nil
}

func (r *run) alive() bool {
	if r == nil {
		return false
	}
	select {
	case <-r.done:
		return false
	default:
		return true
	}
}

func (p *Process) current() *run {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.run
}

// Running reports whether the process has started and not ended.
func (p *Process) Running() bool { return p.current().alive() }

// PID returns the process's ID, or 0 if it is not running.
func (p *Process) PID() int {
	if r := p.current(); r.alive() {
		return r.cmd.Process.Pid
	}
	return 0
}

// State describes the last run, with its CPU time and peak memory. It is nil until that run has ended.
func (p *Process) State() *os.ProcessState {
	if r := p.current(); r != nil && !r.alive() {
		return r.cmd.ProcessState
	}
	return nil
}

// Signal sends a signal to the process, if it is running.
func (p *Process) Signal(signal syscall.Signal) {
	if r := p.current(); r.alive() {
		_ = r.cmd.Process.Signal(signal)
	}
}

// Kill sends SIGKILL and waits for the end.
func (p *Process) Kill() {
	if r := p.current(); r != nil {
		_ = r.cmd.Process.Kill()
		<-r.done
	}
}

// Stop sends SIGTERM and waits. It fails unless the process exits with status 0 within a minute.
func (p *Process) Stop() error {
	r := p.current()
	if !r.alive() {
		return nil
	}
	_ = r.cmd.Process.Signal(syscall.SIGTERM)
	select {
	case <-r.done:
		if r.err != nil {
			return fmt.Errorf("%s did not stop cleanly: %w\n%s", p.name, r.err, lastLines(p.Log(), 20))
		}
		return nil
	case <-time.After(time.Minute):
		p.Kill()
		return fmt.Errorf("%s ignored SIGTERM for a minute\n%s", p.name, lastLines(p.Log(), 20))
	}
}

// LogFile is the path of the file that takes the process's output.
func (p *Process) LogFile() string { return p.log }

// Log returns all that the process has printed, in every run.
func (p *Process) Log() string {
	data, _ := os.ReadFile(p.log) // absent before the first start
	return string(data)
}

// Await polls ready until it passes, and gives up at once if the process ends.
func (p *Process) Await(ctx context.Context, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	r := p.current()
	if r == nil {
		return fmt.Errorf("%s was not started", p.name)
	}
	for {
		attempt, cancel := context.WithTimeout(ctx, 10*time.Second)
		err := ready(attempt)
		cancel()
		if err == nil {
			return nil
		}
		select {
		case <-r.done:
			return fmt.Errorf("%s ended with %s\n%s", p.name, r.cmd.ProcessState, lastLines(p.Log(), 20))
		case <-ctx.Done():
			return fmt.Errorf("%s is not ready: %w\n%s", p.name, errors.Join(ctx.Err(), err), lastLines(p.Log(), 20))
		case <-time.After(100 * time.Millisecond):
		}
	}
}

var takenPorts sync.Map

// FreeAddr returns an unused loopback address. The port lies below the range
// that the kernel gives to outgoing connections, so that it is still free when
// a stopped process starts again.
func FreeAddr() (string, error) {
	var err error
	for range 200 {
		addr := net.JoinHostPort("127.0.0.1", strconv.Itoa(10000+rand.IntN(22000)))
		if _, taken := takenPorts.LoadOrStore(addr, true); taken {
			continue
		}
		var listener net.Listener
		if listener, err = net.Listen("tcp", addr); err == nil {
			return addr, listener.Close()
		}
	}
	return "", fmt.Errorf("no free port on the loopback interface: %w", err)
}
