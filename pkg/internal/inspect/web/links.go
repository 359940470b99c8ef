package web

import (
	"net/url"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

// link is a name, and the page that is about it.
type link struct{ Name, Path string }

func linkTo(ref live.Ref) link { return link{Name: ref.Name, Path: pathOf(ref)} }

// objectPath is how an address names an object: NAMESPACE/KIND/NAME.
func objectPath(ref live.Ref) string {
	return url.PathEscape(ref.Namespace) + "/" + strings.ToLower(ref.Kind) + "/" + url.PathEscape(ref.Name)
}

func pathOf(ref live.Ref) string {
	switch ref.Kind {
	case "Cluster":
		return "/clusters/" + url.PathEscape(ref.Namespace) + "/" + url.PathEscape(ref.Name)
	case "ClusterGroup":
		return "/clusters?" + url.Values{"ns": {ref.Namespace}, "group": {ref.Name}}.Encode()
	case "Secret", "ConfigMap", "Rotation":
		return "/secrets/" + objectPath(ref)
	}
	return "/releases/" + objectPath(ref)
}

// clusterLink takes a Cluster as namespace/name.
func clusterLink(id string) link {
	namespace, name, _ := strings.Cut(id, "/")
	return linkTo(live.Ref{Kind: "Cluster", Namespace: namespace, Name: name})
}

// sentence gives a message of Drover's own a capital and a full stop.
func sentence(message string) string {
	if message == "" {
		return ""
	}
	initial, size := utf8.DecodeRuneInString(message)
	return string(unicode.ToUpper(initial)) + strings.TrimSuffix(message[size:], ".") + "."
}
