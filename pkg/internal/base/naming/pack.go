package naming

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"sync"
)

// packers are kept, since each gzip.Writer allocates most of a megabyte.
var packers = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}

// Gzip compresses data. The result is not the same in every version of Go.
func Gzip(data []byte) []byte {
	var packed bytes.Buffer
	writer := packers.Get().(*gzip.Writer)
	defer packers.Put(writer)
	writer.Reset(&packed)
	// A buffer takes every write.
	_, _ = writer.Write(data)
	_ = writer.Close()
	return packed.Bytes()
}

// Pack returns a document as gzipped JSON, the form in which a controller keeps its state in a Secret.
// The document has to be of a type that always encodes.
func Pack(document any) []byte {
	plain, _ := json.Marshal(document)
	return Gzip(append(plain, '\n'))
}

// Unpack is the reverse of Pack, and reports whether the data is intact. It unpacks no more than limit bytes, since
// others can write such a Secret too. It returns no error, because the decoder's can quote values.
func Unpack(packed []byte, limit int64, document any) bool {
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	return err == nil && json.NewDecoder(io.LimitReader(reader, limit)).Decode(document) == nil
}
