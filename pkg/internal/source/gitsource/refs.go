package gitsource

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
)

// Ref selects a commit. Revision, a tag, a commit ID or a branch, beats Branch.
// With neither, the repository's default branch is meant.
type Ref struct {
	Branch, Revision string
}

var commitID = regexp.MustCompile(`^[0-9a-fA-F]{4,40}$`)

// Fixed reports whether the Ref is a whole commit ID, which never moves.
func (r Ref) Fixed() bool {
	return len(r.Revision) == 40 && commitID.MatchString(r.Revision)
}

// names are the references that the Ref may mean, the likeliest first.
func (r Ref) names() []string {
	switch {
	case r.Revision != "":
		return []string{r.Revision, "refs/" + r.Revision, "refs/tags/" + r.Revision, "refs/heads/" + r.Revision}
	case r.Branch != "":
		return []string{"refs/heads/" + r.Branch, r.Branch}
	}
	return []string{"HEAD"}
}

// prefixes select what commitIn needs of a repository's references, also for its messages.
func (r Ref) prefixes() []string {
	prefixes := append(r.names(), "HEAD")
	if r.Revision == "" && r.Branch != "" {
		prefixes = append(prefixes, "refs/tags/"+r.Branch)
	}
	// No reference has such a name, and it could break the request or match every pull request's.
	return slices.DeleteFunc(prefixes, func(prefix string) bool {
		return len(prefix) > 4096 || strings.ContainsFunc(prefix, unicode.IsControl) ||
			prefix != "HEAD" && !strings.HasPrefix(prefix, "refs/")
	})
}

var branchesAndTags = []string{"HEAD", "refs/heads/", "refs/tags/"}

// commitIn returns the ID of the commit that the Ref means, which is abbreviated if the Ref's is.
func (r Ref) commitIn(refs *packp.AdvRefs) (string, error) {
	for _, name := range r.names() {
		if name == "HEAD" && refs.Head != nil {
			return refs.Head.String(), nil
		}
		// An annotated tag stands for the commit that it points to.
		if hash := cmp.Or(refs.Peeled[name], refs.References[name]); !hash.IsZero() {
			return hash.String(), nil
		}
	}
	_, isTag := refs.References["refs/tags/"+r.Branch]
	switch {
	case commitID.MatchString(r.Revision):
		return strings.ToLower(r.Revision), nil
	case r.Revision != "":
		return "", fmt.Errorf("revision %q not found: it is no tag, branch or commit ID", r.Revision)
	case r.Branch == "":
		return "", fmt.Errorf("the repository has no default branch: name one")
	case isTag:
		return "", fmt.Errorf("branch %q not found, but there is a tag of that name: give it as the revision", r.Branch)
	}
	for _, link := range refs.Capabilities.Get(capability.SymRef) {
		if branch, ok := strings.CutPrefix(link, "HEAD:refs/heads/"); ok {
			return "", fmt.Errorf("branch %q not found; the repository's default branch is %q", r.Branch, branch)
		}
	}
	return "", fmt.Errorf("branch %q not found", r.Branch)
}

// tip finds the advertised object that is, or is a tag of, the commit.
func tip(adv *packp.AdvRefs, commit string) (plumbing.Hash, bool) {
	if adv.Head != nil && strings.HasPrefix(adv.Head.String(), commit) {
		return *adv.Head, true
	}
	for name, hash := range adv.References {
		peeled, annotated := adv.Peeled[name]
		if strings.HasPrefix(hash.String(), commit) || annotated && strings.HasPrefix(peeled.String(), commit) {
			return hash, true
		}
	}
	return plumbing.ZeroHash, false
}

// everything lists the tips of all branches and tags.
func everything(adv *packp.AdvRefs) []plumbing.Hash {
	var hashes []plumbing.Hash
	if adv.Head != nil {
		hashes = append(hashes, *adv.Head)
	}
	for name, hash := range adv.References {
		if strings.HasPrefix(name, "refs/heads/") || strings.HasPrefix(name, "refs/tags/") {
			hashes = append(hashes, hash)
		}
	}
	return hashes
}
