package preview

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/patch"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/source"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
)

// Running returns the release that was last given to a cluster, or nil if none was.
func (p *Previewer) Running(stored *fleet.BundleDeployment) (*Release, error) {
	if stored == nil || stored.Spec.DeploymentID == "" {
		return nil, nil
	}
	layer, err := p.stored.valuesOf(stored)
	if err != nil {
		return nil, err
	}
	bd := &fleet.BundleDeployment{ObjectMeta: stored.ObjectMeta, Spec: fleet.BundleDeploymentSpec{Options: stored.Spec.Options}}
	bd.Spec.Options.Patches, layer.Values, err = patch.RestoreFromValues(stored.Spec.Options.Patches, layer.Values)
	if err != nil {
		return nil, err
	}
	in := deploymentInputs{layers: []values.Layer{layer}}
	if stored.Spec.HelmChartOptions != nil {
		bundle, err := live.Get[fleet.Bundle](p.Base, bd.Labels[fleet.LabelBundleNamespace], bd.Labels[fleet.LabelBundleName])
		if err != nil {
			return nil, err
		}
		if bundle != nil {
			bd.Spec.HelmChartOptions = bundle.Spec.HelmOpOptions
		}
		if desired.IsVerified(stored.Spec.DeploymentID) {
			bd.Spec.DeploymentID = stored.Spec.DeploymentID
		}
		return p.Before().releaseOf(bd, in)
	}

	// Files that cannot be read keep the Content's name, and fail only if they have to be rendered.
	files := p.stored.filesOf(stored, bundledir.SelectionWith(bd.Spec.Options, layer.Values))
	bd.Spec.DeploymentID = cmp.Or(files.digest, desired.ContentOf(stored.Spec.DeploymentID))
	if desired.FromFirstRelease(stored.Spec.DeploymentID) {
		files.resources = bundledir.InFirstFormat(files.resources)
	}
	in.files = func(context.Context) ([]fleet.BundleResource, error) { return files.resources, files.err }
	return p.Before().releaseOf(bd, in)
}

// storedInputs reads the values and files that deployments were given. One reading serves every cluster that shares it.
type storedInputs struct {
	view   *live.View
	charts *source.Charts
	// values holds the Secrets by the digest of their values.
	values map[string]*corev1.Secret
	files  map[filesKey]storedFiles
}

type filesKey struct {
	files     desired.RevisionFiles
	selection bundledir.Selection
}

// storedFiles are the files that a cluster renders. Two releases with the same digest need no upgrade for them.
type storedFiles struct {
	digest    string
	resources []fleet.BundleResource
	err       error
}

// valuesOf reads a deployment's values, which are secret unless its Bundle had them inline.
func (s *storedInputs) valuesOf(bd *fleet.BundleDeployment) (layer values.Layer, err error) {
	layer.Name = "the deployment's values"
	if bd.Spec.ValuesHash == "" {
		layer.Values, err = values.FromJSON(cmp.Or(bd.Spec.Options.Helm, &fleet.HelmOptions{}).Values)
		return layer, err
	}
	name, byFleet := naming.ValuesSecret(bd.Name), !strings.HasPrefix(bd.Spec.ValuesHash, "v1:")
	if byFleet {
		name = bd.Name
	}
	secret, known := s.values[bd.Spec.ValuesHash]
	if !known {
		if secret, err = live.Get[corev1.Secret](s.view, bd.Namespace, name); secret == nil {
			return layer, cmp.Or(err, fmt.Errorf("the Secret %s/%s with its values is gone", bd.Namespace, name))
		}
		s.values[bd.Spec.ValuesHash] = secret
	}
	layer.Secret = len(secret.Data[fleet.KeySalt]) > 0 || byFleet && bd.Spec.HelmChartOptions == nil
	layer.Values, err = values.Parse(layer.Name, secret.Data[fleet.KeyValues])
	return layer, err
}

func (s *storedInputs) filesOf(bd *fleet.BundleDeployment, selection bundledir.Selection) storedFiles {
	key := filesKey{desired.FilesOf(bd.Spec.DeploymentID), selection}
	if desired.IsFleetID(bd.Spec.DeploymentID) {
		// Fleet's IDs do not say so.
		key.files.InRegistry = bd.Spec.OCIContents
	}
	if known, found := s.files[key]; found {
		return known
	}
	var packed []byte
	if key.files.SecretFiles != "" {
		name := naming.FilesSecret(bd.Name, key.files.SecretFiles)
		secret, err := live.Get[corev1.Secret](s.view, bd.Namespace, name)
		if secret == nil {
			return storedFiles{err: cmp.Or(err, fmt.Errorf("the Secret %s/%s with its files is gone", bd.Namespace, name))}
		}
		packed = secret.Data[fleet.KeySecretFiles]
	}
	if files, err := s.rendered(bd, key, packed); err != nil {
		s.files[key] = storedFiles{err: err}
	} else {
		s.files[key] = storedFiles{digest: files.Digest(), resources: files.Resources()}
	}
	return s.files[key]
}

// rendered reads a deployment's files from its Content or its registry.
func (s *storedInputs) rendered(bd *fleet.BundleDeployment, key filesKey, packed []byte) (bundledir.Files, error) {
	id := key.files.Content
	if !key.files.InRegistry {
		content, err := live.Get[fleet.Content](s.view, "", id)
		if content == nil {
			return bundledir.Files{}, cmp.Or(err, fmt.Errorf("the Content %s is gone", id))
		}
		return bundledir.Rendered(content, packed, key.selection)
	}
	login, err := live.Get[corev1.Secret](s.view, bd.Namespace, naming.StorageSecret(bd.Name, id))
	if login == nil && err == nil {
		login, err = live.Get[corev1.Secret](s.view, bd.Namespace, id)
	}
	if login == nil {
		return bundledir.Files{}, cmp.Or(err, fmt.Errorf("the Secret %s/%s is gone", bd.Namespace, id))
	}
	return bundledir.PullRendered(s.view.Context(), s.charts, login.Data, id, packed, key.selection)
}
