package credential

import (
	"context"
	"fmt"
	"net/url"
	"sync"
	"time"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

// retryBackoff spaces the runs of a program that fails, or whose logins are refused.
var retryBackoff = fault.Backoff{First: time.Second, Max: 30 * time.Second}

// Provider is one program, with the logins that it has given. It is safe for concurrent use.
type Provider struct {
	spec      Spec
	addresses []*url.URL
	now       func() time.Time

	mu sync.Mutex
	// cached is by what the program is asked for, which is a listed host or nothing.
	cached map[string]*cached
}

// Login is what a program has answered. It is never changed.
type Login struct {
	// Username is empty for an ExecCredential, whose Secret is a bearer token.
	Username, Secret string
	// ClientCert and ClientKey are PEM.
	ClientCert, ClientKey []byte

	obtained, ends time.Time
}

// String keeps the login out of anything that prints it.
func (*Login) String() string { return "credential.Login{...}" }

// Error says that a provider has given no login.
type Error struct {
	Provider string
	Err      error
}

func (e *Error) Error() string {
	return fmt.Sprintf("credential provider %q failed: %v", e.Provider, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

type cached struct {
	login *Login
	// runAt is when the program may run again: for a renewal, or after a failure.
	runAt time.Time
	// running is closed when the program that runs has ended, and is nil while none does.
	running chan struct{}
	err     error
	// failures counts the runs that have failed in a row, and refusals the logins that were refused before their time.
	failures, refusals int
}

// question is all that the program learns of who asks. It comes from the operator's list, never from a tenant's text.
func (p *Provider) question(u *url.URL) string {
	for _, listed := range p.addresses {
		if p.spec.Protocol == DockerHelper && origin(listed) == origin(u) {
			return listed.Host
		}
	}
	return ""
}

// Login returns a login for a listed host. It waits for the program only if there is none that is still good.
// One that has passed four fifths of its life is renewed meanwhile, and stays in use while that fails.
func (p *Provider) Login(ctx context.Context, u *url.URL) (*Login, error) {
	if !p.ListsHost(u) {
		return nil, p.NotListed(u)
	}
	for question := p.question(u); ; {
		login, running, err := p.current(question)
		if running == nil {
			return login, err
		}
		select {
		case <-running:
		case <-ctx.Done():
			return nil, &Error{p.spec.Name, fmt.Errorf("it has not answered in time: %w", context.Cause(ctx))}
		}
	}
}

// current starts the program if that is due, and returns one of a login, a run to wait for, and the last failure.
func (p *Provider) current(question string) (*Login, <-chan struct{}, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c, now := p.cached[question], p.now()
	if c == nil {
		c = &cached{}
		p.cached[question] = c
	}
	if c.running == nil && !now.Before(c.runAt) {
		c.running = make(chan struct{})
		go p.renew(question, c)
	}
	switch {
	case c.login != nil && now.Before(c.login.ends):
		return c.login, nil, nil
	case c.running != nil:
		return nil, c.running, nil
	}
	return nil, nil, c.err
}

func (p *Provider) renew(question string, c *cached) {
	login, err := p.run(question)
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.now()
	if err != nil {
		c.err, c.runAt = &Error{p.spec.Name, err}, now.Add(retryBackoff.Delay(c.failures))
		c.failures++
	} else {
		life := login.ends.Sub(now)
		// The margin is for a request that is on its way when the login ends.
		login.obtained, login.ends = now, login.ends.Add(-min(life/10, 10*time.Second))
		if c.login != nil && !now.Before(c.login.obtained.Add(retryBackoff.Max*2)) {
			c.refusals = 0
		}
		c.login, c.runAt, c.err, c.failures = login, now.Add(life*4/5), nil, 0
	}
	close(c.running)
	c.running = nil
}

// Refused says that a server did not take a login, which is then renewed early. It stays in use until then,
// since the other servers that share it may well take it.
func (p *Provider) Refused(u *url.URL, login *Login) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.cached[p.question(u)]
	if c == nil || c.login != login || c.err != nil {
		return
	}
	if soon := login.obtained.Add(retryBackoff.Delay(c.refusals)); soon.Before(c.runAt) {
		c.runAt = soon
		c.refusals++
	}
}
