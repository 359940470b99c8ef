package bundle

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

const (
	indexByContent = "drover.io/by-content"
	// contentGrace is how long a Content that nobody has used yet is kept.
	// In a restore it may arrive before the deployments that use it.
	contentGrace = 5 * time.Minute
)

// contents deletes the Contents that no deployment uses.
type contents struct {
	*clients.Management
	// dropped holds the names that a deployment has stopped using, which need no grace.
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

func registerContents(ctx context.Context, m *clients.Management) error {
	c := &contents{Management: m}
	m.Deployments.Cache().AddIndexer(indexByContent, contentsOfDeployment)
	m.Contents.OnChange(ctx, "drover-content", func(name string, content *fleet.Content) (*fleet.Content, error) {
		if m.Gate(ctx); ctx.Err() != nil {
			return content, nil
		}
		// The wait at the gate may have been long, so the Content is read again.
		return c.onChange(name, m.Contents.Cached("", name))
	})
	return m.Deployments.Observe(ctx, func(old, now *fleet.BundleDeployment) {
		before, _ := contentsOfDeployment(old)
		after, _ := contentsOfDeployment(now)
		c.drop(before, after)
	})
}

func (c *contents) drop(before, after []string) {
	for _, name := range before {
		if !slices.Contains(after, name) {
			c.dropped.Store(name, true)
			c.Contents.Enqueue("", name)
		}
	}
}

func (c *contents) onChange(name string, content *fleet.Content) (*fleet.Content, error) {
	users := c.Deployments.Indexed(indexByContent, name)
	if content == nil {
		c.dropped.Delete(name)
		for _, bd := range users {
			if key, ok := bundleOf(bd); ok {
				c.Bundles.Enqueue(key.Namespace, key.Name)
			}
		}
		return nil, nil
	}
	if content.DeletionTimestamp == nil {
		if len(users) > 0 {
			return content, nil
		}
		_, dropped := c.dropped.Load(name)
		if left := contentGrace - time.Since(content.CreationTimestamp.Time); !dropped && left > 0 {
			c.Contents.EnqueueAfter("", name, left)
			return content, nil
		}
		return content, ignoreGone(c.Contents.Delete("", name, exactly(content)))
	}
	// Fleet counted a Content's users in finalizers: its own, or one named after each deployment.
	fleetFinalizers := slices.DeleteFunc(slices.Clone(content.Finalizers), func(f string) bool {
		return strings.Contains(f, "/") && !strings.HasPrefix(f, "fleet.cattle.io/")
	})
	_, err := c.Contents.SetFinalizers(content, "", fleetFinalizers...)
	return content, err
}
