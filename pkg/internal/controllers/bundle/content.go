package bundle

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/controllers/historyset"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
)

// bundleFiles are the files of one version of a Bundle.
type bundleFiles struct {
	*bundledir.Selector
	// whole names the Content of all the resources, as Fleet and Drover's first release stored it.
	whole, sha256sum string
	// digests says what a cluster renders of the whole Content of an earlier version.
	digests map[contentSelection]string
}

type contentSelection struct {
	content   string
	selection bundledir.Selection
}

// filesOf returns the files of one version of a Bundle. Those in a registry are left to the deployers, unless
// some have Secret data: it takes all the files to tell which of those each cluster is given.
func (r *reconciler) filesOf(ctx context.Context, b *fleet.Bundle, inputs *desired.BundleInputs) (*bundleFiles, error) {
	files := &bundleFiles{Selector: bundledir.NewSelector(b, inputs), digests: map[contentSelection]string{}}
	var err error
	if !desired.InRegistry(&b.Spec) {
		files.whole, files.sha256sum = bundledir.Digest(b.Spec.Resources)
	} else if inputs.SecretFiles != nil {
		files.Pulled, err = bundledir.PullBundle(ctx, r.options.Charts, r.Reader(), b)
	}
	return files, err
}

// ensureContents writes the Contents that the targeted clusters are to have. f is nil for a chart that is downloaded.
func ensureContents(m *clients.Management, b *fleet.Bundle, f *bundleFiles, targeted []*placement) error {
	if f == nil {
		return nil
	}
	defer f.DropFiles()
	checked := map[string]bool{}
	for _, p := range targeted {
		files := desired.FilesOf(p.want.Revision.ID)
		if p.want.Err != nil || files.InRegistry || checked[files.Content] {
			continue
		}
		checked[files.Content] = true
		// The Content of an earlier version of the whole Bundle cannot be made again.
		if m.Contents.Cached("", files.Content) != nil || !files.Selected && files.Content != f.whole {
			continue
		}
		resources := b.Spec.Resources
		if files.Selected {
			chosen, err := f.Select(b, p.want.selection)
			if err != nil {
				return err
			}
			resources, _ = chosen.Split()
		}
		content, err := bundledir.Pack(resources)
		if err != nil {
			return err
		}
		if _, err := m.Contents.Create(content); err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("storing the Bundle's files in Content %s: %w", content.Name, err)
		}
	}
	return nil
}

const (
	indexByContent = "drover.io/by-content"
	// contentGrace is how long a Content that nobody has used yet is kept.
	// In a restore it may arrive before the deployments that use it.
	contentGrace = 5 * time.Minute
)

// contents deletes the Contents that no deployment and no history uses.
type contents struct {
	*watcher
	// dropped holds the names that a deployment or a history has stopped using, which need no grace.
	dropped sync.Map
}

func contentsOfDeployment(bd *fleet.BundleDeployment) (names []string, _ error) {
	if bd == nil {
		return nil, nil
	}
	lastReady := bd.Annotations[fleet.AnnotationLastReady]
	for _, id := range []string{bd.Spec.DeploymentID, bd.Spec.StagedDeploymentID, lastReady} {
		if name := desired.ContentOf(id); name != "" {
			names = append(names, name)
		}
	}
	return names, nil
}

func registerContents(ctx context.Context, m *clients.Management, stateOf func(cache.ObjectName) *state) error {
	c := &contents{watcher: &watcher{Management: m, stateOf: stateOf}}
	m.Deployments.Cache().AddIndexer(indexByContent, contentsOfDeployment)
	m.Contents.OnChange(ctx, "drover-content", func(name string, content *fleet.Content) (*fleet.Content, error) {
		if m.Gate(ctx); ctx.Err() != nil {
			return content, nil
		}
		// The wait at the gate may have been long, so the Content is read again.
		return c.onChange(name, m.Contents.Cached("", name))
	})
	err := m.Secrets.Observe(ctx, func(old, now *corev1.Secret) {
		if name := historyset.ContentOf(old); name != "" && now == nil {
			c.dropped.Store(name, true)
			c.Contents.Enqueue("", name)
		}
	})
	if err != nil {
		return err
	}
	return m.Deployments.Observe(ctx, func(old, now *fleet.BundleDeployment) {
		before, _ := contentsOfDeployment(old)
		after, _ := contentsOfDeployment(now)
		for _, name := range before {
			if !slices.Contains(after, name) {
				c.dropped.Store(name, true)
				c.Contents.Enqueue("", name)
			}
		}
	})
}

func (c *contents) onChange(name string, content *fleet.Content) (*fleet.Content, error) {
	users := c.Deployments.Indexed(indexByContent, name)
	if content == nil {
		c.dropped.Delete(name)
		for _, bd := range users {
			c.touchBundleOf(bd, 0)
		}
		return nil, nil
	}
	if content.DeletionTimestamp == nil {
		if len(users) > 0 || historyset.NeedsContent(c.Management, name) {
			return content, nil
		}
		_, dropped := c.dropped.Load(name)
		if left := contentGrace - time.Since(content.CreationTimestamp.Time); !dropped && left > 0 {
			c.Contents.EnqueueAfter("", name, left)
			return content, nil
		}
		return content, c.Contents.DeleteExactly(content)
	}
	// Fleet counted a Content's users in finalizers: its own, or one named after each deployment.
	fleetFinalizers := slices.DeleteFunc(slices.Clone(content.Finalizers), func(f string) bool {
		return strings.Contains(f, "/") && !strings.HasPrefix(f, "fleet.cattle.io/")
	})
	_, err := c.Contents.SetFinalizers(content, "", fleetFinalizers...)
	return content, err
}
