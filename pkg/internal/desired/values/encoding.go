package values

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"unicode/utf16"
	"unicode/utf8"
)

const byteOrderMark = "\uFEFF"

// Normalize turns text as editors save it into UTF-8 with LF line ends: it
// decodes UTF-16 and UTF-32, and drops byte-order marks, also those that joining
// files leaves at the start of a line. Clean input is returned as it is.
func Normalize(data []byte) ([]byte, error) {
	if width, order := wideEncoding(data); width > 1 {
		var err error
		if data, err = decodeWide(data, width, order); err != nil {
			return nil, err
		}
	}
	if bytes.IndexByte(data, '\r') >= 0 {
		data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
		data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	}
	if bytes.Contains(data, []byte(byteOrderMark)) {
		var clean []byte
		for line := range bytes.Lines(data) {
			clean = append(clean, bytes.TrimLeft(line, byteOrderMark)...)
		}
		data = clean
	}
	if !utf8.Valid(data) {
		line := firstLine(data, func(line []byte) bool { return !utf8.Valid(line) })
		return nil, fmt.Errorf("line %d: the text is neither UTF-8 nor UTF-16; save it as UTF-8", line)
	}
	return data, nil
}

// wideEncoding detects the encoding as the YAML specification does: by its
// byte-order mark, or by the zero bytes around a first ASCII character.
func wideEncoding(b []byte) (width int, order binary.ByteOrder) {
	switch {
	case len(b) >= 4 && b[0] == 0 && b[1] == 0 && (b[2] == 0 || b[2] == 0xFE && b[3] == 0xFF):
		return 4, binary.BigEndian
	case len(b) >= 4 && b[2] == 0 && b[3] == 0 && (b[1] == 0 || b[0] == 0xFF && b[1] == 0xFE):
		return 4, binary.LittleEndian
	case len(b) >= 2 && (b[0] == 0 || b[0] == 0xFE && b[1] == 0xFF):
		return 2, binary.BigEndian
	case len(b) >= 2 && (b[1] == 0 || b[0] == 0xFF && b[1] == 0xFE):
		return 2, binary.LittleEndian
	}
	return 1, nil
}

func decodeWide(data []byte, width int, order binary.ByteOrder) ([]byte, error) {
	broken := errors.New("the data is binary, or UTF-16 text that is cut short; save it as UTF-8 text")
	if len(data)%width != 0 {
		return nil, broken
	}
	out := make([]byte, 0, len(data)/width)
	for i := 0; i < len(data); i += width {
		var r rune
		if width == 4 {
			r = rune(order.Uint32(data[i:]))
		} else if r = rune(order.Uint16(data[i:])); utf16.IsSurrogate(r) && i+4 <= len(data) {
			i += 2
			if r = utf16.DecodeRune(r, rune(order.Uint16(data[i:]))); r == utf8.RuneError {
				return nil, broken
			}
		}
		if r == 0 || !utf8.ValidRune(r) {
			return nil, broken
		}
		out = utf8.AppendRune(out, r)
	}
	return out, nil
}

// firstLine returns the number of the first line that matches, or 0.
func firstLine(data []byte, matches func(line []byte) bool) int {
	number := 0
	for line := range bytes.Lines(data) {
		number++
		if matches(line) {
			return number
		}
	}
	return 0
}
