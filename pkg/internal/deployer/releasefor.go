package deployer

import (
	"cmp"
	"context"
	"crypto/sha1"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rancher/wrangler/v3/pkg/name"
	"helm.sh/helm/v3/pkg/chart"
	"k8s.io/apimachinery/pkg/util/validation"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/base/redact"
	"github.com/drover-io/drover/pkg/internal/deployer/copies"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/chartref"
	"github.com/drover-io/drover/pkg/internal/desired/patch"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/release"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
)

// defaultAccount limits deployments that name no account, on clusters where it exists.
const defaultAccount = "fleet-default"

const defaultMaxHistory = 2

// The marks by which Fleet, and whoever goes back to it, knows a release and its objects.
const (
	annotationBundleID       = "fleet.cattle.io/bundle-id"
	annotationAgentNamespace = "fleet.cattle.io/agent-namespace"
	annotationServiceAccount = "fleet.cattle.io/service-account"
	annotationKeepResources  = "fleet.cattle.io/keep-resources"
	annotationCommit         = "fleet.cattle.io/commit"
	annotationSetID          = "objectset.rio.cattle.io/id"
	labelSetHash             = "objectset.rio.cattle.io/hash"
)

// ReleaseInputs is what a release is made from, besides its BundleDeployment. Every field may be empty.
type ReleaseInputs struct {
	// DeploymentName is the name that the release and its marks derive from, if that is not the deployment's own.
	DeploymentName string
	// AgentScope is the Cluster's agentNamespace.
	AgentScope string
	// User is the ServiceAccount to impersonate, as a user name.
	User string
	// Values are those of the deployment's values Secret, and ValuesFrom are merged over them in order.
	Values     values.Tree
	ValuesFrom []values.Layer
	// SecretFiles are the Bundle's files with Secret data, packed as their Secret holds them.
	SecretFiles []byte
	// Copies are the delivered downstreamResources, which the chart may look up.
	Copies []copies.Copy
	// Download gets a chart from a repository, and Files gets all the files of a Bundle that brings its own.
	// The release engine calls them only when the release has to change.
	Download func(context.Context, chartref.Ref) (*chart.Chart, error)
	Files    func(context.Context) ([]fleet.BundleResource, error)
}

// ReleaseFor returns the release that a deployment stands for. It reads nothing, so the CLI calls it too.
func ReleaseFor(bd *fleet.BundleDeployment, in ReleaseInputs) (release.Desired, error) {
	patches, given, patchErr := patch.RestoreFromValues(bd.Spec.Options.Patches, in.Values)
	in.Values = given
	want := releaseWithoutChart(bd, in)
	want.Patches, want.Secrets = patches, append(want.Secrets, patch.SecretValues(patches)...)
	slices.Sort(want.Secrets)
	if patchErr != nil {
		return want, patchErr
	}
	if _, err := accountName(bd.Spec.Options); err != nil && !bd.Spec.Remove {
		return want, err
	}
	var err error
	if desired.FilesOf(bd.Spec.DeploymentID).Content == "" {
		want.ChartID, want.Load, err = downloadedChart(bd, in)
	} else {
		want.ChartID, want.Load, err = bundledChart(bd, in)
	}
	return want, err
}

// releaseWithoutChart is ReleaseFor for where nothing is rendered, so that a bad chart reference is no obstacle.
func releaseWithoutChart(bd *fleet.BundleDeployment, in ReleaseInputs) release.Desired {
	deployment, options := cmp.Or(in.DeploymentName, bd.Name), bd.Spec.Options
	helm := cmp.Or(options.Helm, &fleet.HelmOptions{})
	setID := name.SafeConcatName("default", deployment)
	if in.AgentScope != "" {
		setID = name.SafeConcatName("default", deployment, in.AgentScope)
	}
	setHash := sha1.Sum([]byte(setID))
	timeout := time.Duration(min(max(helm.TimeoutSeconds, 0), 1<<30)) * time.Second
	want := release.Desired{
		Ref: releaseRef(deployment, options),
		Inputs: release.Inputs{
			Values:            in.Values,
			ForceNamespace:    options.TargetNamespace != "",
			ObjectLabels:      map[string]string{labelSetHash: hex.EncodeToString(setHash[:])},
			ObjectAnnotations: map[string]string{annotationSetID: setID},
			AnnotateCRDs:      !options.DeleteCRDResources,
			EnableDNS:         !helm.DisableDNS,
		},
		Options: release.Options{
			User:                 in.User,
			Timeout:              timeout,
			Wait:                 helm.TimeoutSeconds > 0,
			WaitForJobs:          helm.WaitForJobs,
			Atomic:               helm.Atomic,
			Force:                helm.Force,
			Recreate:             bd.Annotations[fleet.AnnotationRecreate] == "true",
			TakeOwnership:        helm.TakeOwnership,
			SkipSchemaValidation: helm.SkipSchemaValidation,
			CRDs:                 release.CRDPolicyOf(bd.Annotations),
			Readiness:            options.Readiness,
			Test:                 helm.Test,
			Retry:                bd.Annotations[fleet.AnnotationSync],
		},
		Secrets:    bundledir.SecretValues(in.SecretFiles),
		Lookups:    map[string]string{},
		MaxHistory: cmp.Or(max(helm.MaxHistory, 0), defaultMaxHistory),
		Removal:    release.Removal{Keep: options.KeepResources, DeleteCRDs: options.DeleteCRDResources, Timeout: timeout},
		Adopt:      func(existing release.Unmanaged) release.Adoption { return adoptionOf(existing, bd.Name) },
		ChartAnnotations: map[string]string{
			annotationBundleID:       deployment,
			annotationAgentNamespace: cmp.Or(in.AgentScope, DefaultAgentNamespace),
			annotationServiceAccount: options.ServiceAccount,
			annotationKeepResources:  strconv.FormatBool(options.KeepResources),
		},
	}
	if commit := bd.Labels[fleet.LabelCommit]; commit != "" {
		want.ChartAnnotations[annotationCommit] = commit
	}
	if options.ForceSyncGeneration != 0 {
		want.Nonce = strconv.FormatInt(options.ForceSyncGeneration, 10)
	}
	for _, c := range in.Copies {
		want.Lookups[release.LookupKey(c.Resource().Resource, want.Namespace, c.Name)] = c.Digest
		want.Secrets = append(want.Secrets, c.Secrets...)
	}
	for _, layer := range in.ValuesFrom {
		want.Values = values.Merge(want.Values, layer.Values)
		if layer.Secret {
			want.Secrets = append(want.Secrets, redact.FromTree(layer.Values)...)
		}
	}
	decrypted := bundledir.DecryptedInPacked(in.SecretFiles)
	want.Secrets, want.Decrypted = append(want.Secrets, decrypted.Secrets(in.Values)...), decrypted.HasFiles()
	slices.Sort(want.Secrets)
	return want
}

