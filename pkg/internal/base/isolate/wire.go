package isolate

import (
	"bufio"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"math/big"
	"reflect"
	"time"

	"github.com/fxamacker/cbor/v2"
)

// CBOR, unlike JSON, keeps integers and floats apart, which templates can tell, and carries bytes as they are.
// Keys are sorted so that equal inputs have equal digests.
var (
	encoding, _ = cbor.EncOptions{Sort: cbor.SortBytewiseLexical, Time: cbor.TimeRFC3339Nano}.EncMode()
	decoding, _ = cbor.DecOptions{
		DefaultMapType: reflect.TypeFor[map[string]any](), IntDec: cbor.IntDecConvertSignedOrBigInt,
		UTF8:            cbor.UTF8DecodeInvalid,
		MaxNestedLevels: 1024, MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32,
	}.DecMode()
)

// Tree is decoded YAML that may hold integers above the range of int64, which arrive as the uint64 that they were.
type Tree map[string]any

// UnmarshalCBOR implements cbor.Unmarshaler.
func (t *Tree) UnmarshalCBOR(data []byte) error {
	var tree map[string]any
	err := decoding.Unmarshal(data, &tree)
	narrow(tree)
	*t = tree
	return err
}

func narrow(node any) any {
	switch node := node.(type) {
	case map[string]any:
		for key, child := range node {
			node[key] = narrow(child)
		}
	case []any:
		for n, child := range node {
			node[n] = narrow(child)
		}
	case big.Int:
		return node.Uint64()
	}
	return node
}

type digest = [sha256.Size]byte

type kind byte

const (
	// From the parent: a request, and the answers to the child's questions.
	kindRequest kind = iota
	kindShared
	kindResponse
	kindGetFailed
	// From the child: questions, reports of usage, and last a result or an error's text.
	kindNeedShared
	kindGet
	kindUsage
	kindResult
	kindError
)

type request struct {
	Name      string
	SharedSum digest
	In        []byte
	Limits    Limits
}

// usage is what a call has taken so far.
type usage struct {
	CPU    time.Duration
	Memory int64
}

type frame struct {
	kind kind
	data []byte
}

// maxFrame leaves room for the largest chart.
const maxFrame = 256 << 20

func writeFrame(w *bufio.Writer, k kind, data []byte) error {
	// The writer keeps its first error for Flush.
	_, _ = w.Write(binary.BigEndian.AppendUint64([]byte{byte(k)}, uint64(len(data))))
	_, _ = w.Write(data)
	return w.Flush()
}

func writeValue[T any](w *bufio.Writer, k kind, value T) error {
	data, err := encoding.Marshal(value)
	if err != nil {
		return err
	}
	return writeFrame(w, k, data)
}

func readFrame(r *bufio.Reader) (frame, error) {
	var header [9]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return frame{}, err
	}
	size := binary.BigEndian.Uint64(header[1:])
	if size > maxFrame {
		return frame{}, fmt.Errorf("%d bytes were to pass between processes, and the limit is %d MiB", size, maxFrame>>20)
	}
	f := frame{kind: kind(header[0]), data: make([]byte, size)}
	_, err := io.ReadFull(r, f.data)
	return f, err
}
