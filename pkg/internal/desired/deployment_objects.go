package desired

import (
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired/target"
)

// LabelFleetInternalSecret is on the chart logins in a cluster namespace, as it is with Fleet.
const LabelFleetInternalSecret = "fleet.cattle.io/bundle-internal-secret"

// ChartAccess is what a chart is downloaded with. It is empty for a chart that is made of a Bundle's files.
type ChartAccess struct {
	Download *fleet.BundleHelmOptions `json:"download,omitempty"`
	Login    map[string][]byte        `json:"access,omitempty"`
	// Storage is the registry of a Bundle's files, if they are in one. A fallback's Secret for it simply stays.
	Storage *Storage `json:"-"`
}

// Fallback is a revision to roll back to. It has its own access, since the update may have changed that too.
type Fallback struct {
	Revision
	ChartAccess
}

// RolloutStep is where a rollout stands on one cluster.
type RolloutStep struct {
	Cluster *fleet.Cluster
	// Name is the BundleDeployment's, and Stored is the one that exists, or nil.
	Name   string
	Stored *fleet.BundleDeployment
	// Release makes the desired revision the one that runs. Without it, that revision is only staged.
	Release bool
	// Restore, if set, runs in place of the desired revision.
	Restore *Fallback
	// EncodedFallback is kept beside the values for as long as the update may be rolled back.
	EncodedFallback []byte
	// Access is for the desired chart. It is nil if the login could not be read.
	Access *ChartAccess
	// StorageSecret names the Secret with which files in a registry are pulled.
	StorageSecret string
}

// Objects returns the cluster's BundleDeployment, and the Secrets that have to be written before it.
// A Secret of a revision that merely goes on running is not among them, and has to be left as it is.
func (d *Deployment) Objects(b *fleet.Bundle, in *BundleInputs, step RolloutStep) (
	*fleet.BundleDeployment, []*corev1.Secret,
) {
	identity := step.Cluster.Identity()
	var secrets []*corev1.Secret
	addSecret := func(name string, secretType corev1.SecretType, labels map[string]string, data map[string][]byte) {
		if len(data) > 0 {
			meta := metav1.ObjectMeta{
				Namespace: d.Namespace, Name: name, Labels: labels,
				Annotations: map[string]string{fleet.AnnotationClusterIdentity: identity},
			}
			secrets = append(secrets, &corev1.Secret{ObjectMeta: meta, Type: secretType, Data: data})
		}
	}

	var spec fleet.BundleDeploymentSpec
	if step.Stored != nil {
		spec = step.Stored.Spec
	}
	spec.Paused, spec.DependsOn = b.Spec.Paused || step.Cluster.Spec.Paused, b.Spec.DependsOn
	spec.OffSchedule, spec.WaitingForValues, spec.Remove = false, false, false
	if d.Err == nil {
		spec.StagedOptions, spec.StagedDeploymentID = d.Revision.Options, d.Revision.ID
		spec.CorrectDrift = d.Revision.Options.CorrectDrift
	}

	if runs := d.running(step); runs != nil {
		spec.Options, spec.DeploymentID, spec.ValuesHash = runs.Options, runs.ID, runs.ValuesHash
		data := valuesData(runs, step.EncodedFallback)
		addSecret(naming.ValuesSecret(step.Name), fleet.SecretTypeDeployment, nil, data)
		if digest := FilesOf(runs.ID).SecretFiles; d.Files != nil && d.Files.SecretFiles == digest {
			addSecret(naming.FilesSecret(step.Name, digest), fleet.SecretTypeFiles, nil, d.Files.SecretData)
		}
		if step.Restore == nil && step.Access != nil && step.Access.Storage != nil {
			addSecret(step.StorageSecret, fleet.SecretTypeOCIStorage, nil, step.Access.Storage.forPulling())
		}
	}
	// An agent of Drover's first release that replaces a newer one reads no version mark, and would download a signed
	// chart unchecked, or deploy without patches. It does refuse ociContents, which no later one reads.
	spec.OCIContents = FilesOf(spec.DeploymentID).InRegistry || DigestsOf(spec.DeploymentID).Archive != "" ||
		len(PatchFormatFields(&spec.Options)) > 0

	if in.NeedsSignatures && spec.DeploymentID != "" && !IsVerified(spec.DeploymentID) {
		// The deployer would otherwise apply it late, or download its chart again, as when a valuesFrom changes.
		spec.Paused = true
	}

	if access := d.access(&spec, step); access != nil {
		spec.HelmChartOptions = nil
		if o := access.Download; o != nil {
			name := naming.AccessSecret(step.Name)
			spec.HelmChartOptions = &fleet.BundleHelmOptions{
				InsecureSkipTLSVerify: o.InsecureSkipTLSVerify, CABundle: o.CABundle,
			}
			if len(access.Login) > 0 {
				spec.HelmChartOptions.SecretName = name
			}
			addSecret(name, fleet.SecretTypeAccess, map[string]string{LabelFleetInternalSecret: "true"}, access.Login)
		}
	}
	if spec.HelmChartOptions != nil {
		limited := *spec.HelmChartOptions
		limited.AllowedRepoPatterns = in.Rules.ChartRepoPatterns()
		spec.HelmChartOptions = &limited
	}

	meta := metav1.ObjectMeta{
		Namespace: d.Namespace, Name: step.Name, Finalizers: []string{fleet.Finalizer},
		Labels: deploymentLabels(b, step.Cluster, spec.DeploymentID), Annotations: deploymentAnnotations(b, identity),
	}
	if syncs := b.Annotations[fleet.AnnotationSync] + "," + step.Cluster.Annotations[fleet.AnnotationSync]; syncs != "," {
		meta.Annotations[fleet.AnnotationSync] = strings.Trim(syncs, ",")
	}
	return &fleet.BundleDeployment{ObjectMeta: meta, Spec: spec}, secrets
}

