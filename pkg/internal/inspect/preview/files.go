package preview

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
)

// rendered are the files that a cluster renders. Two releases with the same digest need no upgrade for them.
type rendered struct {
	digest    string
	resources []fleet.BundleResource
	err       error
}

func renderedOf(files bundledir.Files, err error) rendered {
	if err != nil {
		return rendered{err: err}
	}
	return rendered{digest: files.Digest(), resources: files.Resources()}
}

// filesFor returns the files that the server would give a cluster with these options.
func (b *Bundle) filesFor(options fleet.BundleDeploymentOptions) rendered {
	selection := bundledir.SelectionOf(options)
	if _, known := b.selected[selection]; !known {
		b.selected[selection] = renderedOf(b.files.Select(selection))
	}
	return b.selected[selection]
}

type runningKey struct {
	files     desired.RevisionFiles
	selection bundledir.Selection
}

// runningFiles returns the files that a deployment renders. One reading serves every cluster that shares them.
func (p *Previewer) runningFiles(bd *fleet.BundleDeployment, options fleet.BundleDeploymentOptions) rendered {
	key := runningKey{desired.FilesOf(bd.Spec.DeploymentID), bundledir.SelectionOf(options)}
	if known, found := p.running[key]; found {
		return known
	}
	content, err := live.Get[fleet.Content](p.Base, "", key.files.Content)
	if content == nil {
		return rendered{err: cmp.Or(err, fmt.Errorf("the Content %s is gone", key.files.Content))}
	}
	var packed []byte
	if key.files.SecretFiles != "" {
		name := naming.FilesSecret(bd.Name, key.files.SecretFiles)
		secret, err := live.Get[corev1.Secret](p.Base, bd.Namespace, name)
		if secret == nil {
			return rendered{err: cmp.Or(err, fmt.Errorf("the Secret %s/%s with its files is gone", bd.Namespace, name))}
		}
		packed = secret.Data[fleet.KeySecretFiles]
	}
	p.running[key] = renderedOf(bundledir.Rendered(content, packed, key.selection))
	return p.running[key]
}
