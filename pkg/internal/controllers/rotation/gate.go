package rotation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilcache "k8s.io/apimachinery/pkg/util/cache"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/rotation"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

const (
	// rememberFor is how long an answer about one version of an object is kept, for the clusters that ask in turn.
	rememberFor = time.Minute
	// askAgainAfter is how long a change waits for a Rotation that only the API server has shown.
	askAgainAfter = time.Second
)

// Gate decides what is staged of a source. It goes by the Rotations' Secrets and not by the Rotations,
// so it needs no cache but the host's, and holds content back even where Rotations cannot be read.
type Gate struct {
	*clients.Management
	// Rotations is the one cache of that kind.
	Rotations *rotations
	// unserved is set while the CRD, or the right to read it, is known to be missing.
	unserved atomic.Bool
	// restage is set by Watch.
	restage func(clusterNamespace string)

	// states holds the last decoded state by its Secret's UID, and rotated the answers of isRotated.
	states, rotated *utilcache.Expiring
	asking          singleflight.Group
}

func newGate(m *clients.Management, kind *rotations) *Gate {
	kind.Cache().AddIndexer(indexBySource, func(rot *drover.Rotation) ([]string, error) {
		return []string{sourceKey(rotation.SourceOf(rot))}, nil
	})
	return &Gate{Management: m, Rotations: kind, states: utilcache.NewExpiring(), rotated: utilcache.NewExpiring()}
}

// Staging is what becomes of one staged copy.
type Staging struct {
	// Copy is nil if the staged copy, or its absence, stays as it is.
	Copy desired.Object
	// Problem, if set, is why the cluster does not get what it should, which no Rotation's status can say.
	Problem error
	// Recheck, if set, is when to ask again.
	Recheck time.Duration
}

// Stage returns a source's copy for a cluster namespace. staged is the present one, or nil.
// The errors are those of CopySource.Read.
func (g *Gate) Stage(source desired.CopySource, clusterNamespace string, staged desired.Object) (Staging, error) {
	live, err := source.Whole().Read(g.Reader())
	if err != nil {
		return Staging{}, err
	}
	if secret := stateSecretOf(g.Management, source); secret != nil {
		return g.released(secret, source, live, clusterNamespace)
	}
	if slices.ContainsFunc(g.Rotations.Indexed(indexBySource, sourceKey(source)), isLive) {
		// Its state is about to be written.
		return Staging{}, nil
	}
	content, err := source.Select(live)
	if err != nil {
		return Staging{}, err
	}
	next := desired.StagedCopy(source, content, clusterNamespace)
	if staged == nil || rotation.StagedOf(staged).Content.Equal(rotation.StagedOf(next).Content) {
		return Staging{Copy: next}, nil
	}
	switch rotated, err := g.isRotated(source, live); {
	case err != nil:
		return Staging{Recheck: askAgainAfter, Problem: fmt.Errorf("asking whether it has a Rotation: %w", err)}, nil
	case rotated:
		return Staging{Recheck: askAgainAfter}, nil
	}
	return Staging{Copy: next}, nil
}

func isLive(rot *drover.Rotation) bool { return rot.DeletionTimestamp == nil }

// released returns the copy with the content that a Rotation has released to a cluster namespace.
func (g *Gate) released(
	secret *corev1.Secret, source desired.CopySource, live desired.Object, clusterNamespace string,
) (Staging, error) {
	state, err := g.read(secret)
	if err != nil {
		return Staging{Problem: err}, nil
	}
	var staging Staging
	present, version := rotation.ContentOf(live), state.VersionFor(clusterNamespace)
	content, intact := rotation.ReadContent(
		g.Secrets.Cached(source.Namespace, naming.RotationContent(source.Name, version)), state.Key, version)
	owner := ownerOf(secret)
	switch {
	case intact && content.Equal(present):
	case g.unserved.Load():
		staging.Problem = fmt.Errorf("its new content waits for Rotation %s, which the server cannot read: install "+
			"the CRD and grant the right, or delete Secret %s to release the content", owner.Name, secret.Name)
	case fromBackup(g.Management, secret) && g.Rotations.Cached(owner.Namespace, owner.Name) == nil:
		staging.Problem = fmt.Errorf("its new content waits for Rotation %s, which has not been restored: "+
			"restore it, or delete Secret %s to release the content", owner.Name, secret.Name)
	}
	if !intact {
		// The Rotation has yet to decide on this cluster, or restores the content, or reports its loss.
		return staging, nil
	}
	selected, err := source.Select(content.In(live))
	if err != nil {
		return Staging{}, err
	}
	staging.Copy = desired.StagedCopy(source, selected, clusterNamespace)
	annotations := staging.Copy.GetAnnotations()
	if annotations[fleet.AnnotationContentVersion] = version; state.Restart {
		annotations[fleet.AnnotationRestartOnChange] = "true"
	}
	return staging, nil
}

