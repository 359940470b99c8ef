package desired

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
)

const (
	// AnnotationCopySource names a copy's source as namespace/name.
	AnnotationCopySource = "drover.io/source"
	// annotationCopyKeys holds CopySource.Keys, on a copy that is limited to some keys.
	annotationCopyKeys = "drover.io/source-keys"
)

// CopySource is where a copy's content comes from: a Secret or ConfigMap, and which of its keys.
// A cluster namespace has one staged copy for each.
type CopySource struct {
	Kind, Namespace, Name string
	// Keys are sorted and joined by commas, which no key can hold. Empty means all.
	Keys string
}

// SourceOfEntry returns the source of an entry of downstreamResources whose name has been resolved for a cluster.
// namespace is the Bundle's.
func SourceOfEntry(namespace string, entry fleet.DownstreamResource) CopySource {
	kind, _ := CopyKind(entry.Kind)
	keys := slices.Compact(slices.Sorted(slices.Values(entry.Keys)))
	return CopySource{Kind: kind, Namespace: namespace, Name: entry.Name, Keys: strings.Join(keys, ",")}
}

// SourceOfHeld returns the source of a copy that a deployment's status names. namespace is the Bundle's.
func SourceOfHeld(namespace string, held fleet.HeldCopy) CopySource {
	entry := fleet.DownstreamResource{Kind: held.Kind, Name: cmp.Or(held.Source, held.Name), Keys: held.Keys}
	return SourceOfEntry(namespace, entry)
}

// SourceOfCopy returns the source that a staged or a delivered copy names, or the zero value.
func SourceOfCopy(obj Object) CopySource {
	namespace, name, _ := strings.Cut(obj.GetAnnotations()[AnnotationCopySource], "/")
	if name == "" {
		return CopySource{}
	}
	keys := obj.GetAnnotations()[annotationCopyKeys]
	return CopySource{Kind: kindOf(obj), Namespace: namespace, Name: name, Keys: keys}
}

// Annotations returns those by which a copy names its source.
func (s CopySource) Annotations() map[string]string {
	annotations := map[string]string{AnnotationCopySource: s.Namespace + "/" + s.Name}
	if s.Keys != "" {
		annotations[annotationCopyKeys] = s.Keys
	}
	return annotations
}

// String returns namespace/name, with the keys if there is a limit.
func (s CopySource) String() string {
	if s.Keys == "" {
		return s.Namespace + "/" + s.Name
	}
	return fmt.Sprintf("%s/%s (keys %s)", s.Namespace, s.Name, strings.Join(s.KeyList(), ", "))
}

// KeyList returns the keys, or nil for all.
func (s CopySource) KeyList() []string {
	if s.Keys == "" {
		return nil
	}
	return strings.Split(s.Keys, ",")
}

// Whole returns the same Secret or ConfigMap with all its keys.
func (s CopySource) Whole() CopySource {
	s.Keys = ""
	return s
}

// Covers reports whether s has every key that other has.
func (s CopySource) Covers(other CopySource) bool {
	keys := s.KeyList()
	lacks := func(key string) bool { return !slices.Contains(keys, key) }
	return s.Whole() == other.Whole() &&
		(s.Keys == "" || other.Keys != "" && !slices.ContainsFunc(other.KeyList(), lacks))
}

func (s CopySource) StagedName() string {
	return naming.StagedCopy(s.Kind, s.Namespace, s.Name, s.KeyList()...)
}

// Read returns the source, limited to its keys. The errors are those of ReadCopySource and Select.
func (s CopySource) Read(r Reader) (Object, error) {
	whole, err := ReadCopySource(r, s.Kind, s.Namespace, s.Name)
	if err != nil {
		return nil, err
	}
	return s.Select(whole)
}

// MissingKeysError reports keys that an entry lists and its source lacks.
type MissingKeysError struct {
	Source  CopySource
	Missing []string
}

func (e MissingKeysError) Error() string {
	return fmt.Sprintf(`%s %q in namespace %q has no key "%s": add it there, or take it out of keys`,
		e.Source.Kind, e.Source.Name, e.Source.Namespace, strings.Join(e.Missing, `", "`))
}

