package receiver

import (
	"regexp"
	"strings"

	"github.com/drover-io/drover/pkg/internal/desired/notification"
)

// A chat's message has its text in a field that takes no markup. Previews and older clients
// do not all respect that, so whatever starts a mention or a link is also broken by a space of no width.
const noWidth = "\u200b"

var (
	startsMarkup = strings.NewReplacer("@", "@"+noWidth, "://", ":"+noWidth+"//", "](", "]"+noWidth+"(")
	bareLink     = regexp.MustCompile(`(?i)\b(www|mailto)([.:])`)
	// A chat also links a host name that has no scheme.
	domainDot    = regexp.MustCompile(`\.(\pL\pL)`)
	slackEscapes = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")
	// Teams shows an entity as it is written.
	teamsBrackets = strings.NewReplacer("<", "‹", ">", "›")
)

func inert(text string) string {
	text = bareLink.ReplaceAllString(startsMarkup.Replace(text), "${1}"+noWidth+"${2}")
	return domainDot.ReplaceAllString(text, "."+noWidth+"${1}")
}

type slackPost struct {
	// Text is for previews.
	Text        string       `json:"text"`
	Markdown    bool         `json:"mrkdwn"`
	UnfurlLinks bool         `json:"unfurl_links"`
	UnfurlMedia bool         `json:"unfurl_media"`
	Blocks      []slackBlock `json:"blocks"`
}

type slackBlock struct {
	Type string    `json:"type"`
	Text slackText `json:"text"`
}

type slackText struct {
	Type  string `json:"type"`
	Text  string `json:"text"`
	Emoji bool   `json:"emoji"`
}

// maxSlackText is what a section takes.
const maxSlackText = 3000

func slackMessage(m notification.Message) slackPost {
	text := shorten(slackEscapes.Replace(inert(string(m.Event)+": "+m.Message)), maxSlackText)
	section := slackBlock{Type: "section", Text: slackText{Type: "plain_text", Text: text}}
	return slackPost{Text: text, Blocks: []slackBlock{section}}
}

type teamsPost struct {
	Type        string            `json:"type"`
	Attachments []teamsAttachment `json:"attachments"`
}

type teamsAttachment struct {
	ContentType string       `json:"contentType"`
	Content     adaptiveCard `json:"content"`
}

type adaptiveCard struct {
	Type    string          `json:"type"`
	Version string          `json:"version"`
	Body    []richTextBlock `json:"body"`
}

// richTextBlock takes no Markdown, unlike a TextBlock.
type richTextBlock struct {
	Type    string    `json:"type"`
	Inlines []textRun `json:"inlines"`
}

type textRun struct {
	Type   string `json:"type"`
	Text   string `json:"text"`
	Weight string `json:"weight,omitempty"`
}

func teamsMessage(m notification.Message) teamsPost {
	block := richTextBlock{Type: "RichTextBlock", Inlines: []textRun{
		{Type: "TextRun", Text: string(m.Event) + ": ", Weight: "Bolder"},
		{Type: "TextRun", Text: teamsBrackets.Replace(inert(m.Message))},
	}}
	return teamsPost{Type: "message", Attachments: []teamsAttachment{{
		ContentType: "application/vnd.microsoft.card.adaptive",
		Content:     adaptiveCard{Type: "AdaptiveCard", Version: "1.2", Body: []richTextBlock{block}},
	}}}
}

// shorten cuts text to at most limit characters.
func shorten(text string, limit int) string {
	if runes := []rune(text); len(runes) > limit {
		return string(runes[:limit-1]) + "…"
	}
	return text
}
