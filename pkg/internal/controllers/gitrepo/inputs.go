package gitrepo

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
	"github.com/drover-io/drover/pkg/internal/source/sops"
)

// inputs are everything that a poll or a build uses.
type inputs struct {
	repo     *fleet.GitRepo
	remote   bundledir.Remote
	build    bundledir.Options
	interval time.Duration
	// storage is nil if the Bundles' files stay in the cluster.
	storage *desired.Storage

	// settings changes when the same commit would give other Bundles.
	settings string
	// trust changes with what is needed only to connect. It is a reason to try again.
	trust string
}

// digest stands for a build of head. A Policy's patterns count, so that a changed Policy is applied
// to what a commit names. They do not for a commit of Drover's first release, which an upgrade must not build again.
func (in *inputs) digest(head string) string {
	addresses := in.build.Downloads.Policy.AddressDigest()
	if storage := in.storageFor(head); storage != nil {
		return "v1:" + naming.Hash(in.settings, head, addresses, storage.Secret, storage.Reference)
	}
	if addresses != "" && head != in.build.FirstFormatCommit {
		return "v1:" + naming.Hash(in.settings, head, addresses)
	}
	return "v1:" + naming.Hash(in.settings, head)
}

// storageFor leaves a commit of Drover's first release where that stored it, unless the spec asks for a registry.
func (in *inputs) storageFor(head string) *desired.Storage {
	if head == in.build.FirstFormatCommit && in.repo.Spec.OCIRegistrySecret == "" {
		return nil
	}
	return in.storage
}

// polled reports whether the repository is asked again without a request.
func (in *inputs) polled() bool { return !in.repo.Spec.DisablePolling && !in.remote.Ref.Fixed() }

// read gathers the inputs from caches, or says why the GitRepo is not accepted.
func (r *reconciler) read(repo *fleet.GitRepo) (*inputs, error) {
	read, err := desired.ReadGitRepo(r.Reader(), repo, r.SystemNamespace)
	if err != nil {
		return nil, err
	}
	in := &inputs{repo: read.Repo, interval: read.PollingInterval, trust: read.ConnectionDigest()}
	if in.remote, err = bundledir.RemoteFor(read); err != nil {
		return nil, err
	}
	if in.build, err = bundledir.OptionsFor(read, r.options.Charts, r.tasks.repos); err != nil {
		return nil, err
	}
	in.storage, err = desired.ReadStorage(r.Reader(), read.Rules, repo.Namespace, repo.Spec.OCIRegistrySecret)
	if err != nil {
		return nil, err
	} else if in.storage != nil {
		in.trust += in.storage.Version
	}
	in.remote.Access.InsecureSkipHostKeys = r.options.InsecureSkipHostKeyChecks
	in.build.Downloads.InsecureSkipHostKeys = r.options.InsecureSkipHostKeyChecks
	in.settings = naming.Hash(requestOf(in.repo).spec, in.repo.Spec.ServiceAccount, read.ChartLogin.Digest(),
		labels.Set(in.build.Labels).String(), labels.Set(in.build.Annotations).String())

	if read.Verification.Keys != nil {
		in.settings = naming.Hash(in.settings, read.Verification.Keys.ID())
	}

	keys := desired.ReadDecryptionSecret(r.Reader(), repo)
	if keys.Err != nil {
		return nil, keys.Err
	}
	if keys.Secret != nil {
		if in.build.Keys, err = sops.KeysFromSecret(keys.Secret.Name, keys.Secret.Data); err != nil {
			return nil, fmt.Errorf("%s: %w", keys.Field, err)
		}
		in.settings = naming.Hash(in.settings, keys.Digest())
	}
	return in, nil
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
	note(spec.ImageScanCommit != nil && *spec.ImageScanCommit != fleet.CommitSpec{},
		"imageScanCommit has no effect: image scans are unsupported.")
	note(len(spec.Bundles) > 0 && len(spec.Paths) > 0, "paths has no effect while bundles is set.")
	note(spec.HelmRepoURLRegex == "" && spec.HelmSecretName+spec.HelmSecretNameForPaths != "",
		"The chart credentials are sent nowhere, because helmRepoURLRegex is empty: set it to the URLs that may get them.")
	return notes
}
