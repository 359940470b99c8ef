package gitrepo

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired/policy"
	"github.com/drover-io/drover/pkg/internal/source"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
	"github.com/drover-io/drover/pkg/internal/source/gitaccess"
	"github.com/drover-io/drover/pkg/internal/source/gitsource"
)

const (
	defaultInterval = 15 * time.Second
	minInterval     = time.Second
)

// inputs are everything that a poll or a build uses.
type inputs struct {
	repo     *fleet.GitRepo
	url      gitsource.URL
	ref      gitsource.Ref
	access   gitsource.Access
	build    bundledir.Options
	interval time.Duration

	// settings changes when the same commit would give other Bundles.
	settings string
	// trust changes with what is needed only to connect. It is a reason to try again.
	trust string
}

// request identifies the latest demand for a fresh look at the repository.
type request struct{ spec, webhook string }

// String is the stored form without its version, which says in which format the commit that answers it is built.
func (r request) String() string { return r.spec + "/" + r.webhook }

func parseRequest(stored string) request {
	_, stored, _ = strings.Cut(stored, ":")
	spec, webhook, _ := strings.Cut(stored, "/")
	return request{spec, webhook}
}

func requestOf(repo *fleet.GitRepo) request {
	// The UID tells a GitRepo from its namesake out of a backup, whose generation starts again.
	r := request{spec: naming.Hash(string(repo.UID), strconv.FormatInt(repo.Generation, 10))}
	if at := repo.Status.LastWebhookTime; at != nil {
		r.webhook = naming.Hash(strconv.FormatInt(at.Unix(), 10), repo.Status.WebhookCommit)
	}
	return r
}

// digest stands for a build of head. A Policy's patterns count, so that a changed Policy is applied
// to what a commit names. They do not for a commit of Drover's first release, which an upgrade must not build again.
func (in *inputs) digest(head string) string {
	if addresses := in.build.Downloads.Policy.AddressDigest(); addresses != "" && head != in.build.FirstFormatCommit {
		return "v1:" + naming.Hash(in.settings, head, addresses)
	}
	return "v1:" + naming.Hash(in.settings, head)
}

// polled reports whether the repository is asked again without a request.
func (in *inputs) polled() bool { return !in.repo.Spec.DisablePolling && !in.ref.Fixed() }

// read gathers the inputs from caches, or says why the GitRepo is not accepted.
func (h *handler) read(repo *fleet.GitRepo) (*inputs, error) {
	rules := policy.Combine(h.Policies.In(repo.Namespace), h.Restrictions.In(repo.Namespace))
	repo, err := rules.GitRepo(repo)
	if err != nil {
		return nil, err
	}
	spec := &repo.Spec
	in := &inputs{repo: repo, build: bundledir.ForGitRepo(repo)}
	if in.url, err = gitsource.ParseURL(spec.Repo); err != nil {
		return nil, fmt.Errorf("repo: %w", err)
	}
	if in.interval, err = spec.PollingInterval.Parse(); err != nil {
		return nil, fmt.Errorf("pollingInterval: %w", err)
	}
	if in.interval < 0 {
		return nil, fmt.Errorf("pollingInterval %s is negative: to stop polling, set disablePolling", spec.PollingInterval)
	}
	in.interval = max(cmp.Or(in.interval, defaultInterval), minInterval)
	if _, err := bundledir.CompileURLRegex(spec.HelmRepoURLRegex); err != nil {
		return nil, err
	}

	// A Secret's version stands for its content in the digests, one of which is stored in status.
	var versions []string
	access := gitaccess.Inputs{Repo: repo, CA: h.Sources.RancherCA(), KnownHosts: h.knownHosts(), Secret: func(name string) *corev1.Secret {
		secret := h.Secrets.Cached(repo.Namespace, name)
		if secret != nil {
			versions = append(versions, string(secret.UID), secret.ResourceVersion)
		}
		return secret
	}}
	downloads := &in.build.Downloads
	if *downloads, err = access.Charts(); err != nil {
		return nil, err
	}
	chartVersion := naming.Hash(versions...)
	if in.access, err = access.Git(); err != nil {
		return nil, err
	}
	in.ref, downloads.Charts, downloads.Repos = access.Ref(), h.options.Charts, h.repos
	in.access.InsecureSkipHostKeys, downloads.InsecureSkipHostKeys = h.options.InsecureSkipHostKeyChecks, h.options.InsecureSkipHostKeyChecks

	in.access.Addresses, downloads.Policy = source.GitRule(rules, in.url.String()), rules

	in.trust = naming.Hash(append(versions, string(access.CA), string(access.KnownHosts), rules.AddressDigest())...)
	in.settings = naming.Hash(requestOf(repo).spec, spec.ServiceAccount, chartVersion,
		labels.Set(in.build.Labels).String(), labels.Set(in.build.Annotations).String())
	return in, nil
}

func (h *handler) knownHosts() []byte {
	return gitaccess.JoinKnownHosts(func(name string) *corev1.ConfigMap { return h.ConfigMaps.Cached(h.SystemNamespace, name) })
}

// unsupported lists the fields that are set and have no effect.
func unsupported(spec *fleet.GitRepoSpec) []string {
	var notes []string
	note := func(applies bool, text string) {
		if applies {
			notes = append(notes, text)
		}
	}
	note(spec.ImageScanInterval != "", "imageScanInterval has no effect: image scans are unsupported.")
	note(spec.ImageScanCommit != nil && *spec.ImageScanCommit != fleet.CommitSpec{}, "imageScanCommit has no effect: image scans are unsupported.")
	note(spec.OCIRegistrySecret != "", "ociRegistrySecret has no effect: OCI storage is unsupported, and Bundles are stored in the cluster.")
	note(len(spec.Bundles) > 0 && len(spec.Paths) > 0, "paths has no effect while bundles is set.")
	note(spec.HelmRepoURLRegex == "" && spec.HelmSecretName+spec.HelmSecretNameForPaths != "",
		"The chart credentials are sent nowhere, because helmRepoURLRegex is empty: set it to the URLs that may get them.")
	return notes
}
