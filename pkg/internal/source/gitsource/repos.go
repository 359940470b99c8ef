// Package gitsource reads commits of remote Git repositories. It downloads as little as the host allows,
// keeps that compressed and within limits, and shares it among callers with the same credentials.
package gitsource

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	utilcache "k8s.io/apimachinery/pkg/util/cache"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/kube/work"
)

const (
	dialTimeout         = 20 * time.Second
	maxAdvertisement    = 64 << 20
	maxFileSize         = 100 << 20
	maxDirectorySize    = 32 << 20
	maxDepth            = 128
	maxSubmodules       = 200
	maxSubmoduleNesting = 10
)

// Limits bound the reading of one commit. A zero field takes its default.
type Limits struct {
	// Download is the bytes received from one repository. Each submodule has as many.
	Download int64
	// Unpacked is the size of the Git objects in one download. They are never in memory together.
	Unpacked int64
	// Disk is the size of the temporary files of all commits together.
	Disk int64
	// Files counts the entries of the directories that are read.
	Files int
	// Time is for one download or one list of branches.
	Time time.Duration
	// Silence is how long a server may send nothing once its answer has begun.
	Silence time.Duration
}

// Options configure Repos. The zero value works.
type Options struct {
	Limits Limits
	// OnFetch is called after each exchange with a server, with the kind "git-refs" or "git".
	OnFetch func(kind string, err error)
	// Proxy defaults to the HTTPS_PROXY, HTTP_PROXY and NO_PROXY variables. SSH goes as HTTPS does.
	Proxy func(*http.Request) (*url.URL, error)
}

// Repos reads repositories. A process needs one.
type Repos struct {
	limits   Limits
	onFetch  func(kind string, err error)
	proxy    func(*http.Request) (*url.URL, error)
	listings shared[*packp.AdvRefs]
	tokens   shared[string]
	space    space
	// keep is how long a commit that nobody reads stays, for the other GitRepos of its repository.
	keep time.Duration

	mu        sync.Mutex
	snapshots map[string]*snapshot
	// listsAll is true for the origins that speak version 0, where one answer serves every Ref.
	listsAll map[string]bool
}

func New(o Options) *Repos {
	limits := Limits{
		Download: cmp.Or(o.Limits.Download, 2<<30),
		Unpacked: cmp.Or(o.Limits.Unpacked, 16<<30),
		Disk:     cmp.Or(o.Limits.Disk, 4<<30),
		Files:    cmp.Or(o.Limits.Files, 500_000),
		Time:     cmp.Or(o.Limits.Time, 5*time.Minute),
		Silence:  cmp.Or(o.Limits.Silence, time.Minute),
	}
	if o.OnFetch == nil {
		o.OnFetch = func(string, error) {}
	}
	if o.Proxy == nil {
		o.Proxy = http.ProxyFromEnvironment
	}
	return &Repos{
		limits:    limits,
		onFetch:   o.OnFetch,
		proxy:     o.Proxy,
		listings:  shared[*packp.AdvRefs]{timeout: limits.Time, keep: 10 * time.Minute, results: utilcache.NewExpiring()},
		tokens:    shared[string]{timeout: limits.Time, keep: tokenReuse, results: utilcache.NewExpiring()},
		space:     space{diskLimit: limits.Disk},
		keep:      time.Minute,
		snapshots: map[string]*snapshot{},
		listsAll:  map[string]bool{},
	}
}

// Head is where a Ref pointed at some moment.
type Head struct {
	// Commit is abbreviated if the Ref is an abbreviated ID.
	Commit string
	At     time.Time
}

// Resolve finds the commit of ref. An answer that another caller asked for at
// or after since is good enough.
func (r *Repos) Resolve(ctx context.Context, u URL, ref Ref, a Access, since time.Time) (Head, error) {
	if ref.Fixed() {
		return Head{Commit: strings.ToLower(ref.Revision), At: time.Now()}, nil
	}
	prefixes := ref.prefixes()
	r.mu.Lock()
	if r.listsAll[u.origin()] {
		prefixes = nil
	}
	r.mu.Unlock()
	key := a.key(u) + strings.Join(prefixes, " ")
	refs, at, err := r.listings.get(ctx, key, since, func(ctx context.Context) (*packp.AdvRefs, error) {
		refs, err := r.list(ctx, u, a, prefixes)
		r.report(ctx, "git-refs", err)
		return refs, err
	})
	head := Head{At: at}
	if err == nil {
		head.Commit, err = ref.commitIn(refs)
	}
	if err != nil {
		return head, fmt.Errorf("%s: %w", u, err)
	}
	return head, nil
}

