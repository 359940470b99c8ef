package values

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const byteOrderMark = "\uFEFF"

var errEncoding = errors.New("the data is binary, UTF-32, or UTF-16 that is cut short or has no byte-order mark; " +
	"save it as UTF-8 text")

// Normalize turns text as editors save it into UTF-8 with LF line ends. It decodes UTF-16, and drops byte-order
// marks, also those that joining files leaves at the start of a line. Clean input is returned as it is.
func Normalize(data []byte) ([]byte, error) {
	data, err := decode(data)
	if err != nil {
		return nil, err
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

// decode returns UTF-16 with a byte-order mark as UTF-8, and any other text as it is.
func decode(data []byte) ([]byte, error) {
	if !bytes.HasPrefix(data, []byte("\xff\xfe")) && !bytes.HasPrefix(data, []byte("\xfe\xff")) {
		// In UTF-16 and UTF-32, a first ASCII character comes with zero bytes.
		if len(data) >= 2 && (data[0] == 0 || data[1] == 0) {
			return nil, errEncoding
		}
		return data, nil
	}
	// The decoder replaces what it cannot read, and UTF-32 comes out with zeros.
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil || bytes.ContainsAny(text, "\x00\uFFFD") {
		return nil, errEncoding
	}
	return text, nil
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
