package plan

import (
	"strings"
	"testing"

	"github.com/russross/blackfriday/v2"

	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/manifest"
)

func TestMarkdownKeepsUsersTextAsText(t *testing.T) {
	const mark = "USERTEXT"
	for _, text := range []string{
		"@" + mark + " [" + mark + "](https://example.com) <img src=" + mark + ">",
		"` **" + mark + "** `", "`` " + mark, mark + "`", "\n```\n# " + mark + "\n````\n/" + mark, "</details>\r# " + mark,
	} {
		ref := live.Ref{Kind: "HelmOp", Namespace: "shop", Name: text}
		plan := &Plan{
			Error: text, Warnings: []string{text}, Rotations: []Rotation{{Ref: ref, Error: text}},
			Releases: []Release{{Ref: ref, Error: text, Notes: []string{text}, Unknown: []string{text}, Outcomes: []Outcome{{
				Action: Upgrade, Clusters: []string{text}, Chart: text, Notes: []string{text}, Options: text,
				Changes: []manifest.Change{{Action: manifest.Update, Ref: ref, Diff: text}},
			}}}},
		}
		inCode := 0
		parser := blackfriday.New(blackfriday.WithExtensions(blackfriday.CommonExtensions))
		// This parser takes all of a details element for HTML, where CommonMark ends that at the blank line.
		comment := strings.ReplaceAll(plan.Markdown(), "<details><summary>Objects and diffs</summary>\n", "")
		parser.Parse([]byte(comment)).Walk(func(node *blackfriday.Node, _ bool) blackfriday.WalkStatus {
			switch {
			case !strings.Contains(string(node.Literal), mark):
			case node.Type == blackfriday.Code || node.Type == blackfriday.CodeBlock:
				inCode++
			default:
				t.Errorf("%q is in a node of type %s:\n%s", text, node.Type, comment)
			}
			return blackfriday.GoToNext
		})
		if inCode == 0 {
			t.Errorf("%q is not shown:\n%s", text, comment)
		}
	}
}

func TestMarkdownFitsAComment(t *testing.T) {
	plan := &Plan{}
	for _, name := range []string{"large", "small"} {
		diff := "+" + name + "-line\n"
		if name == "large" {
			diff = strings.Repeat(diff, 10_000)
		}
		plan.Releases = append(plan.Releases, Release{
			Ref:      live.Ref{Kind: "HelmOp", Name: name},
			Outcomes: []Outcome{{Action: Upgrade, Clusters: []string{"one"}, Options: diff}},
		})
	}
	got := plan.Markdown()
	for _, want := range []string{"### Drover: 2 to upgrade", "#### `HelmOp large`", "+small-line", "Not shown:** 1 part"} {
		if !strings.Contains(got, want) || len(got) > maxComment {
			t.Errorf("want %q in at most %d bytes:\n%.2000s", want, maxComment, got)
		}
	}
}
