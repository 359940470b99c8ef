package desired

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired/chartref"
	"github.com/drover-io/drover/pkg/internal/desired/policy"
	"github.com/drover-io/drover/pkg/internal/desired/rollout"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// ClusterInputs are what one cluster adds to a Bundle's inputs.
type ClusterInputs struct {
	Cluster *fleet.Cluster
	// Groups are the ClusterGroups of the Cluster's namespace.
	Groups []*fleet.ClusterGroup
	// RandomKey returns the Cluster's random key. It is called only for values that use a random function,
	// since most clusters never get a key. With a nil Secret the values are an example, and must not be deployed.
	RandomKey func() (*corev1.Secret, error)
	// RunningValues, which is optional, returns the values that the cluster was last given, or nil.
	RunningValues func() values.Tree
}

// FileSelector picks the files of a Bundle that a cluster with these options renders. bundledir.Selector is one.
type FileSelector interface {
	FilesFor(b *fleet.Bundle, options fleet.BundleDeploymentOptions) (*Files, error)
	// DecryptedValues returns the paths of the Helm values that SOPS had encrypted.
	DecryptedValues(b *fleet.Bundle) [][]string
}

// Files describes the files that a cluster renders. Clusters with the same files share one.
type Files struct {
	RevisionFiles
	// Digest is equal for equal files. It has no key, so it must not be stored.
	Digest string
	// NewFormat says that an agent of Drover's first release would render them wrongly.
	NewFormat bool
	// Decrypted says that SOPS had encrypted some of the files or values, which older agents would not hide.
	Decrypted bool
	// SecretData is the data of the Secret beside each deployment, if some files have Secret data.
	SecretData map[string][]byte
}

// Deployment is what a Bundle asks of one cluster. Objects turns it into a BundleDeployment and its Secrets.
type Deployment struct {
	// Namespace is the cluster namespace.
	Namespace string
	Revision  Revision
	// Files is nil for a chart that is downloaded.
	Files *Files
	// Partition is the index of the first partition of the rollout strategy that matches, or rollout.Unlisted.
	Partition int
	// KeptSeed, if set, has to be added to the data of the Cluster's random key before the revision is released.
	KeptSeed map[string]string
	// Dropped is as in target.Outcome.
	Dropped bool
	// Err says why there is no revision. The cluster then stays as it is.
	Err error
}

// DeploymentFor builds one cluster's deployment, and returns nil for a cluster that is known not to be targeted.
// The outcome says how it came about, and has the final options with their values.
func DeploymentFor(b *fleet.Bundle, in *BundleInputs, files FileSelector, c ClusterInputs) (
	*Deployment, target.Outcome,
) {
	outcome, err := in.Resolver.Resolve(c.Cluster, c.Groups)
	if err == nil && !outcome.Deploy {
		return nil, outcome
	}
	d := &Deployment{Namespace: naming.ClusterNamespace(c.Cluster.Namespace, c.Cluster.Name), Dropped: outcome.Dropped}
	salt := in.Salt
	if outcome.Seeded {
		var seed target.Seed
		outcome, seed, d.KeptSeed, err = resolveRandom(b, in.Resolver, c, outcome)
		if salt == nil && !seed.FirstRelease && len(outcome.Random) > 0 {
			// Without a key, the digest of the values would let its readers test guesses at them.
			salt = []byte(naming.Hash("salt", seed.Text))
		}
	}
	if err != nil && b.Spec.HelmOpOptions == nil {
		err = withoutDecrypted(err, outcome.Layers, files.DecryptedValues(b))
	}
	d.Partition, d.Err = PartitionOf(b.Spec.RolloutStrategy, c)
	if d.Err = cmp.Or(in.Unverified, err, d.Err); d.Err == nil {
		d.Err = enforce(in.Rules, b.Spec.HelmOpOptions, &outcome.Options)
	}
	if d.Err == nil {
		d.Revision, d.Err = NewRevision("", outcome.Options, salt)
	}
	if d.Err == nil && in.NeedsSignatures && b.Spec.Verified != nil {
		d.Revision, d.Err = d.Revision.verified(&b.Spec)
	}
	if d.Err == nil && b.Spec.HelmOpOptions == nil {
		if d.Files, d.Err = files.FilesFor(b, outcome.Options); d.Err == nil {
			d.Revision = d.Revision.With(d.Files.RevisionFiles)
		}
	}
	return d, outcome
}

