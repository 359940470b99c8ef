package gitsource

import (
	"strings"
	"unicode"

	"github.com/go-git/go-git/v5/plumbing"
	gitobject "github.com/go-git/go-git/v5/plumbing/object"
)

// maxDescription bounds an author and a subject, in characters.
const maxDescription = 120

// Description says who made a commit, and why. Both are one short line of printable text.
type Description struct{ Author, Subject string }

// describeCommit takes a commit object. What it cannot decode stays empty, since nothing depends on it.
func describeCommit(data []byte) Description {
	var encoded plumbing.MemoryObject
	var commit gitobject.Commit
	encoded.SetType(plumbing.CommitObject)
	if _, err := encoded.Write(data); err != nil || commit.Decode(&encoded) != nil {
		return Description{}
	}
	return Description{Author: firstLine(commit.Author.Name), Subject: firstLine(commit.Message)}
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	printable := []rune(strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, line))
	return strings.TrimSpace(string(printable[:min(len(printable), maxDescription)]))
}
