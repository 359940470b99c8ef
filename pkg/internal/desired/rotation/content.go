package rotation

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired"
)

const (
	// annotationShape holds a Content's other fields as JSON, so that the data of a source of the largest size still fits.
	annotationShape = "drover.io/content-v1"
	// annotationSource names, on each of a Rotation's Secrets, its source as kind/name.
	annotationSource = "drover.io/rotation-source"
)

// Content is all of a Secret or ConfigMap that a copy has.
type Content struct {
	Data      map[string][]byte `json:"-"`
	Type      corev1.SecretType `json:"type,omitempty"`
	Immutable bool              `json:"immutable,omitempty"`
	// Binary lists, in order, the keys of a ConfigMap's binaryData.
	Binary []string `json:"binary,omitempty"`
}

// Contents holds contents by version.
type Contents map[string]Content

// ContentOf returns the content of a Secret or ConfigMap, whose bytes it shares.
func ContentOf(obj desired.Object) Content {
	if secret, ok := obj.(*corev1.Secret); ok {
		secretType := cmp.Or(secret.Type, corev1.SecretTypeOpaque)
		return Content{Data: secret.Data, Type: secretType, Immutable: ptr.Deref(secret.Immutable, false)}
	}
	configMap := obj.(*corev1.ConfigMap)
	c := Content{
		Data:      map[string][]byte{},
		Immutable: ptr.Deref(configMap.Immutable, false),
		Binary:    slices.Sorted(maps.Keys(configMap.BinaryData)),
	}
	maps.Copy(c.Data, configMap.BinaryData)
	for key, value := range configMap.Data {
		c.Data[key] = []byte(value)
	}
	return c
}

// In returns the source as it would be with this content.
func (c Content) In(source desired.Object) desired.Object {
	if secret, ok := source.(*corev1.Secret); ok {
		return &corev1.Secret{ObjectMeta: secret.ObjectMeta, Type: c.Type, Immutable: &c.Immutable, Data: c.Data}
	}
	configMap := &corev1.ConfigMap{
		ObjectMeta: source.(*corev1.ConfigMap).ObjectMeta, Immutable: &c.Immutable,
		Data: map[string]string{}, BinaryData: map[string][]byte{},
	}
	for key, value := range c.Data {
		if _, isBinary := slices.BinarySearch(c.Binary, key); isBinary {
			configMap.BinaryData[key] = value
		} else {
			configMap.Data[key] = string(value)
		}
	}
	return configMap
}

// Equal reports whether two contents give the same copies.
func (c Content) Equal(other Content) bool {
	return c.shape() == other.shape() && maps.EqualFunc(c.Data, other.Data, bytes.Equal)
}

// Version stands for the content, and tells nothing about it to one who lacks the key.
func (c Content) Version(key []byte) string {
	digest := naming.KeyedDigest(key, []byte(naming.HashData(c.Data, c.shape())))
	return "v1-" + strings.TrimPrefix(digest, "v1:")[:20]
}

func (c Content) shape() string {
	shape, _ := json.Marshal(c) // This type always encodes.
	return string(shape)
}

// ContentSecret returns the Secret that holds one version of a source's content.
func ContentSecret(namespace string, source drover.RotationSource, version string, c Content) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: naming.RotationContent(source.Name, version),
			Annotations: map[string]string{annotationShape: c.shape(), annotationSource: source.Kind + "/" + source.Name},
		},
		Type: drover.SecretTypeRotationContent,
		Data: c.Data,
	}
}

// ReadContent returns what ContentSecret has stored, unless the Secret is nil or does not hold that version any more.
func ReadContent(secret *corev1.Secret, key []byte, version string) (c Content, intact bool) {
	if secret == nil || json.Unmarshal([]byte(secret.Annotations[annotationShape]), &c) != nil {
		return c, false
	}
	c.Data = secret.Data
	return c, c.Version(key) == version
}

// SourceOfSecret returns the source that one of a Rotation's Secrets is for.
func SourceOfSecret(secret *corev1.Secret) (_ desired.CopySource, found bool) {
	kind, name, found := strings.Cut(secret.Annotations[annotationSource], "/")
	source := desired.CopySource{Kind: kind, Namespace: secret.Namespace, Name: name}
	return source, found && desired.IsRotationSecret(secret)
}
