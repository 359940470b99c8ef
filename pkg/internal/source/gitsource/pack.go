package gitsource

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

const (
	maxObjects = 2_000_000
	// maxDeltaChain is the longest that Git writes.
	maxDeltaChain = 4095
	baseCacheSize = 16 << 20
)

// pack reads single objects from a packfile that stays compressed in its spool.
type pack struct {
	spool   *spool
	scanner *packfile.Scanner
	// objects are in the order of their offsets.
	objects []packed
	byID    map[plumbing.Hash]int32
	// unnamed are the deltas whose IDs are not known yet, since that takes building their results.
	unnamed []int32
	// baseIDs has the bases that deltas name by ID and not by offset, until they are found.
	baseIDs map[int32]plumbing.Hash

	// bases are recent small objects, on which the next delta is likely to build.
	bases     map[int32][]byte
	basesSize int
}

type packed struct {
	offset int64
	// size is that of the object, also for a delta.
	size int64
	// base is the index of a delta's base, and chain the number of deltas down to a whole object.
	base  int32
	chain uint16
	// kind is not set for a delta until its base has one.
	kind  plumbing.ObjectType
	delta bool
	// costly marks a delta whose base or result is not small.
	costly bool
}

// indexPack reads a pack through once. Costly deltas are left for find, since most are of files that nobody deploys.
func indexPack(ctx context.Context, data *spool, unpackedLimit int64) (*pack, error) {
	p := &pack{
		spool: data, scanner: packfile.NewScanner(io.NewSectionReader(data, 0, data.size)),
		byID: map[plumbing.Hash]int32{}, baseIDs: map[int32]plumbing.Hash{},
	}
	_, count, err := p.scanner.Header()
	if err != nil {
		return nil, err
	}
	if count > maxObjects {
		return nil, fault.Permanent("the download has more than the limit of %d Git objects: "+
			"name a branch, a tag or a whole commit ID", maxObjects)
	}
	left := unpackedLimit
	charge := func(size int64) error {
		if size < 0 || size > left {
			return fault.Permanent("the files exceed the limit of %s once unpacked: %s", sizeText(unpackedLimit), remedyLarge)
		}
		left -= size
		return nil
	}
	for range count {
		if err := p.indexNext(ctx, charge); err != nil {
			return nil, err
		}
	}
	return p, p.nameDeltas(ctx, false, plumbing.ZeroHash)
}

func (p *pack) indexNext(ctx context.Context, charge func(size int64) error) error {
	header, err := p.scanner.NextObjectHeader()
	if err != nil {
		return err
	}
	if err := charge(header.Length); err != nil {
		return err
	}
	index, object := int32(len(p.objects)), packed{offset: header.Offset, size: header.Length, delta: header.Type.IsDelta()}
	if !object.delta {
		hasher := plumbing.NewHasher(header.Type, header.Length)
		if n, _, err := p.scanner.NextObject(untilDone{ctx, hasher}); err != nil || n != header.Length {
			return cmp.Or(err, io.ErrUnexpectedEOF)
		}
		object.kind = header.Type
		p.objects, p.byID[hasher.Sum()] = append(p.objects, object), index
		return nil
	}

	var start firstBytes
	if _, _, err := p.scanner.NextObject(untilDone{ctx, &start}); err != nil {
		return err
	}
	var baseSize int64
	if baseSize, object.size, err = deltaSizes(bytes.NewReader(start)); err != nil {
		return err
	}
	object.costly = max(baseSize, object.size) > smallSize
	if header.Type == plumbing.REFDeltaObject {
		p.baseIDs[index] = header.Reference
	} else {
		base, ok := slices.BinarySearchFunc(p.objects, header.OffsetReference,
			func(o packed, at int64) int { return cmp.Compare(o.offset, at) })
		if !ok {
			return errDelta
		}
		object.base, object.costly = int32(base), object.costly || p.objects[base].costly
	}
	p.objects, p.unnamed = append(p.objects, object), append(p.unnamed, index)
	return charge(object.size)
}

// find returns the index of an object, if the pack has it.
func (p *pack) find(ctx context.Context, id plumbing.Hash) (index int32, found bool, err error) {
	if _, found = p.byID[id]; !found && len(p.unnamed) > 0 {
		// What is deployed is small, so the smallest are the likeliest.
		slices.SortStableFunc(p.unnamed, func(a, b int32) int { return cmp.Compare(p.objects[a].size, p.objects[b].size) })
		err = p.nameDeltas(ctx, true, id)
	}
	index, found = p.byID[id]
	return index, found, err
}

// nameDeltas works out the IDs of deltas until it comes upon wanted. A delta waits for a later round if its base is unknown so far.
func (p *pack) nameDeltas(ctx context.Context, costly bool, wanted plumbing.Hash) (err error) {
	defer p.forgetBases()
	for done, before := false, -1; !done && len(p.unnamed) != before; {
		before = len(p.unnamed)
		p.unnamed = slices.DeleteFunc(p.unnamed, func(index int32) bool {
			if done || p.objects[index].costly && !costly || !p.link(index) {
				return false
			}
			var id plumbing.Hash
			if id, err = p.hash(ctx, index); err == nil {
				p.byID[id] = index
			}
			done = err != nil || id == wanted
			return err == nil
		})
	}
	return err
}