// Select returns a Secret or ConfigMap with the name, the UID and the listed keys of whole, whose data it shares.
// A key that whole lacks gives a MissingKeysError, which is a fault.Waiting.
//
// A Secret becomes Opaque if its type requires a key that is left out, so that a certificate can go without its key.
func (s CopySource) Select(whole Object) (Object, error) {
	keys := s.KeyList()
	if keys == nil {
		return whole, nil
	}
	selected := SameContent(whole)
	selected.SetUID(whole.GetUID())
	switch selected := selected.(type) {
	case *corev1.Secret:
		if selected.Data = only(keys, selected.Data); !hasKeysOfType(selected) {
			selected.Type = corev1.SecretTypeOpaque
		}
	case *corev1.ConfigMap:
		selected.Data, selected.BinaryData = only(keys, selected.Data), only(keys, selected.BinaryData)
	}
	found := KeysOf(selected)
	missing := slices.DeleteFunc(keys, func(key string) bool { return slices.Contains(found, key) })
	if len(missing) > 0 {
		return nil, fault.Waiting("%w", MissingKeysError{Source: s, Missing: missing})
	}
	return selected, nil
}

func only[V any](keys []string, data map[string]V) map[string]V {
	data = maps.Clone(data)
	maps.DeleteFunc(data, func(key string, _ V) bool { return !slices.Contains(keys, key) })
	return data
}

// hasKeysOfType reports whether a Secret has the keys that the API server requires for its type.
func hasKeysOfType(secret *corev1.Secret) bool {
	has := func(key string) bool {
		_, found := secret.Data[key]
		return found
	}
	switch secret.Type {
	case corev1.SecretTypeTLS:
		return has(corev1.TLSCertKey) && has(corev1.TLSPrivateKeyKey)
	case corev1.SecretTypeDockerConfigJson:
		return has(corev1.DockerConfigJsonKey)
	case corev1.SecretTypeDockercfg:
		return has(corev1.DockerConfigKey)
	case corev1.SecretTypeBasicAuth:
		return has(corev1.BasicAuthUsernameKey) || has(corev1.BasicAuthPasswordKey)
	case corev1.SecretTypeSSHAuth:
		return has(corev1.SSHAuthPrivateKey)
	}
	return true
}

// KeysOf returns the keys of a Secret or ConfigMap, sorted.
func KeysOf(obj metav1.Object) []string {
	configMap, ok := obj.(*corev1.ConfigMap)
	if !ok {
		return slices.Sorted(maps.Keys(obj.(*corev1.Secret).Data))
	}
	keys := slices.AppendSeq(slices.Collect(maps.Keys(configMap.Data)), maps.Keys(configMap.BinaryData))
	slices.Sort(keys)
	return keys
}

// CopyUse is one deployment's need of a staged copy.
type CopyUse struct {
	Source CopySource
	// Listed is false for a source that only the deployment's status names. An agent
	// writes that, so it can keep a copy staged, but never have a new one staged.
	Listed bool
}

// CopyUses returns the sources that a deployment lists, and then those that it holds a copy of. bd may be nil.
func CopyUses(bd *fleet.BundleDeployment) (uses []CopyUse) {
	if bd == nil {
		return nil
	}
	namespace := bd.Labels[fleet.LabelBundleNamespace]
	for _, entry := range StagedEntries(bd) {
		uses = append(uses, CopyUse{Source: SourceOfEntry(namespace, entry), Listed: true})
	}
	for _, held := range bd.Status.Copies {
		uses = append(uses, CopyUse{Source: SourceOfHeld(namespace, held)})
	}
	return slices.DeleteFunc(uses, func(use CopyUse) bool {
		_, copyable := CopyKind(use.Source.Kind)
		return !copyable
	})
}

// SourcesToStage returns the sources that a cluster's deployments need, and for each whether one of them lists it.
// isStaged reports whether a source has a staged copy that is not withdrawn.
//
// A deployment that still lists a Secret or ConfigMap holds on to no other keys of it than it lists. Otherwise keys
// that were taken off the list would go on reaching a cluster that is offline, or whose agent keeps them in its status.
func SourcesToStage(deployments []*fleet.BundleDeployment, isStaged func(CopySource) bool) map[CopySource]bool {
	listed := map[CopySource]bool{}
	for _, bd := range deployments {
		uses := CopyUses(bd)
		for _, use := range uses {
			covers := func(other CopyUse) bool { return other.Listed && other.Source.Covers(use.Source) }
			replaces := func(other CopyUse) bool {
				return other.Listed && other.Source.Whole() == use.Source.Whole() && isStaged(other.Source)
			}
			if slices.ContainsFunc(uses, covers) || !slices.ContainsFunc(uses, replaces) {
				listed[use.Source] = listed[use.Source] || use.Listed
			}
		}
	}
	return listed
}
