package gitrepo

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/controllers/bundleset"
	"github.com/drover-io/drover/pkg/internal/desired/hold"
	"github.com/drover-io/drover/pkg/internal/kube/controller"
)

// finishMoves ends the moves of objects between Bundles whose successors are deployed, and says what the others wait for.
// Without mayRemove, it lets donors go on to their upgrade and leaves retiring Bundles alone.
func (r *reconciler) finishMoves(ctx context.Context, set bundleset.Set, mayRemove bool) (waiting string, err error) {
	live, err := set.Read(ctx)
	if err != nil {
		return "", err
	}
	var done, lines []string
	for _, b := range live.Sorted() {
		donor := bundleset.Donating(b)
		if moving := donor || mayRemove && bundleset.Retiring(b); !moving || b.DeletionTimestamp != nil {
			continue
		}
		awaited := set.Awaited(b, live)
		names := strings.Join(awaited[:min(5, len(awaited))], ", ")
		switch held := set.HoldOf(b); {
		case donor && len(awaited) == 0:
			err = errors.Join(err, r.unmark(b))
		case donor:
			lines = append(lines, fmt.Sprintf("Bundle %s is upgraded once %s, which takes over some of its objects, "+
				"is deployed; remove its annotation %s to upgrade it now, which deletes them",
				b.Name, names, fleet.AnnotationRetiring))
		case len(awaited) == 0 && held != nil:
			lines = append(lines, fmt.Sprintf("Bundle %s has left the repository, and its removal waits because %s",
				b.Name, hold.WithRemedy(*held)))
		case len(awaited) == 0:
			done = append(done, b.Name)
		default:
			lines = append(lines, fmt.Sprintf("Bundle %s is no longer in the repository, and is removed once %s, "+
				"which may take over its objects, is deployed; delete it to remove it now", b.Name, names))
		}
	}
	return joinLines(lines), errors.Join(err, set.Remove(ctx, done))
}

// unmark lets a donor be upgraded. It patches the version that was checked, since drover apply may write another.
func (r *reconciler) unmark(b *fleet.Bundle) error {
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q,"annotations":{%q:null,%q:null}}}`,
		b.ResourceVersion, fleet.AnnotationRetiring, fleet.AnnotationSuccessors)
	_, err := r.Bundles.Patch(b.Namespace, b.Name, types.MergePatchType, patch)
	return controller.IgnoreStale(err)
}
