package values

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const byteOrderMark = "\uFEFF"

// DecodeText returns text that starts with a byte-order mark as UTF-8 without one. It returns any
// other as it is, without a copy: it may be a large index, or a password that is not UTF-8.
func DecodeText(data []byte) []byte {
	if !isUTF16(data) {
		return bytes.TrimPrefix(data, []byte(byteOrderMark))
	}
	// The decoder does not fail: it replaces what it cannot read.
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text
}

func isUTF16(data []byte) bool {
	return bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff"))
}

// Normalize turns text as editors save it into UTF-8 with LF line ends. It decodes UTF-16, and drops byte-order
// marks, also those that joining files leaves at the start of a line. Clean input is returned as it is.
func Normalize(data []byte) ([]byte, error) {
	text := DecodeText(data)
	if cause := unreadable(data, text); cause != "" {
		return nil, fmt.Errorf("the data is binary, or %s; save it as UTF-8 text", cause)
	}
	data = text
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

// unreadable names the encoding of data if DecodeText, which made text of it, cannot read it.
// In UTF-16 and UTF-32, a first ASCII character comes with zero bytes.
func unreadable(data, text []byte) string {
	replaced := isUTF16(data) && bytes.ContainsRune(text, utf8.RuneError) &&
		!bytes.Contains(data, []byte("\xff\xfd")) && !bytes.Contains(data, []byte("\xfd\xff"))
	switch {
	case bytes.Contains(data[:min(len(data), 4)], []byte{0, 0}):
		return "UTF-32 text, which is not supported"
	case bytes.Contains(data[:min(len(data), 2)], []byte{0}):
		return "UTF-16 text with no byte-order mark"
	case replaced, isUTF16(data) && bytes.IndexByte(text, 0) >= 0:
		return "UTF-16 text that is cut short"
	}
	return ""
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
