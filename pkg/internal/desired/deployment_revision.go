package desired

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired/patch"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

const (
	digestVersion = "v1:"
	// shapedVersion takes its place in the ID of a revision with shaped copies. An agent that would ignore
	// as and keys refuses it, also if it has replaced a newer agent.
	shapedVersion = "v2:"
	// patchedVersion does the same for the options that take a deployer of format 3.
	patchedVersion = "v3:"
)

// Revision is what one cluster runs, or is to run.
type Revision struct {
	ID      string                        `json:"id"`
	Options fleet.BundleDeploymentOptions `json:"options"`
	// Values are JSON, and ValuesHash is their digest under Salt. All are empty without values.
	Values     []byte `json:"values,omitempty"`
	Salt       []byte `json:"salt,omitempty"`
	ValuesHash string `json:"valuesHash,omitempty"`
}

// NewRevision takes merged and templated options, which it does not change. content is
// the name of a whole Bundle's Content, or empty: With gives a revision one cluster's files.
func NewRevision(content string, options fleet.BundleDeploymentOptions, salt []byte) (Revision, error) {
	options, err := hideSecretPatches(options)
	if err != nil {
		return Revision{}, err
	}
	r := Revision{Options: options}
	if options.Helm != nil {
		helm := *options.Helm
		if helm.Values != nil && len(helm.Values.Raw) > 0 {
			r.Values, r.Salt, r.ValuesHash = helm.Values.Raw, salt, naming.KeyedDigest(salt, helm.Values.Raw)
		}
		helm.Values = nil
		r.Options.Helm = &helm
	}
	// These two change how a release is watched, not what it is.
	identifying := r.Options
	identifying.Diff, identifying.CorrectDrift = nil, nil
	data, err := json.Marshal(identifying)
	if err != nil {
		return Revision{}, fmt.Errorf("encoding the options: %w", err)
	}
	version := digestVersion
	if HasShapedCopies(&options) {
		version = shapedVersion
	}
	if len(PatchFormatFields(&options)) > 0 {
		version = patchedVersion
	}
	r.ID = RevisionFiles{Content: content}.id(version + naming.Hash(string(data), r.ValuesHash))
	return r, nil
}

// HasShapedCopies reports whether resolved options take a deployer of fleet.AgentFormatCopies.
func HasShapedCopies(options *fleet.BundleDeploymentOptions) bool {
	return slices.ContainsFunc(options.DownstreamResources, fleet.DownstreamResource.IsShaped)
}

// PatchFormatFields names the resolved options that take a deployer of fleet.AgentFormatPatches.
func PatchFormatFields(options *fleet.BundleDeploymentOptions) (fields []string) {
	if len(options.Patches) > 0 {
		fields = append(fields, "patches")
	}
	if len(options.Readiness) > 0 {
		fields = append(fields, "readiness")
	}
	if options.Helm != nil && options.Helm.Test {
		fields = append(fields, "helm.test")
	}
	return fields
}

// hideSecretPatches moves the text of patches with Secret data among the values, which a deployment has in a Secret.
func hideSecretPatches(options fleet.BundleDeploymentOptions) (fleet.BundleDeploymentOptions, error) {
	if !slices.ContainsFunc(options.Patches, patch.HasSecretData) {
		return options, nil
	}
	helm := *cmp.Or(options.Helm, &fleet.HelmOptions{})
	tree, err := values.FromJSON(helm.Values)
	if err != nil {
		return options, err
	}
	options.Patches, tree = patch.HideInValues(options.Patches, tree)
	helm.Values, err = values.ToJSON(tree)
	options.Helm = &helm
	return options, err
}

// ContentOf returns the name of the Content in a deployment ID, Drover's or Fleet's.
func ContentOf(id string) string {
	content, _, _ := strings.Cut(id, ":")
	return content
}

// IsFleetID reports whether Fleet computed a deployment ID.
func IsFleetID(id string) bool {
	return id != "" && !droversID.MatchString(id)
}

var droversID = regexp.MustCompile(`:v\d+:`)

// BundleValuesHash is a Bundle's spec.valuesHash for the data of its values Secret, salt included.
func BundleValuesHash(data map[string][]byte) string {
	return naming.KeyedDigest(data[fleet.KeySalt], []byte(naming.HashData(data)))
}

