package gitsource

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

// snapshot is the objects of one commit that have been downloaded so far. Callers with the same credentials share it.
type snapshot struct {
	repos  *Repos
	url    URL
	access Access
	// users and expiry are under the lock of repos.
	users  int
	expiry *time.Timer

	// lock guards the rest, and is a channel so that waiting for it can be cancelled. Its holder downloads
	// under its own context, so a download ends with the caller that needs it.
	lock chan struct{}
	// commit is abbreviated, if it was given so, until root is known.
	commit string
	root   plumbing.Hash
	// description is set along with root, and then never changes.
	description Description
	packs       []*pack
	// filter is what left files out of the commit's download. With none, all are here.
	filter string
	// anyObject says that the server takes requests for single directories and files.
	anyObject  bool
	prefetched map[plumbing.Hash]bool
	downloaded int64
	// failure answers those who were already waiting at failedAt, so that they do not each try in turn.
	failure  error
	failedAt time.Time
}

// snapshotOf returns the shared snapshot of a commit, which lasts at least as long as ctx.
func (r *Repos) snapshotOf(ctx context.Context, u URL, commit string, a Access) *snapshot {
	key := a.key(u) + commit
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.snapshots[key]
	if s == nil {
		s = &snapshot{repos: r, url: u, access: a, commit: commit, lock: make(chan struct{}, 1), prefetched: map[plumbing.Hash]bool{}}
		r.snapshots[key] = s
	}
	if s.users++; s.expiry != nil {
		s.expiry.Stop()
	}
	context.AfterFunc(ctx, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if s.users--; s.users == 0 {
			s.expiry = time.AfterFunc(r.keep, func() { r.expire(key, s) })
		}
	})
	return s
}

func (r *Repos) expire(key string, s *snapshot) {
	r.mu.Lock()
	unused := s.users == 0 && r.snapshots[key] == s
	if unused {
		delete(r.snapshots, key)
	}
	r.mu.Unlock()
	if unused {
		s.lock <- struct{}{} // for good: every user's context has ended
		for _, p := range s.packs {
			p.spool.close()
		}
	}
}

// use runs do under the lock, and within the time limit.
func (s *snapshot) use(ctx context.Context, do func(context.Context) error) error {
	select {
	case s.lock <- struct{}{}:
		defer func() { <-s.lock }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return withinLimit(ctx, s.repos.limits.Time, do)
}

// load downloads the commit unless it is there, and returns its whole ID and its root directory.
// With narrow, only a part of its files is expected to be read.
func (s *snapshot) load(ctx context.Context, narrow bool) (commit string, root plumbing.Hash, err error) {
	asked := time.Now()
	err = s.use(ctx, func(limited context.Context) error {
		if s.root.IsZero() && s.failedAt.Before(asked) {
			if s.failure = s.fetchCommit(limited, narrow, true); ctx.Err() == nil {
				s.failure, s.failedAt = explainTimeout(limited, s.failure), time.Now()
			}
		}
		if s.root.IsZero() {
			return s.failure
		}
		commit, root = s.commit, s.root
		return nil
	})
	return commit, root, err
}

// locate returns a nil pack for an object that has not been downloaded.
func (s *snapshot) locate(ctx context.Context, id plumbing.Hash) (*pack, int32, error) {
	for _, p := range s.packs {
		if index, ok := p.byID[id]; ok {
			return p, index, nil
		}
	}
	for _, p := range s.packs {
		if index, ok, err := p.find(ctx, id); ok || err != nil {
			return p, index, err
		}
	}
	return nil, 0, nil
}

// object describes what is asked of a snapshot.
type object struct {
	id   plumbing.Hash
	kind plumbing.ObjectType
	// limit is the size above which only the size is returned.
	limit int64
	// missed, if set, is called before a download, and may return a directory whose files should come along.
	missed func() plumbing.Hash
}

// read returns an object, and downloads it if need be.
func (s *snapshot) read(ctx context.Context, o object) (data []byte, size int64, err error) {
	err = s.use(ctx, func(ctx context.Context) error {
		p, index, err := s.obtain(ctx, o)
		switch {
		case err != nil:
			return err
		case p == nil || p.objects[index].kind != o.kind:
			return fmt.Errorf("the server did not send the %s %s", o.kind, o.id)
		}
		if size = p.objects[index].size; size <= o.limit {
			data, err = p.read(ctx, index)
		}
		return err
	})
	return data, size, err
}

// obtain tries ever larger downloads until it has the object.
func (s *snapshot) obtain(ctx context.Context, o object) (*pack, int32, error) {
	p, index, err := s.locate(ctx, o.id)
	missing := func() bool { return p == nil && err == nil && s.filter != "" }
	if missing() && o.missed != nil {
		if err = s.fetchDirectories(ctx, o.missed()); err == nil {
			p, index, err = s.locate(ctx, o.id)
		}
	}
	if missing() && s.anyObject {
		if _, err = s.fetchMore(ctx, packRequest{wants: []plumbing.Hash{o.id}}); err == nil {
			p, index, err = s.locate(ctx, o.id)
		}
	}
	if missing() {
		if err = s.fetchCommit(ctx, false, false); err == nil {
			p, index, err = s.locate(ctx, o.id)
		}
	}
	return p, index, err
}

// findRoot completes the commit's ID from a pack, and reads its root directory's.
func (s *snapshot) findRoot(ctx context.Context, p *pack) error {
	var matches []plumbing.Hash
	for id, index := range p.byID {
		if p.objects[index].kind == plumbing.CommitObject && strings.HasPrefix(id.String(), s.commit) {
			matches = append(matches, id)
		}
	}
	switch {
	case len(matches) == 0:
		return fmt.Errorf("commit %s not found on any branch or tag", s.commit)
	case len(matches) > 1:
		return fault.Permanent("%d commits start with %s: give the whole ID", len(matches), s.commit)
	case p.objects[p.byID[matches[0]]].size > maxDirectorySize:
		return fault.Permanent("the commit's message exceeds the limit of %s", sizeText(maxDirectorySize))
	}
	data, err := p.read(ctx, p.byID[matches[0]])
	if err != nil {
		return err
	}
	line, _, _ := bytes.Cut(data, []byte("\n"))
	root, ok := strings.CutPrefix(string(line), "tree ")
	if !ok || !plumbing.IsHash(root) || plumbing.NewHash(root).IsZero() {
		return fault.Permanent("commit %s is malformed", matches[0])
	}
	// A second download of the commit must write nothing, since Fetch reads the description without the lock.
	if s.root.IsZero() {
		s.commit, s.root, s.description = matches[0].String(), plumbing.NewHash(root), describeCommit(data)
	}
	return nil
}