func (r *Repos) list(ctx context.Context, u URL, a Access, prefixes []string) (*packp.AdvRefs, error) {
	s, err := r.open(ctx, u, a)
	if err != nil {
		return nil, err
	}
	defer s.close()
	r.mu.Lock()
	r.listsAll[u.origin()] = s.refs != nil
	r.mu.Unlock()
	return s.list(prefixes)
}

// Fetch returns the files of a commit, with its submodules, which can be read until ctx ends.
// Credentials go only to the scheme, host and port of u.
//
// paths are shell patterns for the directories that will be read, and default to all. Where the host
// can filter, other files and large ones are downloaded only if they are read too.
func (r *Repos) Fetch(ctx context.Context, u URL, commit string, a Access, paths ...string) (*Tree, error) {
	if !commitID.MatchString(commit) {
		return nil, fault.Permanent("%q is not a commit ID", commit)
	}
	var patterns []string
	for _, name := range paths {
		patterns = append(patterns, path.Join(".", name))
	}
	narrow := len(patterns) > 0 && !slices.Contains(patterns, ".")
	if !narrow {
		patterns = []string{"."}
	}

	t := &Tree{ctx: ctx, repos: r, root: &node{name: ".", mode: directoryMode}}
	t.root.in = &checkout{snapshot: r.snapshotOf(ctx, u, strings.ToLower(commit), a), top: t.root}
	var err error
	if t.Commit, t.root.id, err = t.root.in.load(ctx, narrow); err == nil {
		t.Description, err = t.root.in.description, t.prefetch(patterns)
	}
	if err != nil {
		return nil, fetchError(u, commit, err)
	}
	return t, nil
}

func fetchError(u URL, commit string, err error) error {
	return fmt.Errorf("fetching commit %.12s of %s: %w", commit, u, err)
}

// shared lets callers with one key share one piece of work and its result.
type shared[T any] struct {
	timeout time.Duration
	// keep is how long a result is remembered. Failures are not.
	keep time.Duration

	flights work.Flights[result[T]]
	results *utilcache.Expiring
}

type result[T any] struct {
	value T
	began time.Time
}

// get returns the result of work that began no earlier than since, and when it began. The work ends with its last caller.
func (s *shared[T]) get(ctx context.Context, key string, since time.Time, do func(context.Context) (T, error)) (T, time.Time, error) {
	if now := time.Now(); since.After(now) {
		since = now
	}
	for {
		flight := s.flights.Join(ctx, key, func(ctx context.Context, flight *work.Flight[result[T]]) (result[T], error) {
			if known, ok := s.results.Get(key); ok && !known.(result[T]).began.Before(since) {
				return known.(result[T]), nil
			}
			fresh := result[T]{began: flight.Began}
			err := withinLimit(ctx, s.timeout, func(ctx context.Context) (err error) {
				fresh.value, err = do(ctx)
				return err
			})
			if err == nil {
				s.results.Set(key, fresh, s.keep)
			}
			return fresh, err
		})
		if !flight.Wait(ctx, nil) {
			flight.Abandon()
			var none T
			return none, time.Now(), ctx.Err()
		}
		// Stale work is awaited rather than overtaken: one request at a time per key.
		if got := flight.Value; !got.began.Before(since) {
			return got.value, got.began, flight.Err
		}
	}
}

// withinLimit runs do for at most limit, and keeps a panic over a server's bytes from ending the process.
func withinLimit(ctx context.Context, limit time.Duration, do func(context.Context) error) (err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("timed out at the limit of %s", limit))
	defer cancel()
	defer fault.Recover(&err, "the server's answer could not be read")
	return explainTimeout(ctx, do(ctx))
}

// explainTimeout replaces whatever broke when ctx ended with the reason that it ended.
func explainTimeout(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// report calls Options.OnFetch, unless its caller has left.
func (r *Repos) report(ctx context.Context, kind string, err error) {
	if !errors.Is(ctx.Err(), context.Canceled) {
		r.onFetch(kind, err)
	}
}
