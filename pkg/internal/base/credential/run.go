package credential

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	clientauthentication "k8s.io/client-go/pkg/apis/clientauthentication/v1"
)

const (
	maxAnswer = 1 << 20
	// minLife keeps a program that hands out dying logins from being run without a pause.
	minLife  = time.Second
	execInfo = `{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","spec":{"interactive":false}}`
)

// run asks the program. Its errors quote nothing that the program has written, since any of that may be a secret.
func (p *Provider) run(question string) (*Login, error) {
	// Many callers share a run, so it is none of theirs to cancel.
	ctx, cancel := context.WithTimeout(context.Background(), p.spec.Timeout.Duration)
	defer cancel()
	args, env, parse := p.spec.Args, os.Environ(), parseExecCredential
	if p.spec.Protocol == DockerHelper {
		args, parse = append(slices.Clip(args), "get"), parseDockerLogin
	} else {
		env = append(env, "KUBERNETES_EXEC_INFO="+execInfo)
	}
	for name, value := range p.spec.Env {
		env = append(env, name+"="+value)
	}
	answer := &limitedBuffer{exceeded: cancel}
	cmd := exec.CommandContext(ctx, p.spec.Command, args...)
	// WaitDelay is for a program that leaves a child behind with its output open.
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.WaitDelay = env, strings.NewReader(question), answer, time.Second
	// A timeout ends what a script has started too.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }

	err := cmd.Run()
	switch exit, exited := errors.AsType[*exec.ExitError](err); {
	case len(answer.data) > maxAnswer:
		return nil, fmt.Errorf("its answer exceeds the limit of %d MiB", maxAnswer>>20)
	case err != nil && ctx.Err() != nil:
		return nil, fmt.Errorf("it did not end within its timeout of %s", p.spec.Timeout.Duration)
	case exited:
		return nil, fmt.Errorf("%s; what it wrote may be secret and is not shown, so run its command to see why", exit)
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		return nil, fmt.Errorf("it cannot be started: %w", err)
	}
	login, err := parse(answer.data)
	if err != nil {
		return nil, err
	}
	if login.ends.IsZero() {
		login.ends = p.now().Add(max(p.spec.Lifetime.Duration, minLife))
	} else if login.ends.Before(p.now().Add(minLife)) {
		return nil, errors.New("its login has expired already: check the clocks")
	}
	return login, nil
}

type limitedBuffer struct {
	data     []byte
	exceeded func()
}

func (b *limitedBuffer) Write(p []byte) (int, error) {
	if len(b.data) > maxAnswer {
		b.exceeded()
	} else {
		b.data = append(b.data, p...)
	}
	return len(p), nil
}

// parseExecCredential takes v1 and v1beta1, which have the same fields.
func parseExecCredential(data []byte) (*Login, error) {
	var answer clientauthentication.ExecCredential
	if json.Unmarshal(data, &answer) != nil || answer.Kind != "ExecCredential" || answer.Status == nil {
		return nil, errors.New("its answer is not an ExecCredential in JSON, with a status")
	}
	status := answer.Status
	login := &Login{Secret: status.Token}
	if status.ExpirationTimestamp != nil {
		login.ends = status.ExpirationTimestamp.Time
	}
	if cmp.Or(status.ClientCertificateData, status.ClientKeyData) != "" {
		login.ClientCert, login.ClientKey = []byte(status.ClientCertificateData), []byte(status.ClientKeyData)
		if _, err := tls.X509KeyPair(login.ClientCert, login.ClientKey); err != nil {
			return nil, errors.New("its answer does not hold a PEM certificate together with its key")
		}
	} else if login.Secret == "" {
		return nil, errors.New("its answer has neither a token nor a certificate")
	}
	return login, nil
}

func parseDockerLogin(data []byte) (*Login, error) {
	var answer struct{ Username, Secret string }
	if json.Unmarshal(data, &answer) != nil || answer.Secret == "" {
		return nil, errors.New("its answer is not JSON with a Username and a Secret")
	}
	return &Login{Username: answer.Username, Secret: answer.Secret}, nil
}
