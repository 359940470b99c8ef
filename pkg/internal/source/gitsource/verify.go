package gitsource

import (
	"context"
	"fmt"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/signature"
)

// Verify checks that one of the keys has signed the commit, or else the tag that revision names, if it names one.
// Every file and submodule is read by an ID that follows from the commit's, so that covers them all.
func (t *Tree) Verify(revision string, keys *signature.Keys) error {
	in, ref := t.root.in, Ref{Revision: revision}
	id := plumbing.NewHash(t.Commit)
	commit, _, err := in.read(t.ctx, object{id: id, kind: plumbing.CommitObject, limit: maxDirectorySize})
	if err != nil {
		return fetchError(in.url, t.Commit, err)
	}
	refusal := keys.Commit(commit)
	if refusal == nil {
		return nil
	}
	refusal = fmt.Errorf("checking the signature of commit %.12s of %s: %w", t.Commit, in.url, refusal)
	if revision == "" || ref.Fixed() {
		if signature.IsUnsigned(refusal) {
			// Any other verdict may change with the time or with a tag.
			return fault.Permanent("%w", refusal)
		}
		return refusal
	}

	var name string
	var tag []byte
	err = in.use(t.ctx, func(ctx context.Context) (err error) {
		name, tag, err = in.readTag(ctx, ref)
		return err
	})
	switch {
	case err != nil:
		return fmt.Errorf("fetching tag %s of %s for its signature: %w", revision, in.url, err)
	case tag == nil:
		return refusal
	}
	if err = keys.Tag(tag, name, t.Commit); err == nil {
		return nil
	} else if signature.IsUnsigned(err) && !signature.IsUnsigned(refusal) {
		return refusal
	}
	return fmt.Errorf("checking the signature of tag %s of %s, at commit %.12s: %w", name, in.url, t.Commit, err)
}

// readTag returns the annotated tag that ref names, or nil unless there is one that points to this commit.
func (s *snapshot) readTag(ctx context.Context, ref Ref) (name string, data []byte, err error) {
	server, err := s.repos.open(ctx, s.url, s.access)
	if err != nil {
		return "", nil, err
	}
	refs, err := server.list(ref.prefixes())
	server.close()
	if err != nil {
		return "", nil, err
	}
	for _, full := range ref.names() {
		name, isTag := strings.CutPrefix(full, "refs/tags/")
		if !isTag || refs.Peeled[full].String() != s.commit {
			continue
		}
		id := refs.References[full]
		p, index, err := s.locate(ctx, id)
		if p == nil && err == nil {
			request := packRequest{wants: []plumbing.Hash{id}, shallow: true, filter: s.filter}
			if _, err = s.fetchMore(ctx, request); err == nil {
				p, index, err = s.locate(ctx, id)
			}
		}
		switch {
		case err != nil:
			return "", nil, err
		case p == nil || p.objects[index].kind != plumbing.TagObject:
			return "", nil, fmt.Errorf("the server did not send the tag %s", id)
		case p.objects[index].size > maxDirectorySize:
			return "", nil, fmt.Errorf("its message exceeds the limit of %s", sizeText(maxDirectorySize))
		}
		data, err = p.read(ctx, index)
		return name, data, err
	}
	return "", nil, nil
}
