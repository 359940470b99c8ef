package bundledir

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

const (
	// compressFrom is the size of a Bundle's JSON from which its files are compressed.
	compressFrom = 1_000_000
	// maxStored leaves room for status within etcd's default of 1.5 MiB.
	maxStored = 1_400_000
)

var defaultSelection = fleet.Selection{Name: "default", ClusterMatcher: fleet.ClusterMatcher{ClusterGroup: "default"}}

func (b *builder) bundle(ctx context.Context, l location) (Built, error) {
	built := Built{Source: l.show(path.Join(l.dir, l.optionsFile()))}
	l.decryption = newDecryption(b.Keys)
	file, err := b.readOptions(l)
	if err != nil {
		return built, err
	}
	meta, err := b.metadata(file, cmp.Or(file.Name, l.bundleName(b.Name)))
	if err != nil {
		return built, fmt.Errorf("%s: %w", built.Source, err)
	}
	built.Bundle = newBundle(meta, b.spec(file, built.Source))
	spec := &built.Bundle.Spec

	f, err := l.ownFiles(spec)
	if err != nil {
		return built, err
	}
	if err := foldValues(l, spec); err != nil {
		return built, fmt.Errorf("%s: %w", built.Source, err)
	}
	if err := b.download.embed(ctx, l, spec, f); err != nil {
		return built, fmt.Errorf("%s: %w", built.Source, l.decryption.mask(err))
	}
	dropOtherBundles(f, l, spec, b.Options)
	if len(f) == 0 && chartOf(spec.Helm).Chart == "" {
		return built, nil
	}
	if err := l.decryption.finish(f, spec, b.warn); err != nil {
		return built, err
	}
	if err := b.store(built.Bundle, f); err != nil {
		return built, fmt.Errorf("%s: %w", built.Source, err)
	}
	return built, b.tryRendering(l, built, f)
}

func (b *builder) readOptions(l location) (*FleetFile, error) {
	file := &FleetFile{}
	if l.optionsFile() == "" {
		return file, nil
	}
	name := path.Join(l.dir, l.optionsFile())
	data, err := l.readOptionsFile(name)
	if err != nil {
		return nil, err
	}
	warnings, err := Decode(l.show(name), data, file)
	if err != nil {
		return nil, err
	}
	for _, w := range warnings {
		b.warn(w)
	}
	if err := file.Validate(); err != nil {
		return nil, fmt.Errorf("%s: %w", l.show(name), err)
	}
	return file, nil
}

// Reserved reports a label or annotation that says whose a Bundle is. Set from
// a repository, it would let that repository pose as another owner.
func Reserved(key, _ string) bool {
	return strings.HasPrefix(key, "objectset.rio.cattle.io/") || slices.Contains([]string{
		fleet.LabelRepo, fleet.LabelHelmOp, fleet.AnnotationRetiring, fleet.AnnotationSuccessors,
		fleet.AnnotationClusterIdentity, fleet.AnnotationOwnerGeneration, fleet.AnnotationVersions,
		fleet.AnnotationRollback, fleet.AnnotationOwnerRollback,
		fleet.AnnotationCommitAuthor, fleet.AnnotationCommitSubject,
	}, key)
}

func (b *builder) metadata(file *FleetFile, name string) (metav1.ObjectMeta, error) {
	meta := metav1.ObjectMeta{
		Name: name, Namespace: b.Namespace,
		Labels: map[string]string{}, Annotations: map[string]string{},
	}
	maps.Copy(meta.Labels, b.Labels)
	maps.Copy(meta.Labels, file.Labels)
	maps.DeleteFunc(meta.Labels, Reserved)
	meta.Labels[fleet.LabelRepo] = b.Name
	if b.Commit != "" {
		meta.Labels[fleet.LabelCommit] = b.Commit
	}
	// The GitRepo's come last: they hold the removal limits and confirmations of its operator.
	maps.Copy(meta.Annotations, file.Annotations)
	maps.Copy(meta.Annotations, b.Annotations)
	maps.DeleteFunc(meta.Annotations, Reserved)

	faults := slices.Concat(metavalidation.ValidateLabels(meta.Labels, field.NewPath("labels")),
		apivalidation.ValidateAnnotations(meta.Annotations, field.NewPath("annotations")))
	slices.SortFunc(faults, func(a, b *field.Error) int { return strings.Compare(a.Error(), b.Error()) })
	return meta, faults.ToAggregate()
}

