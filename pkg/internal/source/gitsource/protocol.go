package gitsource

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/source"
)

const (
	// askVersion2 is what a client sends beside the protocol. A server that does not know it answers in version 0.
	askVersion2 = "version=2"
	// agent starts as Git's does, because some hosts serve Git only to such a client.
	agent = "git/2.0-drover"
)

// conn carries one upload-pack conversation: the server says what it has and can do,
// then answers requests. A request for a pack is the last. It ends with the context that it was dialled under.
type conn interface {
	advertisement() (io.ReadCloser, error)
	exchange(request []byte) (io.ReadCloser, error)
	close()
}

// session speaks version 2 of Git's protocol where the server does, and else version 0.
type session struct {
	conn   conn
	cancel context.CancelFunc
	// silence is Limits.Silence.
	silence time.Duration
	// refs is what a server of version 0 opens with. It is nil in version 2, which lists them on request.
	refs *packp.AdvRefs
	// features are the capabilities of version 2, with their values.
	features map[string][]string
}

var (
	errEmpty       = errors.New("the repository is empty: push a first commit")
	errTooManyRefs = fault.Permanent("the list of branches and tags exceeds the limit of %s", sizeText(maxAdvertisement))
)

func (r *Repos) open(ctx context.Context, u URL, a Access) (*session, error) {
	if err := u.allow(a.Addresses, source.Named); err != nil {
		return nil, err
	}
	dial := r.dialHTTP
	if u.Scheme == "ssh" {
		dial = r.dialSSH
	}
	ctx, cancel := context.WithCancel(ctx)
	dialled, err := dial(ctx, u, a)
	if err != nil {
		cancel()
		return nil, err
	}
	s := &session{conn: dialled, cancel: cancel, silence: r.limits.Silence}
	if err := s.greet(); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *session) close() {
	s.conn.close()
	s.cancel()
}

func (s *session) greet() error {
	body, err := s.conn.advertisement()
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }()
	limited := &io.LimitedReader{R: s.watch(body), N: maxAdvertisement}

	var seen bytes.Buffer
	opening := packetReader{r: io.TeeReader(limited, &seen)}
	line, _, err := opening.next()
	if bytes.HasPrefix(line, []byte("# service=")) {
		if line, _, err = opening.next(); err == nil && len(line) == 0 {
			line, _, err = opening.next()
		}
	}
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return err
	case string(bytes.TrimSpace(line)) == "version 2":
		return s.readFeatures(limited)
	}

	s.refs = packp.NewAdvRefs()
	switch err := s.refs.Decode(io.MultiReader(&seen, limited)); {
	case limited.N == 0:
		return errTooManyRefs
	case errors.Is(err, packp.ErrEmptyAdvRefs), err == nil && s.refs.IsEmpty():
		return errEmpty
	case err != nil:
		return fmt.Errorf("%w for a SHA-1 repository: %.200s", errNotGit, err.Error())
	}
	return nil
}

func (s *session) readFeatures(body io.Reader) error {
	s.features = map[string][]string{}
	err := (&packetReader{r: io.LimitReader(body, 1<<20)}).lines(func(line string) {
		name, values, _ := strings.Cut(line, "=")
		s.features[name] = strings.Fields(values)
	})
	if format := s.features["object-format"]; len(format) > 0 && format[0] != "sha1" {
		return fault.Permanent("the repository's object format is %.20s, and only SHA-1 is supported", format[0])
	}
	return err
}

// can reports whether a request for a pack may use "filter" or "shallow".
func (s *session) can(feature capability.Capability) bool {
	if s.refs != nil {
		return s.refs.Capabilities.Supports(feature)
	}
	return slices.Contains(s.features["fetch"], string(feature))
}

// servesAnyObject reports whether a directory or a file can be asked for by its ID.
func (s *session) servesAnyObject() bool {
	return s.refs == nil || s.refs.Capabilities.Supports(capability.AllowReachableSHA1InWant)
}

// command frames a request of version 2.
func (s *session) command(name string, arguments []string) []byte {
	head := packets("command=" + name)
	if _, ok := s.features["agent"]; ok {
		head += packets("agent=" + agent)
	}
	return []byte(head + delimiterPacket + packets(arguments...) + flushPacket)
}