func (g *Gate) read(secret *corev1.Secret) (*rotation.State, error) {
	if state, found := g.states.Get(secret.UID); found && state.(decodedState).version == secret.ResourceVersion {
		return state.(decodedState).State, nil
	}
	state, err := rotation.ReadState(secret)
	if err == nil {
		g.states.Set(secret.UID, decodedState{state, secret.ResourceVersion}, rememberFor)
	}
	return state, err
}

type decodedState struct {
	*rotation.State
	version string
}

// isRotated asks the API server whether a source that has changed has a Rotation, once for all its clusters.
// One that was created just before the change may not be in the cache yet, and at a start none is.
func (g *Gate) isRotated(source desired.CopySource, live metav1.Object) (bool, error) {
	key := string(live.GetUID()) + "/" + live.GetResourceVersion()
	rotated, err, _ := g.asking.Do(key, func() (any, error) {
		if rotated, found := g.rotated.Get(key); found {
			return rotated, nil
		}
		list, err := g.Rotations.List(source.Namespace, metav1.ListOptions{})
		if err != nil && !clients.IsUnserved(err) {
			return false, err
		}
		if err == nil && slices.ContainsFunc(list.Items, func(rot drover.Rotation) bool {
			return isLive(&rot) && rotation.SourceOf(&rot) == source.Whole()
		}) {
			g.rotated.Set(key, true, askAgainAfter/2)
			return true, nil
		}
		g.rotated.Set(key, false, rememberFor)
		return false, nil
	})
	return rotated.(bool), err
}

// Watch calls restage, which must not block, for each cluster namespace in which Stage may give another answer.
func (g *Gate) Watch(ctx context.Context, restage func(clusterNamespace string)) error {
	g.restage = restage
	g.Rotations.OnProbed(g.probed)
	return errors.Join(
		g.Secrets.Observe(ctx, g.secretChanged),
		g.Rotations.Observe(ctx, func(old, now *drover.Rotation) {
			if old != nil && (now == nil || old.Generation != now.Generation) {
				g.restageUsers(rotation.SourceOf(old), nil)
			}
		}),
	)
}

func (g *Gate) secretChanged(old, now *corev1.Secret) {
	secret := clients.Either(old, now)
	source, found := rotation.SourceOfSecret(secret)
	if !found {
		return
	}
	var same func(clusterNamespace string) bool
	if old != nil && now != nil && secret.Type == drover.SecretTypeRotationState {
		// Most steps of a large rotation concern few clusters.
		before, errBefore := g.read(old)
		after, errAfter := g.read(now)
		if errBefore == nil && errAfter == nil && before.Restart == after.Restart &&
			fromBackup(g.Management, old) == fromBackup(g.Management, now) {
			same = func(namespace string) bool { return before.VersionFor(namespace) == after.VersionFor(namespace) }
		}
	}
	g.restageUsers(source, same)
}

// restageUsers leaves out the cluster namespaces for which same, if it is set, is true.
func (g *Gate) restageUsers(source desired.CopySource, same func(clusterNamespace string) bool) {
	for _, bd := range g.DeploymentsCopying(source.Kind, source.Namespace, source.Name) {
		if same == nil || !same(bd.Namespace) {
			g.restage(bd.Namespace)
		}
	}
}

// probed restages the sources of all Rotations when the server finds that it cannot read them, or that it can again.
func (g *Gate) probed(missing error) {
	if unserved := missing != nil; g.unserved.Swap(unserved) == unserved {
		return
	}
	for _, secret := range g.Secrets.In("") {
		g.secretChanged(nil, secret)
	}
	if missing == nil {
		g.Log.Info("Rotations can be read now, and are served")
		return
	}
	g.Log.Warnf("Rotations are not served: install the CRD rotations.drover.io, "+
		"and let the server watch them and update their status: %v", missing)
}