func (b *builder) spec(file *FleetFile, source string) fleet.BundleSpec {
	spec := file.Spec()
	for i := range len(file.Targets) + len(file.TargetCustomizations) {
		t := &spec.Targets[i]
		t.Name = cmp.Or(t.Name, fmt.Sprintf("target%03d", i))
		if t.ClusterMatcher == (fleet.ClusterMatcher{}) {
			b.warn(Warning{
				File: source,
				Message: fmt.Sprintf("target %q matches no cluster: "+
					"give it a matcher, such as clusterSelector: {} for all", t.Name),
			})
		}
		if t.Helm != nil && t.Helm.DisableDependencyUpdate && (spec.Helm == nil || !spec.Helm.DisableDependencyUpdate) {
			b.warn(Warning{
				File: source,
				Message: fmt.Sprintf("helm.disableDependencyUpdate has no effect on target %q, "+
					"since all targets share the Bundle's charts: set it at the top level", t.Name),
			})
		}
	}
	if file.OverrideTargets == nil {
		given := (&fleet.BundleSpec{Targets: b.Targets, TargetRestrictions: b.TargetRestrictions}).DeepCopy()
		spec.Targets, spec.TargetRestrictions = append(spec.Targets, given.Targets...), given.TargetRestrictions
	}
	b.impose(&spec)
	return spec
}

// impose gives a Bundle without targets the default one, and applies the settings that beat a file's.
func (o Options) impose(spec *fleet.BundleSpec) {
	if len(spec.Targets) == 0 {
		spec.Targets = asTargets([]fleet.Selection{defaultSelection})
	}
	if o.TargetNamespace != "" {
		spec.TargetNamespace = o.TargetNamespace
		for i := range spec.Targets {
			spec.Targets[i].TargetNamespace = o.TargetNamespace
		}
	}
	spec.ServiceAccount = cmp.Or(o.ServiceAccount, spec.ServiceAccount)
	if o.CorrectDrift != nil && o.CorrectDrift.Enabled {
		spec.CorrectDrift = o.CorrectDrift.DeepCopy()
	}
	spec.Paused = spec.Paused || o.Paused
	spec.KeepResources = spec.KeepResources || o.KeepResources
	spec.DeleteNamespace = spec.DeleteNamespace || o.DeleteNamespace
	spec.ForceSyncGeneration = o.ForceSyncGeneration
}

// topLevel is the index that helmBlocks gives the options outside any target.
const topLevel = -1

// helmBlocks lists the helm options of the top level and of the targets, by index.
func helmBlocks(spec *fleet.BundleSpec) iter.Seq2[int, *fleet.HelmOptions] {
	return func(yield func(int, *fleet.HelmOptions) bool) {
		if spec.Helm != nil && !yield(topLevel, spec.Helm) {
			return
		}
		for i, t := range spec.Targets {
			if t.Helm != nil && !yield(i, t.Helm) {
				return
			}
		}
	}
}

func deployable(name string) bool { return isManifest(name) && !isFleetFile(name) }

// foldValues merges each valuesFiles into the values beside it.
func foldValues(l location, spec *fleet.BundleSpec) error {
	for _, helm := range helmBlocks(spec) {
		if len(helm.ValuesFiles) == 0 {
			continue
		}
		merged, err := values.FromJSON(helm.Values)
		if err != nil {
			return err
		}
		for _, name := range helm.ValuesFiles {
			parsed, err := l.readValues(path.Join(l.dir, name))
			if err != nil {
				return fmt.Errorf("valuesFiles: %w", err)
			}
			merged = values.Merge(merged, parsed)
		}
		if helm.Values, err = values.ToJSON(merged); err != nil {
			return err
		}
		helm.ValuesFiles = nil
	}
	return nil
}

// store puts the files into the Bundle, compressed if asked or needed.
func (b *builder) store(bundle *fleet.Bundle, f files) error {
	var size int
	for _, compress := range []bool{b.Compress, true} {
		bundle.Spec.Resources = encode(f, compress)
		plain, err := json.Marshal(bundle)
		if err != nil {
			return err
		}
		if size = len(plain); compress || size < compressFrom {
			break
		}
	}
	if size <= maxStored || b.InRegistry {
		return nil
	}
	largest := slices.Clone(bundle.Spec.Resources)
	slices.SortStableFunc(largest, func(a, b fleet.BundleResource) int { return len(b.Content) - len(a.Content) })
	var names []string
	for _, r := range largest[:min(5, len(largest))] {
		names = append(names, fmt.Sprintf("%s (%s)", r.Name, sizeText(len(r.Content))))
	}
	return fmt.Errorf("the Bundle %s is too large: %s (%d bytes) once compressed, and the limit is %s. "+
		"Its largest files are %s. List what is not deployed in %s, "+
		"split the directory, set ociRegistrySecret, or deploy a large chart with a HelmOp",
		bundle.Name, sizeText(size), size, sizeText(maxStored), strings.Join(names, ", "), ignoreFile)
}

func sizeText(n int) string {
	switch {
	case n >= 1_000_000:
		return fmt.Sprintf("%.1f MB", float64(n)/1e6)
	case n >= 1000:
		return fmt.Sprintf("%d kB", n/1000)
	}
	return fmt.Sprintf("%d bytes", n)
}
