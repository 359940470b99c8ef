package bundle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/bundledir"
	"github.com/drover-io/drover/pkg/internal/clients"
	"github.com/drover-io/drover/pkg/internal/revision"
)

const (
	indexByContent = "drover.io/by-content"
	// contentGrace is how long a Content that nobody has used yet is kept. In a restore it may arrive before its users.
	contentGrace = 5 * time.Minute
)

func (p *pass) ensureContent() error {
	name := p.memory.targeting.content
	if name == "" || p.Contents.Cached("", name) != nil {
		return nil
	}
	content, err := bundledir.Pack(p.bundle.Spec.Resources)
	if err != nil {
		return err
	}
	if _, err := p.Contents.Create(content); err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("storing the Bundle's files in Content %s: %w", name, err)
	}
	return nil
}

// contents deletes the Contents that no Bundle or deployment uses.
type contents struct {
	*clients.Management
	// dropped holds the names that a user was seen to let go of.
	dropped sync.Map
}

func contentOfBundle(b *fleet.Bundle) ([]string, error) {
	if b == nil || b.Spec.HelmOpOptions != nil {
		return nil, nil
	}
	name, _ := bundledir.Digest(b.Spec.Resources)
	return []string{name}, nil
}

func contentsOfDeployment(bd *fleet.BundleDeployment) (names []string, _ error) {
	if bd == nil {
		return nil, nil
	}
	for _, id := range []string{bd.Spec.DeploymentID, bd.Spec.StagedDeploymentID, bd.Annotations[fleet.AnnotationLastReady]} {
		if name := revision.ContentOf(id); name != "" {
			names = append(names, name)
		}
	}
	return names, nil
}

func registerContents(ctx context.Context, m *clients.Management) error {
	c := &contents{Management: m}
	m.Bundles.Cache().AddIndexer(indexByContent, contentOfBundle)
	m.Deployments.Cache().AddIndexer(indexByContent, contentsOfDeployment)
	m.Contents.OnChange(ctx, "drover-content", func(name string, content *fleet.Content) (*fleet.Content, error) {
		if m.Gate(ctx); ctx.Err() != nil {
			return content, nil
		}
		// The gate may have been shut for long.
		return c.onChange(name, m.Contents.Cached("", name))
	})
	return errors.Join(
		m.Bundles.Observe(ctx, func(old, now *fleet.Bundle) {
			if old != nil && (now == nil || old.Generation != now.Generation) {
				before, _ := contentOfBundle(old)
				after, _ := contentOfBundle(now)
				c.drop(before, after)
			}
		}),
		m.Deployments.Observe(ctx, func(old, now *fleet.BundleDeployment) {
			before, _ := contentsOfDeployment(old)
			after, _ := contentsOfDeployment(now)
			c.drop(before, after)
		}),
	)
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
	bundles := c.Bundles.Indexed(indexByContent, name)
	if content == nil {
		c.dropped.Delete(name)
		for _, b := range bundles {
			c.Bundles.Enqueue(b.Namespace, b.Name)
		}
		return nil, nil
	}
	if content.DeletionTimestamp == nil {
		if len(bundles) > 0 || len(c.Deployments.Indexed(indexByContent, name)) > 0 {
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
	fleets := slices.DeleteFunc(slices.Clone(content.Finalizers), func(f string) bool {
		return strings.Contains(f, "/") && !strings.HasPrefix(f, "fleet.cattle.io/")
	})
	_, err := c.Contents.SetFinalizers(content, "", fleets...)
	return content, err
}
