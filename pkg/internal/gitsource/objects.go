package gitsource

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/storage/memory"

	"github.com/drover-io/drover/pkg/internal/fault"
)

// download fetches one commit, without its history where the server allows it.
func (r *Repos) download(ctx context.Context, u URL, commit string, a Access, left *budget) (*memory.Storage, *object.Commit, error) {
	pack, err := r.packOf(ctx, u, commit, a, left)
	if err != nil {
		return nil, nil, err
	}
	if err := measure(ctx, pack, left); err != nil {
		return nil, nil, err
	}
	store := memory.NewStorage()
	if err := packfile.UpdateObjectStorage(store, bytes.NewReader(pack)); err != nil {
		return nil, nil, fmt.Errorf("unpacking: %w", err)
	}
	found, err := findCommit(store, commit)
	return store, found, err
}

func (r *Repos) packOf(ctx context.Context, u URL, commit string, a Access, left *budget) ([]byte, error) {
	s, err := r.open(ctx, u, a)
	if err != nil {
		return nil, err
	}
	defer s.close()
	if hash, ok := tip(s.refs, commit); ok {
		return s.pack(ctx, []plumbing.Hash{hash}, true, left)
	}
	if plumbing.IsHash(commit) && s.refs.Capabilities.Supports(capability.AllowReachableSHA1InWant) {
		return s.pack(ctx, []plumbing.Hash{plumbing.NewHash(commit)}, true, left)
	}
	return s.pack(ctx, everything(s.refs), false, left)
}

// objectOverhead is charged per object, so that empty ones count too.
const objectOverhead = 256

// measure charges what the pack unpacks to before any of it is kept. go-git
// would allocate whatever the pack declares.
func measure(ctx context.Context, pack []byte, left *budget) error {
	scanner := packfile.NewScanner(bytes.NewReader(pack))
	_, count, err := scanner.Header()
	if err != nil {
		return fmt.Errorf("unpacking: %w", err)
	}
	var delta bytes.Buffer
	for range count {
		if err := ctx.Err(); err != nil {
			return err
		}
		header, err := scanner.NextObjectHeader()
		if err != nil {
			return fmt.Errorf("unpacking: %w", err)
		}
		if err := left.unpack(uint64(header.Length) + objectOverhead); err != nil {
			return err
		}
		delta.Reset()
		sink := io.Discard
		if header.Type.IsDelta() {
			sink = &delta
		}
		if _, _, err := scanner.NextObject(sink); err != nil {
			return fmt.Errorf("unpacking: %w", err)
		}
		if header.Type.IsDelta() {
			// A delta opens with the sizes of its base and of its result.
			_, baseErr := binary.ReadUvarint(&delta)
			size, sizeErr := binary.ReadUvarint(&delta)
			if baseErr != nil || sizeErr != nil {
				return errors.New("unpacking: a delta is malformed")
			}
			if err := left.unpack(size); err != nil {
				return err
			}
		}
	}
	return nil
}

func findCommit(store *memory.Storage, id string) (*object.Commit, error) {
	var matches []plumbing.Hash
	for hash := range store.Commits {
		if strings.HasPrefix(hash.String(), id) {
			matches = append(matches, hash)
		}
	}
	switch len(matches) {
	case 0:
		return nil, fmt.Errorf("commit %s not found on any branch or tag", id)
	case 1:
		return object.GetCommit(store, matches[0])
	}
	return nil, fault.Permanent("%d commits start with %s: give the whole ID", len(matches), id)
}
