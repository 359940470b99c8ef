package isolate

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

// job is one call, encoded.
type job struct {
	name             string
	shared, in       []byte
	sharedSum, inSum digest
	get              Get
	caller           caller
	// failFast is set for a caller that holds up others while it waits.
	failFast bool
	// readCluster is set once the outcome may depend on the caller's cluster.
	readCluster bool
}

// child is the parent's side of a child process.
type child struct {
	cmd               *exec.Cmd
	requests, results *os.File
	writer            *bufio.Writer
	reader            *bufio.Reader
	stderr            firstBytes
	limits            Limits
	idleTimer         *time.Timer
}

// firstBytes keeps the start of what Go's runtime says as it gives up. That is never shown, since a panic may
// quote the input.
type firstBytes []byte

func (b *firstBytes) Write(p []byte) (int, error) {
	*b = append(*b, p[:min(len(p), 4096-len(*b))]...)
	return len(p), nil
}

func startChild(limits Limits) (*child, error) {
	// This name is the running binary even after its file has been replaced.
	binary := "/proc/self/exe"
	if _, err := os.Stat(binary); err != nil {
		if binary, err = os.Executable(); err != nil {
			return nil, err
		}
	}
	childIn, requests, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	results, childOut, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, childIn.Close(), requests.Close())
	}
	c := &child{
		requests: requests, results: results, limits: limits,
		writer: bufio.NewWriter(requests), reader: bufio.NewReader(results),
	}
	c.cmd = &exec.Cmd{
		Path: binary, Args: []string{os.Args[0], childArgument},
		// The standard streams would not do: a host's packages may print as they initialise.
		ExtraFiles: []*os.File{childIn, childOut}, Stderr: &c.stderr,
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true},
	}
	err = c.cmd.Start()
	_, _ = childIn.Close(), childOut.Close() // the child has its own
	if err != nil {
		return nil, errors.Join(err, requests.Close(), results.Close())
	}
	return c, nil
}

func (c *child) kill() { _ = c.cmd.Process.Kill() } // it may have ended by itself

// end returns once the process is gone.
func (c *child) end() {
	c.kill()
	_ = c.cmd.Wait() // ProcessState tells the rest
	_, _ = c.requests.Close(), c.results.Close()
}

// errLookupCutOff is a call that was stopped while its parent read from the cluster for it.
var errLookupCutOff = errors.New("a lookup was cut off")

// call returns the frame that ends the job. After an error the child is of no more use.
func (c *child) call(ctx context.Context, j *job, onUsage func(usage)) (frame, error) {
	cancelKill := context.AfterFunc(ctx, c.kill)
	last, err := c.exchange(ctx, j, onUsage)
	if !cancelKill() && err == nil {
		err = ctx.Err()
	}
	return last, err
}

func (c *child) exchange(ctx context.Context, j *job, onUsage func(usage)) (frame, error) {
	err := writeValue(c.writer, kindRequest, request{Name: j.name, SharedSum: j.sharedSum, In: j.in, Limits: c.limits})
	for err == nil {
		var f frame
		if f, err = readFrame(c.reader); err != nil {
			break
		}
		switch f.kind {
		case kindNeedShared:
			err = writeFrame(c.writer, kindShared, j.shared)
		case kindGet:
			err = c.answer(ctx, j, string(f.data))
		case kindUsage:
			var used usage
			err = decoding.Unmarshal(f.data, &used)
			onUsage(used)
		default:
			return f, nil
		}
	}
	return frame{}, err
}

func (c *child) answer(ctx context.Context, j *job, path string) error {
	j.readCluster = true
	response, err := j.get(ctx, path)
	switch {
	case ctx.Err() != nil:
		return errLookupCutOff
	case err != nil:
		return writeFrame(c.writer, kindGetFailed, []byte(err.Error()))
	}
	return writeValue(c.writer, kindResponse, response)
}

// failure explains why a child that has ended gave no result, where its parent did not stop it.
func (c *child) failure(name string, err error) error {
	printed := func(text string) bool { return bytes.Contains(c.stderr, []byte(text)) }
	switch code := c.cmd.ProcessState.ExitCode(); {
	case code == exitMemory, printed("stack overflow"), printed("out of memory"), printed("cannot allocate memory"):
		return c.limits.memoryExceeded(name)
	case code == exitTime:
		return c.limits.timeExceeded(name)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, syscall.EPIPE):
		return stopped{fmt.Errorf("the process for %s ended without a result (%s): if the system killed it, "+
			"give Drover more memory, or lower the limit of %s (--render-memory)", name, c.cmd.ProcessState, c.limits.memory())}
	}
	return stopped{fault.Permanent("%s: %w", name, err)}
}
