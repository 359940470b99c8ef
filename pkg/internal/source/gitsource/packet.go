package gitsource

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// The packets that hold no data. go-git's reader knows only the first, which is why it is not used.
const (
	flushPacket     = "0000"
	delimiterPacket = "0001"
)

var errNotGit = errors.New("the answer is not Git's smart protocol")

// refusal is a server's no to a request, which another request may get around.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

func isRefusal(err error) bool { return errors.As(err, new(refusal)) }

func serverSaid(text []byte) error {
	return refusal{fmt.Errorf("the server refused: %.200q", bytes.TrimSpace(text))}
}

// packets frames each line.
func packets(lines ...string) string {
	var framed strings.Builder
	for _, line := range lines {
		fmt.Fprintf(&framed, "%04x%s\n", len(line)+5, line)
	}
	return framed.String()
}

// packetReader reads no further than it is asked to, so the stream can carry another answer.
type packetReader struct {
	r      io.Reader
	buffer []byte
}

// next returns a packet's data, which is valid until the next call. A flush has none, and a delimiter is skipped.
func (p *packetReader) next() (data []byte, flush bool, err error) {
	var head [4]byte
	for {
		if _, err := io.ReadFull(p.r, head[:]); err != nil {
			return nil, false, err
		}
		if string(head[:]) != delimiterPacket {
			break
		}
	}
	size, err := strconv.ParseUint(string(head[:]), 16, 16)
	switch {
	case string(head[:]) == flushPacket:
		return nil, true, nil
	case err != nil || size < 4:
		return nil, false, errNotGit
	case len(p.buffer) < int(size):
		p.buffer = make([]byte, size)
	}
	data = p.buffer[:size-4]
	if _, err := io.ReadFull(p.r, data); err != nil {
		return nil, false, err
	}
	if said, failed := bytes.CutPrefix(data, []byte("ERR ")); failed {
		return nil, false, serverSaid(said)
	}
	return data, false, nil
}

// lines calls each for every line up to a flush.
func (p *packetReader) lines(each func(line string)) error {
	for {
		data, flush, err := p.next()
		if err != nil || flush {
			return err
		}
		each(strings.TrimSuffix(string(data), "\n"))
	}
}

// skipTo reads up to and including a line. A server that does not like a request may end without a word.
func (p *packetReader) skipTo(line string) error {
	for {
		data, _, err := p.next()
		if errors.Is(err, io.EOF) {
			return refusal{errors.New("the server ended its answer without sending the files")}
		}
		if err != nil || string(bytes.TrimSuffix(data, []byte("\n"))) == line {
			return err
		}
	}
}

// copyPack writes the pack from among the server's messages, with which it shares the stream.
func (p *packetReader) copyPack(w io.Writer) error {
	const packBand, errorBand = 1, 3
	for {
		data, flush, err := p.next()
		switch {
		case flush, errors.Is(err, io.EOF):
			return nil // a pack that is cut short fails when it is read
		case err != nil:
			return err
		case len(data) > 0 && data[0] == errorBand:
			return serverSaid(data[1:])
		case len(data) > 0 && data[0] == packBand:
			if _, err := w.Write(data[1:]); err != nil {
				return err
			}
		}
	}
}