// link follows a delta's chain down to a whole object, and reports whether all of it is known.
func (p *pack) link(index int32) bool {
	var chain []int32
	for at := index; p.objects[at].kind == plumbing.InvalidObject; at = p.objects[at].base {
		if id, byID := p.baseIDs[at]; byID {
			base, known := p.byID[id]
			if !known {
				return false
			}
			p.objects[at].base = base
			delete(p.baseIDs, at)
		}
		if chain = append(chain, at); !p.objects[at].delta || len(chain) > maxDeltaChain {
			return false
		}
	}
	for _, at := range slices.Backward(chain) {
		object := &p.objects[at]
		base := p.objects[object.base]
		if base.chain >= maxDeltaChain {
			return false
		}
		object.kind, object.chain = base.kind, base.chain+1
	}
	return true
}

func (p *pack) hash(ctx context.Context, index int32) (plumbing.Hash, error) {
	object := p.objects[index]
	if object.size <= smallSize {
		data, err := p.small(ctx, index)
		return plumbing.ComputeHash(object.kind, data), err
	}
	hasher := plumbing.NewHasher(object.kind, object.size)
	err := p.write(ctx, hasher, index)
	return hasher.Sum(), err
}

// read returns an object, whose size the caller has checked.
func (p *pack) read(ctx context.Context, index int32) ([]byte, error) {
	defer p.forgetBases()
	data := bytes.NewBuffer(make([]byte, 0, p.objects[index].size))
	err := p.write(ctx, data, index)
	return data.Bytes(), err
}

func (p *pack) write(ctx context.Context, w io.Writer, index int32) error {
	object := p.objects[index]
	var base io.ReaderAt
	switch {
	case !object.delta:
	case p.objects[object.base].size <= smallSize:
		data, err := p.small(ctx, object.base)
		if err != nil {
			return err
		}
		base = bytes.NewReader(data)
	default:
		large := &spool{space: p.spool.space}
		defer large.close()
		buffered := bufio.NewWriter(large)
		if err := cmp.Or(p.write(ctx, buffered, object.base), buffered.Flush()); err != nil {
			return err
		}
		base = large
	}

	if _, err := p.scanner.SeekObjectHeader(object.offset); err != nil {
		return err
	}
	if !object.delta {
		_, _, err := p.scanner.NextObject(untilDone{ctx, w})
		return err
	}
	delta, err := p.scanner.ReadObject()
	if err != nil {
		return err
	}
	defer func() { _ = delta.Close() }()
	return applyDelta(untilDone{ctx, w}, base, bufio.NewReader(delta))
}

func (p *pack) small(ctx context.Context, index int32) ([]byte, error) {
	if data, ok := p.bases[index]; ok {
		return data, nil
	}
	// The buffer grows only once the base is built, so a long chain does not hold one for each link.
	var data bytes.Buffer
	if err := p.write(ctx, &data, index); err != nil {
		return nil, err
	}
	if p.basesSize += data.Cap(); p.bases == nil || p.basesSize > baseCacheSize {
		p.bases, p.basesSize = map[int32][]byte{}, data.Cap()
	}
	p.bases[index] = data.Bytes()
	return data.Bytes(), nil
}

func (p *pack) forgetBases() { p.bases, p.basesSize = nil, 0 }

// untilDone lets a context end the unpacking of one large object.
type untilDone struct {
	ctx context.Context
	w   io.Writer
}

func (u untilDone) Write(p []byte) (int, error) {
	if err := u.ctx.Err(); err != nil {
		return 0, err
	}
	return u.w.Write(p)
}

// firstBytes keeps enough of a delta for deltaSizes.
type firstBytes []byte

func (f *firstBytes) Write(p []byte) (int, error) {
	const enough = 20
	*f = append(*f, p[:min(len(p), enough-len(*f))]...)
	return len(p), nil
}

var errDelta = errors.New("a delta is malformed")

// deltaSizes reads what a delta opens with: the sizes of its base and of its result.
func deltaSizes(delta io.ByteReader) (base, result int64, err error) {
	baseSize, baseErr := binary.ReadUvarint(delta)
	resultSize, resultErr := binary.ReadUvarint(delta)
	if baseErr != nil || resultErr != nil || max(baseSize, resultSize) > math.MaxInt64 {
		return 0, 0, errDelta
	}
	return int64(baseSize), int64(resultSize), nil
}

// applyDelta writes a delta's result. Unlike go-git's, it needs neither the base nor the result in memory.
func applyDelta(w io.Writer, base io.ReaderAt, delta *bufio.Reader) error {
	baseSize, left, err := deltaSizes(delta)
	if err != nil {
		return err
	}
	buffer := make([]byte, min(left, 64<<10))
	for left > 0 {
		command, err := delta.ReadByte()
		if err != nil || command == 0 {
			return errDelta
		}
		// Without its high bit, a command is the number of new bytes that follow.
		size, from := int64(command), io.LimitReader(delta, int64(command))
		if command&0x80 != 0 {
			var offset int64
			if offset, size, err = copyOperands(command, delta); err != nil || offset+size > baseSize {
				return errDelta
			}
			from = io.NewSectionReader(base, offset, size)
		}
		if left -= size; left < 0 {
			return errDelta
		}
		if n, err := io.CopyBuffer(struct{ io.Writer }{w}, from, buffer); err != nil {
			return err
		} else if n != size {
			return errDelta
		}
	}
	return nil
}

// copyOperands reads four bytes of offset and three of size. The command's low bits say which of them are present.
func copyOperands(command byte, delta io.ByteReader) (offset, size int64, err error) {
	var operands [8]byte
	for i := range 7 {
		if command&(1<<i) != 0 {
			if operands[i], err = delta.ReadByte(); err != nil {
				return 0, 0, err
			}
		}
	}
	offset, size = int64(binary.LittleEndian.Uint32(operands[:4])), int64(binary.LittleEndian.Uint32(operands[4:]))
	return offset, cmp.Or(size, 0x10000), nil
}
