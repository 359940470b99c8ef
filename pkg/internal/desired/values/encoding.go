package values

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const byteOrderMark = "\uFEFF"

// TextReader turns text that starts with a byte-order mark into UTF-8 without one. It passes on any other
// bytes as they are, since they may be a password that is not UTF-8.
func TextReader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// DecodeText is TextReader for what is in memory.
func DecodeText(data []byte) []byte {
	// The decoder does not fail: it replaces what it cannot read.
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text
}

// Line reads a one-line value of a Secret, without the line end that echo and editors add.
func Line(data []byte) string {
	return strings.TrimRight(string(DecodeText(data)), "\r\n")
}

// JoinPEM concatenates bundles, whether or not each ends its last line. It is nil if all are blank.
func JoinPEM(bundles ...[]byte) []byte {
	var joined []byte
	for _, bundle := range bundles {
		if bundle = bytes.TrimSpace(DecodeText(bundle)); len(bundle) > 0 {
			joined = append(append(joined, bundle...), '\n')
		}
	}
	return joined
}

// Normalize turns text as editors save it into UTF-8 with LF line ends. It decodes UTF-16, and drops byte-order
// marks, also those that joining files leaves at the start of a line.
func Normalize(saved []byte) ([]byte, error) {
	data := DecodeText(saved)
	if bytes.IndexByte(data, 0) >= 0 {
		return nil, errors.New("the data has zero bytes, so it is binary, UTF-32, " +
			"or UTF-16 text with no byte-order mark; save it as UTF-8 text")
	}
	if replaced := []byte("\uFFFD"); bytes.HasSuffix(data, replaced) && !bytes.HasSuffix(saved, replaced) {
		return nil, errors.New("the data is binary, or UTF-16 text that is cut short; save it as UTF-8 text")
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
