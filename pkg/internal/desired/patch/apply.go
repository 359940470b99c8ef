package patch

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	goyaml "go.yaml.in/yaml/v2"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/kustomize/api/filters/patchjson6902"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/redact"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// SchemaLock guards kustomize's OpenAPI schema, which is process-wide. A build that brings its own runs alone.
var SchemaLock sync.RWMutex

// Release is what patches need to know of the release whose objects they change.
type Release struct {
	// Namespace is that of the objects that name none, and with ForceNamespace that of all.
	Namespace      string
	ForceNamespace bool
	// HasSecrets says that any of the objects may hold something from a Secret.
	HasSecrets bool
}

type Result struct {
	// Changed holds the patched objects by their index. One that a patch has deleted is nil.
	Changed map[int]values.Tree
	// Unmatched has a sentence for each patch that matches nothing.
	Unmatched []string
}

// object is one rendered object on its way through the patches.
type object struct {
	*resource.Resource
	changed, renamed bool
}

// Apply applies the patches in order, each to the result of those before it. Unlike a kustomization it takes objects
// that share a name or have none, as hooks do. Its cost is up to the patches, so it belongs in a child process.
func Apply(patches []fleet.Patch, rendered []values.Tree, release Release) (Result, error) {
	SchemaLock.RLock()
	defer SchemaLock.RUnlock()
	objects := make([]*object, len(rendered))
	for n, tree := range rendered {
		// A merge keeps the style of what it replaces, so JSON's quotes would turn a patch's numbers into strings.
		text, err := goyaml.Marshal(tree)
		node, parseErr := yaml.Parse(string(text))
		if err != nil || parseErr != nil {
			return Result{}, errors.New("kustomize cannot read one of the rendered objects")
		}
		objects[n] = &object{Resource: &resource.Resource{RNode: *node}}
	}
	result := Result{Changed: map[int]values.Tree{}}
	for n, p := range patches {
		unmatched, err := release.apply(n, p, objects)
		if err != nil {
			return Result{}, err
		}
		for _, description := range unmatched {
			result.Unmatched = append(result.Unmatched, description+" matches no object")
		}
	}
	if err := followRenames(objects); err != nil {
		return Result{}, err
	}
	for n, o := range objects {
		if !o.changed {
			continue
		}
		tree, err := o.tree()
		if err != nil {
			return Result{}, fmt.Errorf("%s %s is not valid after the patches", o.GetKind(), o.GetName())
		}
		result.Changed[n] = tree
	}
	return result, nil
}

// apply applies one patch, and describes the parts of it that match nothing.
func (r Release) apply(index int, p fleet.Patch, objects []*object) (unmatched []string, _ error) {
	patch, err := parse(p)
	if err != nil {
		return nil, fmt.Errorf("patches[%d]: %w", index, err)
	}
	parts, hasSecrets := patch.merges, r.HasSecrets || HasSecretData(p)
	if patch.operations != "" {
		parts = []*resource.Resource{nil}
	}
	for _, merge := range parts {
		description, matches := Describe(index, p), func(o *object) (bool, error) { return r.selects(p.Target, o) }
		if p.Target == nil {
			description = describeMerges(index, merge)
			matches = func(o *object) (bool, error) { return r.isNamedBy(merge, o), nil }
		}
		found := false
		for _, o := range objects {
			if o.IsNilOrEmpty() {
				continue
			}
			name, isSecret := o.GetKind()+" "+o.GetName(), o.GetKind() == "Secret"
			selected, err := matches(o)
			switch {
			case err != nil || !selected:
			case merge == nil:
				// The errors of a JSON patch quote its paths, and no value.
				err = o.applyOperations(patch.operations)
			default:
				if err = o.applyMerge(merge, p.Target != nil); err != nil && (hasSecrets || isSecret) {
					err = errors.New("look for a list, a map or a single value in the place of another; " +
						"kustomize's words may quote a Secret: " + redact.Mask)
				}
			}
			if err != nil {
				return nil, fmt.Errorf("%s does not apply to %s: %w", description, name, err)
			}
			found = found || selected
		}
		if !found {
			unmatched = append(unmatched, description)
		}
	}
	return unmatched, nil
}

// namespaceOf returns the namespace that an object ends up in, which kustomize cannot know.
func (r Release) namespaceOf(id resid.ResId) string {
	switch {
	case id.IsClusterScoped():
		return ""
	case r.ForceNamespace:
		return r.Namespace
	}
	return cmp.Or(id.Namespace, r.Namespace)
}

// isNamedBy reports whether a strategic merge patch without a target is for an object.
func (r Release) isNamedBy(merge *resource.Resource, o *object) bool {
	named := merge.CurId()
	return slices.ContainsFunc(append(o.PrevIds(), o.CurId()), func(id resid.ResId) bool {
		return id.GvknEquals(named) && (id.IsNsEquals(named) || r.namespaceOf(id) == r.namespaceOf(named))
	})
}

func (r Release) selects(t *fleet.PatchTarget, o *object) (bool, error) {
	selector := types.Selector{
		ResId: resid.ResId{
			Gvk: resid.Gvk{Group: t.Group, Version: t.Version, Kind: t.Kind}, Name: t.Name, Namespace: t.Namespace,
		},
		LabelSelector: t.LabelSelector, AnnotationSelector: t.AnnotationSelector,
	}
	if t.Namespace != "" && matchesWhole(t.Namespace, r.namespaceOf(o.CurId())) {
		selector.Namespace = ""
	}
	selected, err := o.alone().Select(selector)
	return len(selected) > 0, err
}

func (o *object) applyMerge(merge *resource.Resource, hasTarget bool) error {
	if o.changed = true; !hasTarget {
		return o.ApplySmPatch(merge.DeepCopy())
	}
	return o.alone().ApplySmPatch(resource.MakeIdSet([]*resource.Resource{o.Resource}), merge)
}

// alone returns a set of the one object, since kustomize's sets refuse two of the same name.
func (o *object) alone() resmap.ResMap { return resmap.NewFactory(nil).FromResource(o.Resource) }

func (o *object) applyOperations(operations string) error {
	before := o.CurId()
	// This also gives the object annotations, so that a patch can add one to an object that has none.
	o.StorePreviousId()
	err := o.ApplyFilter(patchjson6902.Filter{Patch: operations})
	o.changed, o.renamed = true, o.renamed || err == nil && !o.CurId().Equals(before)
	return err
}

// tree returns nil for an object that has been deleted.
func (o *object) tree() (tree values.Tree, _ error) {
	if o.IsNilOrEmpty() {
		return nil, nil
	}
	o.RemoveBuildAnnotations()
	data, err := o.MarshalJSON()
	if err != nil {
		return nil, err
	}
	err = kjson.Unmarshal(data, &tree)
	return tree, err
}
