package webhook

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/drover-io/drover/pkg/internal/source/gitsource"
)

// delivery is a request that is understood and not yet verified.
type delivery struct {
	provider *provider
	header   http.Header
	body     []byte

	// addresses are the repository's, as identity gives them.
	addresses map[string]bool
	// pushes is empty for any other event, such as a ping.
	pushes []push
}

type push struct{ ref, commit string }

type link struct {
	Href string `json:"href"`
}

// payload holds the few fields that are read, of every provider.
type payload struct {
	Ref        string `json:"ref"`
	After      string `json:"after"`
	Repository struct {
		HTMLURL    string `json:"html_url"`
		CloneURL   string `json:"clone_url"`
		SSHURL     string `json:"ssh_url"`
		Homepage   string `json:"homepage"`
		GitHTTPURL string `json:"git_http_url"`
		GitSSHURL  string `json:"git_ssh_url"`
		Links      struct {
			HTML  link   `json:"html"`
			Clone []link `json:"clone"`
		} `json:"links"`
	} `json:"repository"`

	// GitLab
	CheckoutSHA string `json:"checkout_sha"`
	Project     struct {
		WebURL     string `json:"web_url"`
		GitHTTPURL string `json:"git_http_url"`
		GitSSHURL  string `json:"git_ssh_url"`
	} `json:"project"`

	// Bitbucket
	Push struct {
		Changes []struct {
			New struct {
				Type   string `json:"type"`
				Name   string `json:"name"`
				Target struct {
					Hash string `json:"hash"`
				} `json:"target"`
			} `json:"new"`
		} `json:"changes"`
	} `json:"push"`

	// Bitbucket Server
	Changes []struct {
		RefID string `json:"refId"`
		Ref   struct {
			ID string `json:"id"`
		} `json:"ref"`
		ToHash string `json:"toHash"`
	} `json:"changes"`

	// Azure DevOps
	EventType string `json:"eventType"`
	Resource  struct {
		RefUpdates []struct {
			Name        string `json:"name"`
			NewObjectID string `json:"newObjectId"`
		} `json:"refUpdates"`
		Repository struct {
			RemoteURL string `json:"remoteUrl"`
			SSHURL    string `json:"sshUrl"`
		} `json:"repository"`
	} `json:"resource"`
}

func parse(header http.Header, body []byte) (*delivery, error) {
	text := body
	if bytes.HasPrefix(body, []byte("payload=")) {
		// GitHub's default content type. The signature is still of the whole body.
		form, _ := url.ParseQuery(string(body))
		text = []byte(form.Get("payload"))
	}
	var p payload
	// A field of another type is some other provider's, and the rest is still decoded.
	if err := json.Unmarshal(text, &p); err != nil && !errors.As(err, new(*json.UnmarshalTypeError)) {
		return nil, errors.New("the body is not JSON")
	}

	d := &delivery{header: header, body: body, addresses: map[string]bool{}}
	var isPush bool
	forked, bitbucket := cmp.Or(header.Get("X-Gitea-Event"), header.Get("X-Gogs-Event")), header.Get("X-Event-Key")
	// Gitea also sends the headers of Gogs and GitHub, so it comes first.
	switch {
	case forked != "":
		d.provider, isPush = viaGitea, forked == "push"
	case header.Get("X-GitHub-Event") != "":
		d.provider, isPush = viaGitHub, header.Get("X-GitHub-Event") == "push"
	case header.Get("X-Gitlab-Event") != "":
		d.provider, isPush = viaGitLab, p.Ref != ""
	case bitbucket == "repo:push" || bitbucket != "" && header.Get("X-Hook-UUID") != "":
		d.provider, isPush = viaBitbucket, bitbucket == "repo:push"
	case bitbucket != "":
		d.provider, isPush = viaBitbucketServer, bitbucket == "repo:refs_changed" || bitbucket == "mirror:repo_synchronized"
	case p.EventType != "":
		d.provider, isPush = viaAzure, p.EventType == "git.push"
	default:
		return nil, errors.New("this is no webhook of GitHub, GitLab, Bitbucket, Gogs, Gitea or Azure DevOps")
	}
	for _, address := range p.addresses() {
		if id := identity(address); id != "" {
			d.addresses[id] = true
		}
	}
	if isPush {
		d.pushes = p.pushes()
	}
	return d, nil
}

func (p *payload) addresses() []string {
	r := &p.Repository
	all := []string{
		r.HTMLURL, r.CloneURL, r.SSHURL, r.GitHTTPURL, r.GitSSHURL, r.Links.HTML.Href,
		p.Project.WebURL, p.Project.GitHTTPURL, p.Project.GitSSHURL,
		p.Resource.Repository.RemoteURL, p.Resource.Repository.SSHURL,
	}
	if r.HTMLURL == "" {
		all = append(all, r.Homepage) // GitLab's is the repository; GitHub's is any page
	}
	for _, clone := range r.Links.Clone {
		all = append(all, clone.Href)
	}
	return all
}

func (p *payload) pushes() []push {
	var all []push
	if p.Ref != "" {
		all = append(all, push{p.Ref, cmp.Or(p.CheckoutSHA, p.After)})
	}
	for _, change := range p.Push.Changes {
		prefix := "refs/heads/"
		if strings.HasSuffix(change.New.Type, "tag") {
			prefix = "refs/tags/"
		}
		all = append(all, push{prefix + change.New.Name, change.New.Target.Hash})
	}
	for _, change := range p.Changes {
		all = append(all, push{cmp.Or(change.RefID, change.Ref.ID), change.ToHash})
	}
	for _, update := range p.Resource.RefUpdates {
		all = append(all, push{update.Name, update.NewObjectID})
	}
	return all
}

var (
	commitID = regexp.MustCompile(`^[0-9a-f]{7,64}$`)
	// aliases map the several addresses that a hosted repository has onto one.
	aliases = []struct {
		from *regexp.Regexp
		to   string
	}{
		{regexp.MustCompile(`^(?:ssh\.dev\.azure\.com|vs-ssh\.visualstudio\.com)/v3/([^/]+/[^/]+)/`), "dev.azure.com/$1/_git/"},
		{regexp.MustCompile(`^([^./]+)\.visualstudio\.com/(?:defaultcollection/)?`), "dev.azure.com/$1/"},
		{regexp.MustCompile(`^(dev\.azure\.com/[^/]+)/_git/([^/]+)$`), "$1/$2/_git/$2"},
		{regexp.MustCompile(`^(?:ssh|altssh|www)\.(github\.com|gitlab\.com|bitbucket\.org)/`), "$1/"},
	}
)

// identity reduces an address to host and path, which HTTP and SSH have in common.
func identity(address string) string {
	u, err := gitsource.ParseURL(address)
	if err != nil {
		return ""
	}
	// Azure DevOps escapes the spaces of a project's name in its SSH addresses too.
	u.Path = strings.ReplaceAll(u.Path, "%20", " ")
	id := strings.TrimSuffix(strings.ToLower(u.Host+"/"+strings.Trim(u.Path, "/")), ".git")
	for _, alias := range aliases {
		id = alias.from.ReplaceAllString(id, alias.to)
	}
	return id
}

func (d *delivery) isFrom(repo string) bool { return d.addresses[identity(repo)] }

// commitFor reports whether the branch was pushed to, or anything at all if
// branch is empty. The commit is empty unless it looks like one.
func (d *delivery) commitFor(branch string) (commit string, pushed bool) {
	for _, p := range d.pushes {
		if branch == "" || p.ref == "refs/heads/"+branch || p.ref == branch {
			return commitID.FindString(p.commit), true
		}
	}
	return "", false
}