// releaseRef returns the namespace and name of a deployment's release.
func releaseRef(deployment string, options fleet.BundleDeploymentOptions) release.Ref {
	return release.Ref{Namespace: options.ReleaseNamespace(), Name: target.ReleaseName(deployment, &options)}
}

type chartLoader = func(context.Context) (release.Chart, error)

// downloadedChart returns the ID and the loader of a chart that comes from a repository.
func downloadedChart(bd *fleet.BundleDeployment, in ReleaseInputs) (string, chartLoader, error) {
	helm := cmp.Or(bd.Spec.Options.Helm, &fleet.HelmOptions{})
	ref, err := chartref.FleetRef(helm.Repo, helm.Chart, helm.Version)
	load := func(ctx context.Context) (release.Chart, error) {
		downloaded, err := in.Download(ctx, ref)
		return release.Chart{Chart: downloaded}, err
	}
	id := naming.Hash(strings.TrimRight(ref.Repo, "/"), ref.Chart, ref.Version)
	// With the digest, a release that was made from other bytes of this version is upgraded.
	return id + desired.DigestsOf(bd.Spec.DeploymentID).Archive, load, err
}

// bundledChart returns the ID and the loader of a chart that is made from a Bundle's files.
func bundledChart(bd *fleet.BundleDeployment, in ReleaseInputs) (string, chartLoader, error) {
	options, files := bd.Spec.Options, desired.FilesOf(bd.Spec.DeploymentID)
	filesID := cmp.Or(files.SameAs, files.Content)
	if files.SameAs == "" && files.SecretFiles != "" {
		plain, err := bundledir.PlainSecretFiles(in.SecretFiles)
		if err != nil {
			return "", nil, err
		}
		// This digest has no key, so that a restore which brings another key adds no revision.
		// It is stored only inside the release's record.
		filesID += naming.Hash(string(plain))
	}
	style, err := json.Marshal(struct {
		Kustomize *fleet.KustomizeOptions `json:"kustomize,omitempty"`
		YAML      *fleet.YAMLOptions      `json:"yaml,omitempty"`
	}{options.Kustomize, options.YAML})
	load := func(ctx context.Context) (release.Chart, error) {
		resources, err := in.Files(ctx)
		if err != nil {
			return release.Chart{}, err
		}
		loaded, err := bundledir.Load(ctx, bundleOf(bd).Name, bd.Labels[fleet.LabelCommit], resources, options)
		return release.Chart{
			Chart: loaded.Chart, Kustomization: loaded.Kustomization,
			PostRender: loaded.PostRender, PostRenderHooks: loaded.PostRenderHooks,
		}, err
	}
	helm := cmp.Or(options.Helm, &fleet.HelmOptions{})
	return naming.Hash(filesID, helm.Repo, helm.Chart, helm.Version, string(style)), load, err
}

// accountName returns the ServiceAccount that limits a deployment, and an error if none can have that name.
func accountName(options fleet.BundleDeploymentOptions) (string, error) {
	account := cmp.Or(options.ServiceAccount, defaultAccount)
	if problems := validation.IsDNS1123Subdomain(account); len(problems) > 0 {
		return account, fault.Permanent("serviceAccount %q is not a name: %s", account, strings.Join(problems, "; "))
	}
	return account, nil
}
