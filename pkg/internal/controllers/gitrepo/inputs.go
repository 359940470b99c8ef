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
	"github.com/drover-io/drover/pkg/internal/bundledir"
	"github.com/drover-io/drover/pkg/internal/gitsource"
	"github.com/drover-io/drover/pkg/internal/naming"
	"github.com/drover-io/drover/pkg/internal/policy"
	"github.com/drover-io/drover/pkg/internal/source"
)

const (
	defaultBranch       = "master"
	defaultGitSecret    = "gitcredential"
	knownHostsConfigMap = "known-hosts"
	keyKnownHosts       = "known_hosts"
	keyLoginsByPath     = "secrets-path.yaml"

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

func (r request) String() string { return "v1:" + r.spec + "/" + r.webhook }

func parseRequest(stored string) request {
	spec, webhook, _ := strings.Cut(strings.TrimPrefix(stored, "v1:"), "/")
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

// polled reports whether the repository is asked again without a request.
func (in *inputs) polled() bool { return !in.repo.Spec.DisablePolling && !in.ref.Fixed() }

// read gathers the inputs from caches, or says why the GitRepo is not accepted.
func (h *handler) read(repo *fleet.GitRepo) (*inputs, error) {
	repo, err := policy.Combine(h.Policies.In(repo.Namespace), h.Restrictions.In(repo.Namespace)).GitRepo(repo)
	if err != nil {
		return nil, err
	}
	spec := &repo.Spec
	in := &inputs{repo: repo, build: bundledir.ForGitRepo(repo), ref: gitsource.Ref{
		Branch: cmp.Or(strings.TrimSpace(spec.Branch), defaultBranch), Revision: strings.TrimSpace(spec.Revision),
	}}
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

	ca, knownHosts := h.Sources.RancherCA(), h.knownHosts()
	gitVersion, err := h.readGitAccess(in, ca, knownHosts)
	if err != nil {
		return nil, err
	}
	chartVersion, err := h.readChartAccess(in, ca, knownHosts)
	if err != nil {
		return nil, err
	}
	in.trust = naming.Hash(gitVersion, string(ca), string(knownHosts))
	in.settings = naming.Hash(requestOf(repo).spec, spec.ServiceAccount, chartVersion,
		labels.Set(in.build.Labels).String(), labels.Set(in.build.Annotations).String())
	return in, nil
}

func (h *handler) knownHosts() []byte {
	if configMap := h.ConfigMaps.Cached(h.SystemNamespace, knownHostsConfigMap); configMap != nil {
		return []byte(configMap.Data[keyKnownHosts])
	}
	return nil
}

// version stands for a Secret's content in a digest that is stored outside it.
func version(secret *corev1.Secret) string { return string(secret.UID) + "/" + secret.ResourceVersion }

func (h *handler) secret(field, namespace, name string) (*corev1.Secret, error) {
	if secret := h.Secrets.Cached(namespace, name); secret != nil {
		return secret, nil
	}
	return nil, fmt.Errorf("%s: Secret %q not found in namespace %q: create it there", field, name, namespace)
}

func (h *handler) readGitAccess(in *inputs, ca, knownHosts []byte) (secretVersion string, err error) {
	spec := &in.repo.Spec
	name := cmp.Or(spec.ClientSecretName, defaultGitSecret)
	secret, err := h.secret("clientSecretName", in.repo.Namespace, name)
	switch {
	case err == nil:
		if in.access, err = gitsource.AccessFromSecret(secret.Data); err != nil {
			return "", fmt.Errorf("clientSecretName: Secret %q: %w", name, err)
		}
		secretVersion = version(secret)
	case spec.ClientSecretName != "":
		return "", err
	}
	if len(strings.TrimSpace(string(in.access.KnownHosts))) == 0 {
		in.access.KnownHosts = knownHosts
	}
	if in.access.CA = spec.CABundle; len(spec.CABundle) == 0 {
		in.access.CA = ca
	}
	in.access.InsecureSkipTLSVerify, in.access.InsecureSkipHostKeys = spec.InsecureSkipTLSVerify, h.options.InsecureSkipHostKeyChecks
	return secretVersion, nil
}

func (h *handler) readChartAccess(in *inputs, ca, knownHosts []byte) (secretVersion string, err error) {
	spec := &in.repo.Spec
	d := &in.build.Downloads
	*d = bundledir.Downloads{
		Charts: h.options.Charts, Repos: h.repos, URLRegex: spec.HelmRepoURLRegex, InsecureSkipHostKeys: h.options.InsecureSkipHostKeyChecks,
		Defaults: bundledir.Login{Access: source.Access{CA: source.JoinPEM(spec.CABundle, ca)}, KnownHosts: knownHosts},
	}
	field, name := "helmSecretNameForPaths", spec.HelmSecretNameForPaths
	if name == "" {
		field, name = "helmSecretName", spec.HelmSecretName
	}
	if name == "" {
		return "", nil
	}
	secret, err := h.secret(field, in.repo.Namespace, name)
	if err != nil {
		return "", err
	}
	switch byPath, ok := secret.Data[keyLoginsByPath]; {
	case spec.HelmSecretNameForPaths == "":
		d.Login, err = bundledir.LoginFromSecret(secret.Data)
	case ok:
		d.LoginsByPath, err = bundledir.ParseLoginsByPath(keyLoginsByPath, byPath)
	default:
		err = fmt.Errorf("it has no key %s", keyLoginsByPath)
	}
	if err != nil {
		return "", fmt.Errorf("%s: Secret %q: %w", field, name, err)
	}
	return version(secret), nil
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
