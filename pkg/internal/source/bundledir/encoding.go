package bundledir

import (
	"bytes"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// asUTF8 decodes a file in UTF-32, or in UTF-16 with no byte-order mark, and returns any other as it is.
// Values in those encodings are refused, but a stored Bundle that holds such a manifest must go on deploying it.
func asUTF8(data []byte) []byte {
	var decoder encoding.Encoding
	// As the YAML specification does, this goes by the mark, or by the zero bytes around a first ASCII character.
	switch b := data; {
	case len(b) < 4:
		return data
	case b[0] == 0 && b[1] == 0:
		decoder = utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)
	case b[2] == 0 && b[3] == 0 && (b[1] == 0 || b[0] == 0xFF && b[1] == 0xFE):
		decoder = utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)
	case b[0] == 0:
		decoder = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	case b[1] == 0:
		decoder = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	default:
		return data
	}
	// A binary file decodes to zeros, or to replacement characters that do not encode to the same bytes again.
	text, _ := decoder.NewDecoder().Bytes(data)
	if again, _ := decoder.NewEncoder().Bytes(text); !bytes.Equal(again, data) || bytes.IndexByte(text, 0) >= 0 {
		return data
	}
	return text
}

// textOf returns a file as UTF-8 where it can be read as text, and as it is otherwise.
func textOf(data []byte) []byte {
	if text, err := values.Normalize(asUTF8(data)); err == nil {
		return text
	}
	return data
}
