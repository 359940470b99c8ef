package gitsource

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

// The filters that a host is asked for. What they leave out is downloaded when it is read.
const (
	noFiles    = "blob:none"
	smallFiles = "blob:limit=1048576"
)

const remedyLarge = "keep large files in another repository, or let the host filter (uploadpack.allowFilter)"

// fetchCommit downloads the commit with its directories. It asks for the least first, and for more as the server refuses:
// what a host advertises does not tell what it serves. Azure DevOps, for one, serves any commit by its ID.
func (s *snapshot) fetchCommit(ctx context.Context, narrow, mayFilter bool) (err error) {
	for _, byID := range []bool{true, false} {
		if byID && !plumbing.IsHash(s.commit) {
			continue
		}
		for _, filtered := range []bool{true, false} {
			if filtered && !mayFilter {
				continue
			}
			var request packRequest
			var p *pack
			p, err = s.download(ctx, func(server *session) (_ packRequest, err error) {
				request, err = s.commitRequest(server, byID)
				if s.anyObject = server.servesAnyObject(); filtered && server.can(capability.Filter) {
					if request.filter = smallFiles; s.anyObject && (narrow || !request.shallow) {
						request.filter = noFiles
					}
				}
				return request, err
			})
			if err == nil {
				if err = s.findRoot(ctx, p); err != nil {
					p.spool.close()
					return err
				}
				s.keep(p)
				s.filter = request.filter
				return nil
			}
			if !isRefusal(err) || request.wants == nil {
				return err
			}
			if request.filter == "" {
				break
			}
		}
	}
	return err
}

// commitRequest asks for the one commit if byID is set or a reference points to it, and else for all history.
func (s *snapshot) commitRequest(server *session, byID bool) (packRequest, error) {
	request := packRequest{wants: []plumbing.Hash{plumbing.NewHash(s.commit)}, shallow: true}
	if byID && server.refs == nil {
		return request, nil
	}
	refs, err := server.list(branchesAndTags)
	if err != nil {
		return packRequest{}, err
	}
	if id, ok := tip(refs, s.commit); ok {
		request.wants[0] = id
	} else if !byID {
		if request = (packRequest{wants: everything(refs)}); len(request.wants) == 0 {
			return request, fmt.Errorf("commit %s not found: the repository has no branch or tag", s.commit)
		}
	}
	return request, nil
}

// fetchDirectories downloads the small files below some directories in one request.
// It only saves later requests, so a refusal is no failure.
func (s *snapshot) fetchDirectories(ctx context.Context, directories ...plumbing.Hash) error {
	directories = slices.DeleteFunc(directories, func(id plumbing.Hash) bool { return id.IsZero() || s.prefetched[id] })
	if len(directories) == 0 || s.filter != noFiles || s.prefetched[s.root] {
		return nil
	}
	served, err := s.fetchMore(ctx, packRequest{wants: directories, filter: smallFiles})
	if err == nil && !served && !slices.Contains(directories, s.root) {
		_, err = s.fetchMore(ctx, packRequest{wants: directories})
	}
	for _, id := range directories {
		s.prefetched[id] = err == nil
	}
	return err
}

func (s *snapshot) fetchMore(ctx context.Context, request packRequest) (served bool, err error) {
	p, err := s.download(ctx, func(*session) (packRequest, error) { return request, nil })
	if isRefusal(err) {
		return false, nil
	}
	if err == nil {
		s.keep(p)
	}
	return err == nil, err
}

func (s *snapshot) keep(p *pack) {
	s.packs, s.downloaded = append(s.packs, p), s.downloaded+p.spool.size
}

// download has one conversation with the server, and returns the pack that it ends with.
func (s *snapshot) download(ctx context.Context, ask func(*session) (packRequest, error)) (p *pack, err error) {
	limits, data := s.repos.limits, &spool{space: &s.repos.space}
	defer func() {
		if p == nil {
			data.close()
		}
		if !isRefusal(err) {
			s.repos.report(ctx, "git", err)
		}
	}()
	err = func() error {
		server, err := s.repos.open(ctx, s.url, s.access)
		if err != nil {
			return err
		}
		defer server.close()
		request, err := ask(server)
		if err != nil {
			return err
		}
		return server.pack(request, &cappedWriter{w: data, left: limits.Download - s.downloaded, limit: limits.Download})
	}()
	if err != nil {
		return nil, err
	}
	indexed, err := indexPack(ctx, data, limits.Unpacked)
	if err != nil {
		return nil, fmt.Errorf("unpacking: %w", err)
	}
	return indexed, nil
}

type cappedWriter struct {
	w           io.Writer
	left, limit int64
}

func (c *cappedWriter) Write(p []byte) (int, error) {
	if c.left -= int64(len(p)); c.left < 0 {
		return 0, fault.Permanent("the download exceeds the limit of %s: %s", sizeText(c.limit), remedyLarge)
	}
	return c.w.Write(p)
}
