package sandbox

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
)

// FirstRelease is the commit whose stored formats every later Drover has to open.
const FirstRelease = "e12a046"

// BuildCommit builds drover as it was at a commit of this clone, once, and returns the binary's path.
func BuildCommit(ctx context.Context, commit string, progress io.Writer) (string, error) {
	cache, err := CacheDir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(cache, "drover-"+commit)
	unlock, err := lock(path + ".lock")
	if err != nil {
		return "", err
	}
	defer unlock()
	if exists(path) {
		return path, nil
	}
	source, err := os.MkdirTemp("", "drover-"+commit+"-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(source) }()
	if err := exportCommit(ctx, commit, source); err != nil {
		return "", err
	}
	build := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", path+".partial", ".")
	build.Dir = source
	if err := runSlow(build, "building drover as of commit "+commit+", once", progress); err != nil {
		return "", err
	}
	return path, os.Rename(path+".partial", path)
}

func exportCommit(ctx context.Context, commit, dir string) error {
	root, err := Root()
	if err != nil {
		return err
	}
	archive := filepath.Join(dir, "source.tar")
	if out, err := exec.CommandContext(ctx, "git", "-C", root, "archive", "--output="+archive, commit).CombinedOutput(); err != nil {
		return fmt.Errorf("the upgrade test needs commit %s, and this checkout lacks it (%s). "+
			"Get the history with `git fetch --unshallow`, or use a full `git clone` in place of a source archive", commit, lastLines(string(out), 1))
	}
	if out, err := exec.CommandContext(ctx, "tar", "-xf", archive, "-C", dir).CombinedOutput(); err != nil {
		return fmt.Errorf("unpacking commit %s: %w: %s", commit, err, out)
	}
	return nil
}