// list returns at least the references that start with one of the prefixes, and all if there is no prefix.
func (s *session) list(prefixes []string) (*packp.AdvRefs, error) {
	if s.refs != nil {
		return s.refs, nil
	}
	arguments := []string{"peel", "symrefs"}
	for _, prefix := range prefixes {
		arguments = append(arguments, "ref-prefix "+prefix)
	}
	body, err := s.conn.exchange(s.command("ls-refs", arguments))
	if err != nil {
		return nil, err
	}
	defer func() { _ = body.Close() }()

	refs, limited := packp.NewAdvRefs(), &io.LimitedReader{R: s.watch(body), N: maxAdvertisement}
	err = (&packetReader{r: bufio.NewReader(limited)}).lines(func(line string) { addRef(refs, strings.Fields(line)) })
	switch {
	case limited.N == 0:
		return nil, errTooManyRefs
	case err != nil:
		return nil, fmt.Errorf("listing branches and tags: %w", err)
	case !refs.IsEmpty():
		return refs, nil
	case len(prefixes) == 0 || slices.Equal(prefixes, branchesAndTags):
		return nil, errEmpty
	}
	// Not even HEAD is there. This tells an empty repository from one with other branches.
	return s.list(branchesAndTags)
}

// addRef takes one line of ls-refs: an ID, a name and attributes.
func addRef(refs *packp.AdvRefs, fields []string) {
	if len(fields) < 2 || !plumbing.IsHash(fields[0]) {
		return
	}
	id, name := plumbing.NewHash(fields[0]), fields[1]
	if name == "HEAD" {
		refs.Head = &id
	} else {
		refs.References[name] = id
	}
	for _, attribute := range fields[2:] {
		switch key, value, _ := strings.Cut(attribute, ":"); {
		case key == "peeled":
			refs.Peeled[name] = plumbing.NewHash(value)
		case key == "symref-target" && name == "HEAD":
			_ = refs.Capabilities.Add(capability.SymRef, "HEAD:"+value) // it only names the default branch in a message
		}
	}
}

// packRequest asks for objects and all that they lead to, less what shallow and filter leave out.
type packRequest struct {
	wants   []plumbing.Hash
	shallow bool
	filter  string
}

// pack writes the packfile to w. It offers no objects of its own, so there is no negotiation.
func (s *session) pack(r packRequest, w io.Writer) error {
	var lines []string
	for _, id := range r.wants {
		lines = append(lines, "want "+id.String())
	}
	slices.Sort(lines)
	lines = slices.Compact(lines)
	if r.shallow && s.can(capability.Shallow) {
		lines = append(lines, "deepen 1")
	}
	if r.filter != "" {
		lines = append(lines, "filter "+r.filter)
	}
	request := s.command("fetch", slices.Concat(lines, []string{"ofs-delta", "no-progress", "done"}))
	lastLine := "packfile"
	if s.refs != nil {
		request, lastLine = s.version0Request(lines), "NAK"
	}

	body, err := s.conn.exchange(request)
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }()
	answer := packetReader{r: s.watch(body)}
	if err := answer.skipTo(lastLine); err != nil {
		return err
	}
	if s.refs == nil || s.can(capability.Sideband64k) || s.can(capability.Sideband) {
		return answer.copyPack(w)
	}
	_, err = io.Copy(w, answer.r)
	return err
}

// version0Request puts the capabilities that are used behind the first line.
func (s *session) version0Request(lines []string) []byte {
	// Of each group the first that the server has is chosen. Azure DevOps insists on multi_ack.
	for _, group := range [][]capability.Capability{
		{capability.MultiACKDetailed, capability.MultiACK}, {capability.Sideband64k, capability.Sideband},
		{capability.OFSDelta}, {capability.NoProgress}, {capability.Shallow}, {capability.Filter},
	} {
		if i := slices.IndexFunc(group, s.can); i >= 0 {
			lines[0] += " " + string(group[i])
		}
	}
	if s.can(capability.Agent) {
		lines[0] += " agent=" + agent
	}
	return []byte(packets(lines...) + flushPacket + packets("done"))
}

func sizeText(n int64) string {
	switch {
	case n >= 1<<30:
		return fmt.Sprintf("%d GiB", n>>30)
	case n >= 1<<20:
		return fmt.Sprintf("%d MiB", n>>20)
	}
	return fmt.Sprintf("%d bytes", n)
}

func (s *session) watch(body io.Reader) io.Reader { return &watchedBody{body: body, session: s} }

// watchedBody ends a conversation once an answer that has begun falls silent. A server that is busy packing
// still sends something every few seconds. Before the first byte only the download's own limit
// applies, since a proxy that fills its cache says nothing until it has.
type watchedBody struct {
	body    io.Reader
	session *session
	begun   bool
}

func (b *watchedBody) Read(p []byte) (int, error) {
	if !b.begun {
		n, err := b.body.Read(p)
		b.begun = n > 0
		return n, err
	}
	timer := time.AfterFunc(b.session.silence, b.session.cancel)
	n, err := b.body.Read(p)
	if !timer.Stop() {
		return n, fmt.Errorf("the server has sent nothing for %s", b.session.silence)
	}
	return n, err
}
