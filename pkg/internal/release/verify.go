package release

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	helm "helm.sh/helm/v3/pkg/release"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/status"
)

// verify makes a record without a valid signature one that Drover may act on, and that its next write signs.
// It believes only what the declared chart or the live objects confirm. It also returns the chart's rendering.
func verify(op *operation, r *record) (made rendered, err error) {
	var chart Chart
	if op.desired.LoadDeployed != nil {
		chart, err = op.desired.LoadDeployed(op.ctx, r.chartMetadata())
	} else {
		chart, err = op.desired.Load(op.ctx)
	}
	if err != nil {
		return made, &loadError{err}
	}
	if made, err = renderLike(op, r, chart); err == nil {
		err = verifyAgainst(op, r, made)
	}
	return made, err
}

// verifyAgainst gives a record the rendered hooks, and keeps of its manifest what the rendering or the cluster
// confirms. A notice says what it has corrected, if anything.
func verifyAgainst(op *operation, r *record, made rendered) error {
	manifest, corrected, err := confirmManifest(op, r.Manifest, made.items)
	if err != nil {
		return err
	}
	unpaired := slices.Clone(made.hooks)
	for _, old := range r.Hooks {
		n := counterpart(old, unpaired)
		// A hook with a random part differs from every rendering, which matters only if a signature was broken.
		if n < 0 || r.wasSigned && unpaired[n].Manifest != old.Manifest {
			corrected = append(corrected, fmt.Sprintf("the hook %.63q", old.Name))
		}
		if n >= 0 {
			unpaired[n].LastRun = old.LastRun
			unpaired = slices.Delete(unpaired, n, n+1)
		}
	}
	if len(corrected) > 0 {
		op.journal.notice(ReasonUnverified, "Revision %d of release %s had no valid signature, and differed from "+
			"the declared chart in %s. Drover has corrected the record, and acted on none of that",
			r.Version, op.desired.Ref, op.desired.Secrets.Reply(status.JoinSome(corrected, maxListedObjects, ", ")))
	}
	r.Stamp = cmp.Or(r.Stamp, &stamp{Adopted: true})
	r.Manifest, r.Hooks, r.Stamp.Removal, r.verified = manifest, made.hooks, op.desired.Removal, true
	return nil
}

// counterpart finds a hook among those of another rendering. Its name may have a random part, or be generated.
func counterpart(hook *helm.Hook, among []*helm.Hook) int {
	named := func(other *helm.Hook) bool {
		return other.Kind == hook.Kind && other.Name == hook.Name && hook.Name != ""
	}
	if n := slices.IndexFunc(among, named); n >= 0 {
		return n
	}
	return slices.IndexFunc(among, func(other *helm.Hook) bool {
		return other.Kind == hook.Kind && other.Path == hook.Path && slices.Equal(other.Events, hook.Events)
	})
}

// confirmManifest returns the manifest to sign, and names the objects in which that differs from the recorded one.
func confirmManifest(op *operation, manifest string, rendered []item) (_ string, corrected []string, err error) {
	recorded, err := op.resolver.parseStored(manifest)
	if fault.IsPermanent(err) {
		corrected = append(corrected, "its manifest, which is not valid")
	} else if err != nil {
		return "", nil, err
	}
	renderings, listed := map[objectID]item{}, map[objectID]bool{}
	for _, i := range rendered {
		renderings[i.id()] = i
	}
	var kept []item
	for _, i := range recorded {
		listed[i.id()] = true
		fields, err := confirmObject(op, i, renderings[i.id()])
		if err != nil {
			return "", nil, err
		}
		if !reflect.DeepEqual(fields, i.Object) {
			corrected = append(corrected, i.id().String())
		}
		if fields != nil {
			kept = append(kept, newItem(fields, i.source))
		}
	}
	for _, i := range rendered {
		if listed[i.id()] {
			continue
		}
		live, err := ownedObject(op, i)
		if err != nil {
			return "", nil, err
		}
		if live != nil {
			kept, corrected = append(kept, i), append(corrected, i.id().String())
		}
	}
	if len(corrected) > 0 {
		manifest, err = formatManifest(kept)
	}
	return manifest, corrected, err
}

// confirmObject returns what can be believed of one recorded object, or nil. rendered is empty if the chart does not
// render it.
func confirmObject(op *operation, recorded, rendered item) (map[string]any, error) {
	if rendered.Unstructured != nil && reflect.DeepEqual(recorded.Object, rendered.Object) {
		return recorded.Object, nil
	}
	live, err := ownedObject(op, recorded)
	switch {
	case err != nil:
		return nil, err
	case rendered.Unstructured != nil && live == nil:
		return rendered.Object, nil
	case rendered.Unstructured != nil:
		return confirmedFields(recorded.Object, rendered.Object, liveFields(recorded, live)), nil
	case live == nil:
		return nil, nil
	}
	fields, _ := asLive(recorded.Object, liveFields(recorded, live)).(map[string]any)
	return fields, nil
}

// ownedObject returns the live object if Helm's marks on it name this release, and nil otherwise.
func ownedObject(op *operation, i item) (*unstructured.Unstructured, error) {
	if i.resource == nil || i.GetName() == "" || !addressable(i.GetName()) || !addressable(i.GetNamespace()) {
		return nil, nil
	}
	live, err := op.objects.get(i)
	if apierrors.IsForbidden(err) || err == nil && (live == nil || !op.desired.owns(live)) {
		return nil, nil
	}
	return live, err
}

// addressable reports whether a name can be part of a request's path.
func addressable(name string) bool { return len(rest.IsValidPathSegmentName(name)) == 0 }
