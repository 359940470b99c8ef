package redact

import "regexp"

var (
	userPart  = regexp.MustCompile(`(://|^)[^\s/]*:\S*@([^s]|s[^h]|sh[^a]|sha[^25])|(://)[^\s/]*@`)
	queryPart = regexp.MustCompile(`\?[^\s"]+`)
)

// URLs takes logins and queries, which hold the signatures of signed links, out of the URLs in text.
// A password may hold a slash, so a user part runs to the last "@" that does not start a digest.
func URLs(text string) string {
	return queryPart.ReplaceAllString(userPart.ReplaceAllString(text, "$1$2$3"), "")
}