// bundleSalt checks that secret, which may be nil, holds the values that the
// Bundle's valuesHash stands for, and returns the key for digests of them.
func bundleSalt(b *fleet.Bundle, secret *corev1.Secret) ([]byte, error) {
	const remedy = "its GitRepo, or \"drover apply\", writes it"
	if err := fault.CheckVersionMark("the Bundle's valuesHash", b.Spec.ValuesHash, 1); err != nil {
		return nil, err
	}
	switch {
	case secret == nil:
		return nil, fault.Waiting("waiting for Secret %s/%s with the Bundle's values: %s", b.Namespace, b.Name, remedy)
	case secret.Type != fleet.SecretTypeBundleValues:
		// Otherwise a Bundle could pass any Secret of its name to a chart.
		return nil, fault.Permanent("the Bundle has a valuesHash, but Secret %s/%s is not of type %s",
			b.Namespace, b.Name, fleet.SecretTypeBundleValues)
	case len(secret.Data[fleet.KeySalt]) == 0 && !strings.HasPrefix(b.Spec.ValuesHash, digestVersion):
		// Fleet wrote both.
		return []byte(secret.UID), nil
	case BundleValuesHash(secret.Data) != b.Spec.ValuesHash:
		return nil, fault.Waiting("waiting for Secret %s/%s to match the Bundle's valuesHash: %s",
			b.Namespace, b.Name, remedy)
	}
	return secret.Data[fleet.KeySalt], nil
}

// filesVersion follows the digest in the ID of a deployment that is given only the files that it renders.
const filesVersion = "v1-files"

// registryVersion takes its place if the files are in a registry. An agent that cannot pull them refuses it.
const registryVersion = "v2-files"

// RevisionFiles says which files a deployment renders.
// It is part of the deployment's ID, so that it goes wherever that does.
type RevisionFiles struct {
	// Content names the Content. It is empty for a chart that is downloaded.
	Content string
	// Selected says that the Content has only what the cluster renders. Otherwise it is a whole Bundle, as Fleet
	// and Drover's first release stored it.
	Selected bool
	// InRegistry says that Content is the ID of the whole Bundle's files in a registry, and that no Content exists.
	// The deployer selects from them by itself.
	InRegistry bool
	// SecretFiles is a keyed digest of the files that are in a Secret beside the deployment, or is empty.
	SecretFiles string
	// SameAs names a whole Bundle's Content in which the cluster had these very files. Its release
	// goes on knowing them by that name, so that the move to a Content of its own is no upgrade.
	SameAs string
}

// FilesOf reads a deployment ID, Drover's or Fleet's.
func FilesOf(id string) RevisionFiles {
	parts := strings.Split(id, ":")
	if len(parts) != 6 || parts[3] != filesVersion && parts[3] != registryVersion {
		return RevisionFiles{Content: parts[0]}
	}
	return RevisionFiles{
		Content: parts[0], Selected: true, InRegistry: parts[3] == registryVersion,
		SecretFiles: parts[4], SameAs: parts[5],
	}
}

// CheckDeploymentFormat refuses a deployment that a newer Drover wrote.
func CheckDeploymentFormat(spec *fleet.BundleDeploymentSpec) error {
	_, digest, _ := strings.Cut(spec.DeploymentID, ":")
	var files string
	if parts := strings.Split(spec.DeploymentID, ":"); len(parts) > 3 {
		files = parts[3]
	}
	return cmp.Or(
		fault.CheckVersionMark("the deployment ID", digest, 3),
		fault.CheckVersionMark("the deployment ID", files, 2),
		fault.CheckVersionMark("the deployment's valuesHash", spec.ValuesHash, 1),
	)
}

// id takes a digest with its version.
func (f RevisionFiles) id(digest string) string {
	if !f.Selected {
		return f.Content + ":" + digest
	}
	version := filesVersion
	if f.InRegistry {
		version = registryVersion
	}
	return strings.Join([]string{f.Content, digest, version, f.SecretFiles, f.SameAs}, ":")
}

func (r Revision) With(files RevisionFiles) Revision {
	r.ID = files.id(strings.Join(strings.Split(r.ID, ":")[1:3], ":"))
	return r
}

// FromFirstRelease reports whether a deployment has the files that Drover's first release gave it,
// which must render as they did there.
func FromFirstRelease(id string) bool {
	files := FilesOf(id)
	return !IsFleetID(id) && (!files.Selected || files.SameAs != "")
}

// WithEffectiveOptions returns a deployment with the options that describe what it has downstream. A restore may create
// a paused deployment anew, with no revision. It then adopts, and later removes, by its staged options.
func WithEffectiveOptions(bd *fleet.BundleDeployment) *fleet.BundleDeployment {
	adopts := bd.IsSuspended() && !bd.Spec.Remove || bd.Status.Release != "" || len(bd.Status.Copies) > 0
	if bd.Spec.DeploymentID != "" || !adopts {
		return bd
	}
	staged := *bd
	staged.Spec.Options = bd.Spec.StagedOptions
	staged.Spec.Options.KeepResources = bd.Spec.StagedOptions.KeepResources || bd.Spec.Options.KeepResources
	return &staged
}
