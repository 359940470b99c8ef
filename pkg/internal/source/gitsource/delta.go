package gitsource

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"math"
)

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
	if size == 0 {
		size = 0x10000
	}
	return offset, size, nil
}