// running returns the revision that is to run, or nil if the stored one stays.
func (d *Deployment) running(step RolloutStep) *Revision {
	switch {
	case step.Restore != nil:
		return &step.Restore.Revision
	case step.Release:
		return &d.Revision
	}
	return nil
}

// access returns the access for the chart that spec runs, or nil if the stored one stays.
// A login is for one source, so a deployment that still runs a chart from another keeps the login that it has.
func (d *Deployment) access(spec *fleet.BundleDeploymentSpec, step RolloutStep) *ChartAccess {
	runs, wants := target.ChartOf(&spec.Options), target.ChartOf(&d.Revision.Options)
	sameSource := runs.Repo == wants.Repo && (runs.Repo != "" || runs.Chart == wants.Chart)
	switch {
	case d.Err == nil && step.Access != nil && spec.DeploymentID != "" && sameSource:
		return step.Access
	case step.Restore != nil:
		return &step.Restore.ChartAccess
	}
	return nil
}

func valuesData(r *Revision, fallback []byte) map[string][]byte {
	data := map[string][]byte{fleet.KeyValues: r.Values, fleet.KeySalt: r.Salt, fleet.KeyLastReady: fallback}
	maps.DeleteFunc(data, func(_ string, value []byte) bool { return len(value) == 0 })
	return data
}

// Outline returns as much of a Bundle's deployment on a cluster as dependsOn goes by.
func Outline(b *fleet.Bundle, cluster *fleet.Cluster) *fleet.BundleDeployment {
	return &fleet.BundleDeployment{
		ObjectMeta: metav1.ObjectMeta{Name: b.Name, Labels: deploymentLabels(b, cluster, "")},
		Spec:       fleet.BundleDeploymentSpec{DependsOn: b.Spec.DependsOn},
	}
}

func deploymentLabels(b *fleet.Bundle, cluster *fleet.Cluster, deploymentID string) map[string]string {
	labels := make(map[string]string, len(b.Labels)+6)
	for key, value := range b.Labels {
		foreign := strings.Contains(key, "cattle.io/") && !strings.HasPrefix(key, "fleet.cattle.io/")
		if !foreign && !strings.HasPrefix(key, "kubectl.kubernetes.io/") {
			labels[key] = value
		}
	}
	labels[fleet.LabelBundleName], labels[fleet.LabelBundleNamespace] = b.Name, b.Namespace
	labels[fleet.LabelCluster], labels[fleet.LabelClusterNamespace] = cluster.Name, cluster.Namespace
	labels[fleet.LabelManaged] = "true"
	if content := ContentOf(deploymentID); content != "" {
		labels[fleet.LabelContent] = content
	}
	return labels
}

func deploymentAnnotations(b *fleet.Bundle, identity string) map[string]string {
	annotations := map[string]string{}
	if identity != "" {
		annotations[fleet.AnnotationClusterIdentity] = identity
	}
	for _, key := range []string{
		fleet.AnnotationRecreate, fleet.AnnotationCRDs, fleet.AnnotationRestartOnChange,
		fleet.AnnotationRetiring, fleet.AnnotationSuccessors,
	} {
		if value := b.Annotations[key]; value != "" {
			annotations[key] = value
		}
	}
	return annotations
}
