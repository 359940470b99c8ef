package deployer

import (
	"cmp"
	"crypto/sha1"
	"encoding/hex"
	"strconv"
	"strings"
	"time"

	"github.com/rancher/wrangler/v3/pkg/name"
	"k8s.io/apimachinery/pkg/types"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/release"
)

// ownerKind is the kind of every release's owner. It is the Bundle, whose name is the same on every cluster.
const ownerKind = "Bundle"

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

// Describe returns the release that a deployment's name and options stand for, but for its
// chart and values. agentScope is the Cluster's agentNamespace. It needs no cluster.
func Describe(deployment string, options fleet.BundleDeploymentOptions, agentScope string) release.Desired {
	helm := *cmp.Or(options.Helm, &fleet.HelmOptions{})
	setID := name.SafeConcatName("default", deployment)
	if agentScope != "" {
		setID = name.SafeConcatName("default", deployment, agentScope)
	}
	setHash := sha1.Sum([]byte(setID))
	timeout := time.Duration(min(max(helm.TimeoutSeconds, 0), 1<<30)) * time.Second
	desired := release.Desired{
		Ref: release.Ref{Namespace: options.ReleaseNamespace(), Name: cmp.Or(helm.ReleaseName, naming.ReleaseName(deployment))},
		Inputs: release.Inputs{
			ForceNamespace:    options.TargetNamespace != "",
			ObjectLabels:      map[string]string{labelSetHash: hex.EncodeToString(setHash[:])},
			ObjectAnnotations: map[string]string{annotationSetID: setID},
			AnnotateCRDs:      !options.DeleteCRDResources,
			EnableDNS:         !helm.DisableDNS,
		},
		Options: release.Options{
			Timeout:              timeout,
			Wait:                 helm.TimeoutSeconds > 0,
			WaitForJobs:          helm.WaitForJobs,
			Atomic:               helm.Atomic,
			Force:                helm.Force,
			TakeOwnership:        helm.TakeOwnership,
			SkipSchemaValidation: helm.SkipSchemaValidation,
		},
		MaxHistory: cmp.Or(max(helm.MaxHistory, 0), defaultMaxHistory),
		Removal:    release.Removal{Keep: options.KeepResources, DeleteCRDs: options.DeleteCRDResources, Timeout: timeout},
		ChartAnnotations: map[string]string{
			annotationBundleID:       deployment,
			annotationAgentNamespace: cmp.Or(agentScope, DefaultAgentNamespace),
			annotationServiceAccount: options.ServiceAccount,
			annotationKeepResources:  strconv.FormatBool(options.KeepResources),
		},
	}
	if options.ForceSyncGeneration != 0 {
		desired.Nonce = strconv.FormatInt(options.ForceSyncGeneration, 10)
	}
	return desired
}

// describe is Describe for a deployment.
func (d *Deployer) describe(bd *fleet.BundleDeployment) release.Desired {
	desired := Describe(d.releasedAs(bd), bd.Spec.Options, d.AgentScope)
	if commit := bd.Labels[fleet.LabelCommit]; commit != "" {
		desired.ChartAnnotations[annotationCommit] = commit
	}
	desired.Recreate = bd.Annotations[fleet.AnnotationRecreate] == "true"
	desired.CRDs = release.CRDPolicyOf(bd.Annotations)
	desired.Adopt = func(existing release.Unmanaged) release.Adoption {
		switch existing.Chart.Annotations[annotationBundleID] {
		case bd.Name:
			return release.AdoptAlways
		case "":
			return release.AdoptIfSame
		}
		return release.AdoptNever
	}
	return desired
}

func bundleOf(bd *fleet.BundleDeployment) types.NamespacedName {
	return types.NamespacedName{Namespace: bd.Labels[fleet.LabelBundleNamespace], Name: cmp.Or(bd.Labels[fleet.LabelBundleName], bd.Name)}
}

func (d *Deployer) ownerOf(bd *fleet.BundleDeployment) release.Owner {
	bundle := bundleOf(bd)
	return release.Owner{Scope: d.Identity, Kind: ownerKind, Namespace: bundle.Namespace, Name: bundle.Name}
}

// deployedRef returns the release that a deployment's status names.
func deployedRef(bd *fleet.BundleDeployment) (release.Ref, bool) {
	name, _, _ := strings.Cut(bd.Status.Release, ":")
	namespace, name, found := strings.Cut(name, "/")
	return release.Ref{Namespace: namespace, Name: name}, found
}

// predecessorsOf returns the owners of a Git repository's vanished or shrunken folders, whose objects may have moved to bd.
func (d *Deployer) predecessorsOf(bd *fleet.BundleDeployment) (owners []release.Owner) {
	for _, other := range d.Inbox.Deployments() {
		if mayTakeFrom(other, bd) {
			owners = append(owners, d.ownerOf(other))
		}
	}
	return owners
}

// mayTakeFrom reports whether bd may take over donor's objects and release.
func mayTakeFrom(donor, bd *fleet.BundleDeployment) bool {
	if !isRetiring(donor) || !sameRepository(donor, bd) {
		return false
	}
	if donor.Annotations[fleet.AnnotationRetiring] == "true" {
		return true
	}
	// A donor that stays never gives up the release that it is about to upgrade.
	return handsOverTo(donor, bd) && Describe(donor.Name, donor.Spec.StagedOptions, "").Ref != Describe(bd.Name, bd.Spec.Options, "").Ref
}

func sameRepository(a, b *fleet.BundleDeployment) bool {
	repo := a.Labels[fleet.LabelRepo]
	return repo != "" && repo == b.Labels[fleet.LabelRepo] && bundleOf(a).Namespace == bundleOf(b).Namespace
}

func isRetiring(bd *fleet.BundleDeployment) bool {
	return bd.Annotations[fleet.AnnotationRetiring] != ""
}

// handsOverTo reports whether donor is frozen until bd is deployed.
func handsOverTo(donor, bd *fleet.BundleDeployment) bool {
	return isRetiring(donor) && bundleOf(donor).Namespace == bundleOf(bd).Namespace &&
		strings.Contains(","+donor.Annotations[fleet.AnnotationSuccessors], ","+bundleOf(bd).Name+":")
}
