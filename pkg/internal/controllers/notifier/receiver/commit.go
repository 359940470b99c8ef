package receiver

import (
	"net/url"
	"slices"
	"strings"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/notification"
)

// maxDescription is GitHub's limit. GitLab's is higher.
const maxDescription = 140

// commitStatus is what both GitHub and GitLab take.
type commitStatus struct {
	State       string `json:"state"`
	Context     string `json:"context"`
	Description string `json:"description"`
}

func (r *Receiver) statusOf(m notification.Message) commitStatus {
	// The context names the object, and the description is short.
	description := strings.TrimPrefix(m.Message, m.Kind+" "+m.Namespace+"/"+m.Name+" ")
	status := commitStatus{
		State: "success", Context: "drover/" + m.Namespace + "/" + m.Name,
		Description: shorten(strings.Map(withinBasicPlane, inert(description)), maxDescription),
	}
	switch m.Event {
	case drover.EventFailed, drover.EventRolledBack:
		status.State = map[drover.NotifierType]string{drover.GitHub: "failure", drover.GitLab: "failed"}[r.kind]
	case drover.EventAwaitingApproval, drover.EventRemovalHeld:
		status.State = "pending"
	case drover.EventTest:
		status.Context = "drover/test"
	}
	return status
}

// statusURL adds a message's commit to the Receiver's url, which is the API's, or that of one repository in it.
func (r *Receiver) statusURL(m notification.Message) *url.URL {
	base := strings.Split(r.url.EscapedPath(), "/")
	var path []string
	switch {
	case r.kind == drover.GitHub && !slices.Contains(base, "repos"):
		names := strings.Split(m.Repository, "/")
		path = append(path, "repos")
		for _, name := range names[max(0, len(names)-2):] {
			path = append(path, url.PathEscape(name))
		}
	case r.kind == drover.GitLab && !slices.Contains(base, "projects"):
		if !slices.Contains(base, "v4") {
			path = append(path, "api", "v4")
		}
		path = append(path, "projects", url.PathEscape(m.Repository))
	}
	return r.url.JoinPath(append(path, "statuses", url.PathEscape(m.Commit))...)
}

// withinBasicPlane replaces the characters for which GitHub refuses a description.
func withinBasicPlane(r rune) rune {
	if r > 0xFFFF {
		return '?'
	}
	return r
}
