package gitsource

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"

	"github.com/drover-io/drover/pkg/internal/fault"
	"github.com/drover-io/drover/pkg/internal/source"
)

// conn carries one upload-pack conversation: the server lists its references,
// then answers at most one request.
type conn interface {
	advertisement(ctx context.Context) (io.ReadCloser, error)
	exchange(ctx context.Context, request []byte) (io.ReadCloser, error)
	close()
}

type session struct {
	conn
	refs *packp.AdvRefs
}

var errEmpty = errors.New("the repository is empty: push a first commit")

func (r *Repos) open(ctx context.Context, u URL, a Access) (*session, error) {
	if err := u.judge(a.Addresses, source.Named); err != nil {
		return nil, err
	}
	dial := r.dialHTTP
	if u.Scheme == "ssh" {
		dial = dialSSH
	}
	ctx, cancel := context.WithCancel(ctx)
	dialled, err := dial(ctx, u, a)
	if err != nil {
		cancel()
		return nil, err
	}
	c := &watchdog{conn: dialled, ctx: ctx, cancel: cancel, limit: r.limits.Silence}
	refs, err := readRefs(ctx, c)
	if err != nil {
		c.close()
		return nil, err
	}
	return &session{conn: c, refs: refs}, nil
}

func readRefs(ctx context.Context, c conn) (*packp.AdvRefs, error) {
	body, err := c.advertisement(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { _ = body.Close() }()

	refs := packp.NewAdvRefs()
	limited := &io.LimitedReader{R: body, N: maxAdvertisement}
	switch err := refs.Decode(limited); {
	case limited.N == 0:
		return nil, fault.Permanent("the list of branches and tags exceeds the limit of %s", sizeText(maxAdvertisement))
	case errors.Is(err, packp.ErrEmptyAdvRefs), err == nil && refs.IsEmpty():
		return nil, errEmpty
	case err != nil:
		return nil, fmt.Errorf("the answer is not Git's smart protocol for a SHA-1 repository: %.200s", err.Error())
	}
	return refs, nil
}

// pack asks for wants and returns the packfile. It offers no objects of its
// own, so there is no negotiation, and servers that insist on multi_ack, which
// go-git cannot negotiate, are served too.
func (s *session) pack(ctx context.Context, wants []plumbing.Hash, shallow bool, left *budget) ([]byte, error) {
	req := packp.NewUploadPackRequestFromCapabilities(s.refs.Capabilities)
	req.Wants = wants
	req.Capabilities.Delete(capability.ThinPack)
	if s.refs.Capabilities.Supports(capability.NoProgress) {
		_ = req.Capabilities.Set(capability.NoProgress)
	}
	if shallow && s.refs.Capabilities.Supports(capability.Shallow) {
		_ = req.Capabilities.Set(capability.Shallow)
		req.Depth = packp.DepthCommits(1)
	}
	var request bytes.Buffer
	if err := req.UploadRequest.Encode(&request); err != nil {
		return nil, err
	}
	if err := pktline.NewEncoder(&request).EncodeString("done\n"); err != nil {
		return nil, err
	}

	body, err := s.exchange(ctx, request.Bytes())
	if err != nil {
		return nil, err
	}
	defer func() { _ = body.Close() }()
	limited := &io.LimitedReader{R: body, N: left.Download + 1}
	pack, err := readPack(req, limited)
	if left.Download = limited.N - 1; left.Download < 0 {
		return nil, fault.Permanent("the download exceeds the limit of %s: keep large files in another repository", sizeText(left.limits.Download))
	}
	return pack, err
}

func readPack(req *packp.UploadPackRequest, body io.Reader) ([]byte, error) {
	resp := packp.NewUploadPackResponse(req)
	if err := resp.Decode(io.NopCloser(body)); err != nil {
		return nil, err
	}
	switch {
	case req.Capabilities.Supports(capability.Sideband64k):
		return io.ReadAll(sideband.NewDemuxer(sideband.Sideband64k, resp))
	case req.Capabilities.Supports(capability.Sideband):
		return io.ReadAll(sideband.NewDemuxer(sideband.Sideband, resp))
	}
	return io.ReadAll(resp)
}

func sizeText(n int64) string {
	if n >= 1<<20 {
		return fmt.Sprintf("%d MiB", n>>20)
	}
	return fmt.Sprintf("%d bytes", n)
}
