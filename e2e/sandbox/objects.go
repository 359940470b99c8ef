package sandbox

import (
	"bufio"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/release"
	"helm.sh/helm/v3/pkg/storage/driver"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"
)

// Resource returns a client for a kind, written as kubectl takes it: "Secret",
// or "Cluster.fleet.cattle.io" where groups clash. Cluster-scoped kinds ignore
// the namespace; for the others an empty one means all.
func (c *Cluster) Resource(kind, namespace string) (dynamic.ResourceInterface, error) {
	partial := schema.ParseGroupResource(strings.ToLower(kind)).WithVersion("")
	return c.resource(namespace, func() (*meta.RESTMapping, error) {
		gvk, err := c.mapper.KindFor(partial)
		if err != nil {
			return nil, err
		}
		return c.mapper.RESTMapping(gvk.GroupKind(), gvk.Version)
	})
}

func (c *Cluster) resource(namespace string, find func() (*meta.RESTMapping, error)) (dynamic.ResourceInterface, error) {
	mapping, err := find()
	if meta.IsNoMatchError(err) {
		c.mapper.Reset()
		mapping, err = find()
	}
	if err != nil {
		return nil, err
	}
	if mapping.Scope.Name() == meta.RESTScopeNameRoot {
		return c.Dynamic.Resource(mapping.Resource), nil
	}
	return c.Dynamic.Resource(mapping.Resource).Namespace(namespace), nil
}

// Apply applies YAML documents in order, server-side and refusing unknown
// fields. What an earlier Apply set and this one omits is removed. Objects
// without a namespace go to the given one.
func (c *Cluster) Apply(ctx context.Context, namespace, manifests string) error {
	objects, err := Decode(manifests)
	if err != nil {
		return err
	}
	for _, object := range objects {
		if err := c.ApplyObject(ctx, namespace, object); err != nil {
			return err
		}
	}
	return nil
}

// ApplyObject is Apply for one decoded object.
func (c *Cluster) ApplyObject(ctx context.Context, namespace string, object *unstructured.Unstructured) error {
	gvk := object.GroupVersionKind()
	client, err := c.resource(cmp.Or(object.GetNamespace(), namespace), func() (*meta.RESTMapping, error) {
		return c.mapper.RESTMapping(gvk.GroupKind(), gvk.Version)
	})
	if err != nil {
		return err
	}
	if gvk.GroupKind() == (schema.GroupKind{Kind: "Secret"}) {
		object = object.DeepCopy()
		if err := foldStringData(object); err != nil {
			return err
		}
	}
	data, err := object.MarshalJSON()
	if err != nil {
		return err
	}
	_, err = client.Patch(ctx, object.GetName(), types.ApplyPatchType, data,
		metav1.PatchOptions{FieldManager: "sandbox", Force: new(true), FieldValidation: metav1.FieldValidationStrict})
	if err != nil {
		return fmt.Errorf("applying %s %s: %w", gvk.Kind, object.GetName(), err)
	}
	return nil
}

// Server-side apply does not track stringData, so a key dropped from it would stay.
func foldStringData(secret *unstructured.Unstructured) error {
	plain, _, err := unstructured.NestedStringMap(secret.Object, "stringData")
	if err != nil {
		return err
	}
	unstructured.RemoveNestedField(secret.Object, "stringData")
	for key, value := range plain {
		if err := unstructured.SetNestedField(secret.Object, base64.StdEncoding.EncodeToString([]byte(value)), "data", key); err != nil {
			return err
		}
	}
	return nil
}

// Decode reads the objects in YAML documents.
func Decode(manifests string) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	reader := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(manifests)))
	for {
		document, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return objects, nil
		}
		if err != nil {
			return nil, err
		}
		data, err := yaml.YAMLToJSON(document)
		if err != nil {
			return nil, fmt.Errorf("%w in:\n%s", err, document)
		}
		if string(data) == "null" {
			continue
		}
		object := &unstructured.Unstructured{}
		if err := object.UnmarshalJSON(data); err != nil {
			return nil, err
		}
		objects = append(objects, object)
	}
}

// Get decodes one object into a value of its Go type.
func (c *Cluster) Get(ctx context.Context, kind, namespace, name string, into any) error {
	client, err := c.Resource(kind, namespace)
	if err != nil {
		return err
	}
	object, err := client.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	return convert(object, into)
}

// List decodes the objects that match a label selector into a slice of their Go type.
func (c *Cluster) List(ctx context.Context, kind, namespace, selector string, into any) error {
	client, err := c.Resource(kind, namespace)
	if err != nil {
		return err
	}
	list, err := client.List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return err
	}
	return convert(list.Items, into)
}

func convert(from, into any) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

// Patch sends a JSON merge patch, which may be written in YAML.
func (c *Cluster) Patch(ctx context.Context, kind, namespace, name, patch string, subresource ...string) error {
	client, err := c.Resource(kind, namespace)
	if err != nil {
		return err
	}
	data, err := yaml.YAMLToJSON([]byte(patch))
	if err != nil {
		return fmt.Errorf("%w in: %s", err, patch)
	}
	_, err = client.Patch(ctx, name, types.MergePatchType, data,
		metav1.PatchOptions{FieldManager: "sandbox", FieldValidation: metav1.FieldValidationStrict}, subresource...)
	return err
}

// Delete asks for an object's deletion, and does not wait for finalizers.
func (c *Cluster) Delete(ctx context.Context, kind, namespace, name string) error {
	client, err := c.Resource(kind, namespace)
	if err != nil {
		return err
	}
	return client.Delete(ctx, name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)})
}

// History returns a Helm release's revisions, oldest first, from whichever storage driver has them.
func (c *Cluster) History(namespace, name string) ([]*release.Release, error) {
	core := c.Client.CoreV1()
	for _, storage := range []driver.Driver{driver.NewSecrets(core.Secrets(namespace)), driver.NewConfigMaps(core.ConfigMaps(namespace))} {
		history, err := storage.Query(map[string]string{"name": name, "owner": "helm"})
		if errors.Is(err, driver.ErrReleaseNotFound) {
			continue
		}
		slices.SortFunc(history, func(a, b *release.Release) int { return a.Version - b.Version })
		return history, err
	}
	return nil, nil
}