// resolveRandom resolves a cluster again with its own seed, after a trial has shown that its values need one.
func resolveRandom(b *fleet.Bundle, resolver *target.Resolver, c ClusterInputs, trial target.Outcome) (
	_ target.Outcome, _ target.Seed, keptSeed map[string]string, _ error,
) {
	seed := target.TrialSeed(c.Cluster, naming.RandomKeySecret(c.Cluster.Name))
	key, err := c.RandomKey()
	if err == nil && key != nil {
		seed, err = target.SeedOf(key, b, &trial.Options)
	}
	if err != nil {
		// The trial's values are not those of the cluster, so nobody may show them.
		trial.Layers = nil
		return trial, seed, nil, err
	}
	outcome, err := resolver.ResolveWith(c.Cluster, c.Groups, seed)
	var running values.Tree
	if err == nil && !seed.FirstRelease && b.Annotations[fleet.AnnotationRenewRandom] == "" && c.RunningValues != nil {
		running = c.RunningValues()
	}
	if running == nil {
		return outcome, seed, nil, err
	}

	// Values that Drover's first release derived from the Cluster's UID stay.
	// Their seed is stored, so that they also survive a restore, which changes the UID.
	first := target.FirstReleaseSeed(c.Cluster, &trial.Options)
	before, err := resolver.ResolveWith(c.Cluster, c.Groups, first)
	if err != nil || values.Matches(before.Random, running) <= values.Matches(outcome.Random, running) {
		return outcome, seed, nil, nil
	}
	return before, first, map[string]string{target.FirstReleaseSeedKey(b, &trial.Options): first.Text}, nil
}

// UnpinnedError reports a chart whose version a Bundle leaves open.
// Left to the deployers, it could come out differently on each cluster.
type UnpinnedError struct{ Chart chartref.Ref }

func (e UnpinnedError) Error() string {
	return fmt.Sprintf("chart %s has no exact version: a Bundle needs one, "+
		"which a HelmOp finds once the repository lists a match", e.Chart)
}

// enforce checks one cluster's options, and writes into them the limits that only the deployer can enforce.
func enforce(rules policy.Rules, download *fleet.BundleHelmOptions, options *fleet.BundleDeploymentOptions) error {
	if err := rules.Options(options, download != nil); err != nil {
		return err
	}
	if name := options.ServiceAccount; name != "" && len(validation.IsDNS1123Subdomain(name)) > 0 {
		// The deployment keeps the account that it has, which can still uninstall it.
		return fault.Permanent("serviceAccount %.300q is not a name: "+
			"use lower-case letters, digits, dashes and dots", name)
	}
	if download == nil {
		return nil
	}
	use := target.ChartOf(options)
	ref, err := chartref.FleetRef(use.Repo, use.Chart, use.Version)
	if err != nil {
		return err
	}
	if ref.Version != "" && !ref.Pinned() {
		return fault.Permanent("%w", UnpinnedError{ref})
	}
	return rules.HelmSecret(download.SecretName)
}

// PartitionOf returns the index of the first partition that matches a cluster, or rollout.Unlisted.
func PartitionOf(strategy *fleet.RolloutStrategy, c ClusterInputs) (int, error) {
	for i := 0; strategy != nil && i < len(strategy.Partitions); i++ {
		matches, err := target.Matches(strategy.Partitions[i].ClusterMatcher, c.Cluster, c.Groups)
		if err != nil {
			return i, fmt.Errorf("rolloutStrategy.partitions[%d]: %w", i, err)
		}
		if matches {
			return i, nil
		}
	}
	return rollout.Unlisted, nil
}
