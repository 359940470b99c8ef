package gitsource

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
)

const (
	// smallSize is the size up to which a pack or an object is kept in memory, while all such fit in memoryForSpools.
	smallSize       = 4 << 20
	memoryForSpools = 64 << 20
	// memoryWithoutDisk takes its place in a process that can write no temporary file.
	memoryWithoutDisk = 256 << 20
)

// space counts what all spools of a process hold.
type space struct {
	diskLimit    int64
	memory, disk atomic.Int64
}

// spool holds bytes in memory while they are few, and else in a temporary file. The file
// loses its name at once, so that nothing is left on disk however the process ends.
type spool struct {
	space *space
	size  int64
	data  []byte
	file  *os.File
	// noDisk is why there is no file, once one was needed.
	noDisk error
}

func (s *spool) Write(p []byte) (int, error) {
	n := int64(len(p))
	if s.file == nil && s.noDisk == nil && (s.size+n > smallSize || s.space.memory.Load()+n > memoryForSpools) {
		if s.file, s.noDisk = os.CreateTemp("", "drover-git-"); s.noDisk == nil {
			_ = os.Remove(s.file.Name()) // It was made just now.
			s.space.memory.Add(-s.size)
			p, s.data, s.size = append(s.data, p...), nil, 0
		}
	}
	s.size += int64(len(p))
	if s.file == nil {
		if s.space.memory.Add(n) > memoryWithoutDisk {
			return 0, fmt.Errorf("the Git downloads exceed the limit of %s in memory, and no file can be made in %s: "+
				"mount a writable volume there, or set TMPDIR", sizeText(memoryWithoutDisk), os.TempDir())
		}
		s.data = append(s.data, p...)
		return int(n), nil
	}
	if s.space.disk.Add(int64(len(p))) > s.space.diskLimit {
		return 0, fmt.Errorf("all Git downloads together exceed the limit of %s in temporary files; "+
			"this one is tried again", sizeText(s.space.diskLimit))
	}
	if _, err := s.file.Write(p); err != nil {
		// The file's name differs on each attempt, and would make each a new status.
		return 0, fmt.Errorf("writing a temporary file in %s: %w; give that directory more room, or set TMPDIR",
			os.TempDir(), cmp.Or(errors.Unwrap(err), err))
	}
	return int(n), nil
}

func (s *spool) ReadAt(p []byte, offset int64) (int, error) {
	if s.file != nil {
		return s.file.ReadAt(p, offset)
	}
	return bytes.NewReader(s.data).ReadAt(p, offset)
}

func (s *spool) close() {
	if s.file == nil {
		s.space.memory.Add(-s.size)
		return
	}
	s.space.disk.Add(-s.size)
	_ = s.file.Close()
}
