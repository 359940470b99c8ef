package bundleset

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/drover-io/drover/pkg/internal/kube/applyset"
)

// Remove deletes the named Bundles, and then their values.
func (s Set) Remove(ctx context.Context, names []string) error { return s.prune(ctx, names, nil) }

// DropUnusedValues deletes the Secrets whose Bundles are gone. Call it only
// while no Bundle is about to be written, since its Secret comes first.
func (s Set) DropUnusedValues(ctx context.Context) error {
	live, err := s.Read(ctx)
	if err != nil {
		return err
	}
	names := slices.Collect(maps.Keys(live.Secrets))
	unused := slices.DeleteFunc(names, func(name string) bool { return live.Bundles[name] != nil })
	return s.prune(ctx, nil, unused)
}

func (s Set) prune(ctx context.Context, bundles, secrets []string) error {
	if len(bundles)+len(secrets) == 0 {
		return nil
	}
	live, err := s.Read(ctx)
	if err != nil {
		return err
	}
	var adopted []applyset.Member
	for _, name := range bundles {
		if b := live.Bundles[name]; b != nil && b.DeletionTimestamp == nil && s.adopts(b) {
			adopted = append(adopted, s.member(redeclared(b)))
		}
	}
	if err := s.write(ctx, adopted); err != nil {
		return err
	}
	if err := s.pruneKind(ctx, "Bundle", bundles); err != nil {
		return err
	}
	return s.pruneKind(ctx, "Secret", slices.Concat(bundles, secrets))
}

// pruneKind prunes the named members of one kind, and holds every other.
func (s Set) pruneKind(ctx context.Context, kind string, names []string) error {
	members, err := s.Client.Members(ctx, s.id())
	if err != nil {
		return err
	}
	var held []applyset.Member
	for key, obj := range members {
		if key.Kind != kind || key.Namespace != s.Namespace || !slices.Contains(names, key.Name) {
			held = append(held, applyset.Member{Object: obj, Hold: true})
		}
	}
	if len(held) == len(members) {
		return nil
	}
	result, err := s.Client.Apply(ctx, s.id(), held)
	return errors.Join(err, result.Err())
}
