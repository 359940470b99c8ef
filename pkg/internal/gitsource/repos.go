// Package gitsource fetches commits from remote Git repositories into memory,
// within limits, and shares the work among callers with the same credentials.
package gitsource

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/drover-io/drover/pkg/internal/fault"
)

const (
	dialTimeout         = 20 * time.Second
	listTimeout         = 30 * time.Second
	maxAdvertisement    = 64 << 20
	maxDepth            = 128
	maxSubmodules       = 200
	maxSubmoduleNesting = 10
	cacheBytes          = 256 << 20
)

// Limits bound one fetch, submodules included. A zero field takes its default.
type Limits struct {
	// Download is the bytes received.
	Download int64
	// Unpacked is the size of the Git objects that they hold.
	Unpacked int64
	// Files counts files and directories.
	Files int
	Time  time.Duration
	// Silence is how long a server may send nothing.
	Silence time.Duration
}

// Options configure Repos. The zero value works.
type Options struct {
	Limits Limits
	// OnFetch is told of each conversation with a server: "git-refs" or "git".
	OnFetch func(kind string, err error)
}

// Repos reads repositories. A process needs one.
type Repos struct {
	limits   Limits
	onFetch  func(kind string, err error)
	listings shared[listing]
	trees    shared[*Tree]
	tokens   shared[string]
}

// New returns an empty Repos.
func New(o Options) *Repos {
	limits := Limits{
		Download: cmp.Or(o.Limits.Download, 256<<20),
		Unpacked: cmp.Or(o.Limits.Unpacked, 512<<20),
		Files:    cmp.Or(o.Limits.Files, 500_000),
		Time:     cmp.Or(o.Limits.Time, 5*time.Minute),
		// Between dialTimeout and listTimeout, so that the same trouble always gives the same error.
		Silence: cmp.Or(o.Limits.Silence, 25*time.Second),
	}
	if o.OnFetch == nil {
		o.OnFetch = func(string, error) {}
	}
	return &Repos{
		limits:   limits,
		onFetch:  o.OnFetch,
		listings: shared[listing]{timeout: min(listTimeout, limits.Time), keep: 10 * time.Minute},
		tokens:   shared[string]{timeout: listTimeout, keep: tokenReuse},
		trees: shared[*Tree]{timeout: limits.Time, keep: 5 * time.Minute,
			weigh: func(t *Tree) int64 { return t.size }, capacity: cacheBytes},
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
	refs, at, err := r.listings.get(ctx, a.key(u), since, func(ctx context.Context) (listing, error) {
		s, err := r.open(ctx, u, a)
		r.onFetch("git-refs", err)
		if err != nil {
			return listing{}, err
		}
		defer s.close()
		return listingOf(s.refs), nil
	})
	head := Head{At: at}
	if err == nil {
		head.Commit, err = refs.find(ref)
	}
	if err != nil {
		return head, fmt.Errorf("%s: %w", u, err)
	}
	return head, nil
}

// Fetch returns the files of a commit, with its submodules. Credentials go only
// to the scheme, host and port of u.
func (r *Repos) Fetch(ctx context.Context, u URL, commit string, a Access) (*Tree, error) {
	if !commitID.MatchString(commit) {
		return nil, fault.Permanent("%q is not a commit ID", commit)
	}
	tree, _, err := r.trees.get(ctx, a.key(u)+commit, time.Time{}, func(ctx context.Context) (*Tree, error) {
		c := checkout{repos: r, origin: u, access: a, left: budget{Limits: r.limits, limits: r.limits, submodules: maxSubmodules}}
		root := newDir(".")
		id, err := c.repository(ctx, root, u, strings.ToLower(commit), 0)
		r.onFetch("git", err)
		return &Tree{Commit: id, root: root, size: r.limits.Unpacked - c.left.Unpacked + int64(r.limits.Files-c.left.Files)*objectOverhead}, err
	})
	if err != nil {
		return nil, fmt.Errorf("fetching commit %.12s of %s: %w", commit, u, err)
	}
	return tree, nil
}

// budget is what a fetch may still use.
type budget struct {
	Limits
	submodules int
	limits     Limits
}

func (b *budget) unpack(size uint64) error {
	if size > uint64(b.Unpacked) {
		return fault.Permanent("the files exceed the limit of %s once unpacked: keep large files in another repository", sizeText(b.limits.Unpacked))
	}
	b.Unpacked -= int64(size)
	return nil
}
