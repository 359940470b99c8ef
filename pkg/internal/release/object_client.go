package release

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/redact"
	"github.com/drover-io/drover/pkg/internal/kube/downstream"
)

// fieldManager is Helm's, so that a later server-side apply by the Helm CLI meets no conflict.
const fieldManager = "helm"

var conflictBackoff = wait.Backoff{Steps: 8, Duration: 10 * time.Millisecond, Factor: 1.7, Jitter: 0.5}

// retryQuotaConflicts repeats a request that names no resource version while it meets a 409, as when two race for a
// quota's counter.
func retryQuotaConflicts[T any](send func() (T, error)) (result T, err error) {
	raced := func(err error) bool {
		// The client takes a proxy's bare 409 to a POST for "already exists", which only the API server can say.
		return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) && apierrors.IsUnexpectedServerError(err)
	}
	err = retry.OnError(conflictBackoff, raced, func() (err error) {
		result, err = send()
		return err
	})
	return result, err
}

// objectClient reads and writes a release's objects as the release's user, and keeps secrets out of its errors.
type objectClient struct {
	ctx        context.Context
	connection *downstream.Connection
	caller     *downstream.Caller
	cache      *readCache
	// config is the caller's with the dynamic client's serializers, which are costly to make.
	config *rest.Config
	// secrets returns the values to mask, and hasSecretInput whether the objects may hold anything from a Secret.
	secrets        func() redact.Values
	hasSecretInput func() bool
}

// actAs makes the client impersonate a user. Empty means Drover itself.
func (c *objectClient) actAs(user string) (err error) {
	if c.caller, err = c.connection.As(c.ctx, user); err == nil {
		c.cache, c.config = &readCache{next: c.caller.HTTP.Transport}, dynamic.ConfigFor(c.caller.Config)
	}
	return err
}

func (c *objectClient) restClient(i item) (*rest.RESTClient, error) {
	config := *c.config
	config.GroupVersion, config.APIPath = new(i.resource.Resource.GroupVersion()), "/apis"
	if config.GroupVersion.Group == "" {
		config.APIPath = "/api"
	}
	return rest.RESTClientForConfigAndClient(&config, &http.Client{Transport: c.cache})
}

// do sends one request about an item, and decodes the object that comes back.
// The parameters are pairs of names and values.
func (c *objectClient) do(
	verb string, i item, contentType string, body []byte, parameters ...string,
) (*unstructured.Unstructured, error) {
	client, err := c.restClient(i)
	if err != nil {
		return nil, err
	}
	request := client.Verb(verb).Resource(i.resource.Resource.Resource)
	request.NamespaceIfScoped(i.GetNamespace(), i.resource.Namespaced())
	if verb != http.MethodPost {
		request.Name(i.GetName())
	}
	if verb != http.MethodGet && verb != http.MethodDelete {
		request.Param("fieldManager", fieldManager)
	}
	if body != nil {
		request.SetHeader("Content-Type", contentType).Body(body)
	}
	for pair := range slices.Chunk(parameters, 2) {
		request.Param(pair[0], pair[1])
	}
	send := func() (rest.Result, error) {
		result := request.Do(c.ctx)
		return result, result.Error()
	}
	var result rest.Result
	if verb == http.MethodPut {
		// It names a version, so a conflict would only repeat.
		result, err = send()
	} else {
		result, err = retryQuotaConflicts(send)
	}
	if err != nil {
		return nil, err
	}
	data, _ := result.Raw()
	obj := &unstructured.Unstructured{}
	return obj, kjson.Unmarshal(data, &obj.Object)
}

// get returns nil for an object that does not exist.
func (c *objectClient) get(i item) (*unstructured.Unstructured, error) {
	if responses := c.cache.responses.Load(); responses != nil {
		if live, kept := responses.LoadAndDelete(decodedKey(i)); kept {
			return live.(*unstructured.Unstructured), nil
		}
	}
	live, err := c.do(http.MethodGet, i, "", nil)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, c.masked(i, fmt.Errorf("reading %s: %w", i.id(), err))
	}
	return live, nil
}

// send writes a whole object.
func (c *objectClient) send(verb string, i item, parameters ...string) (*unstructured.Unstructured, error) {
	body, err := json.Marshal(i.Object)
	if err != nil {
		return nil, err
	}
	return c.do(verb, i, runtime.ContentTypeJSON, body, parameters...)
}

// dryRunCreate asks whether the API server would take an object as a new one. Validation
// and admission come before the check for the name, so "already exists" means yes.
func (c *objectClient) dryRunCreate(i item, fieldValidation string) error {
	i = i.clone()
	i.SetResourceVersion("")
	_, err := c.send(http.MethodPost, i, "dryRun", metav1.DryRunAll, "fieldValidation", fieldValidation)
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

func (c *objectClient) create(i item) (*unstructured.Unstructured, error) {
	// A manifest that was exported from a cluster still has one.
	i.SetResourceVersion("")
	return c.send(http.MethodPost, i)
}

func (c *objectClient) patch(i item, patchType types.PatchType, patch []byte) (*unstructured.Unstructured, error) {
	return c.do(http.MethodPatch, i, string(patchType), patch)
}

// delete deletes the object with the given UID, and no other of its name.
func (c *objectClient) delete(i item, uid types.UID, propagation metav1.DeletionPropagation) error {
	options := metav1.DeleteOptions{PropagationPolicy: &propagation, Preconditions: &metav1.Preconditions{UID: &uid}}
	body, _ := json.Marshal(options) // Two strings always encode.
	_, err := c.do(http.MethodDelete, i, runtime.ContentTypeJSON, body)
	if err != nil && !apierrors.IsNotFound(err) {
		return c.masked(i, fmt.Errorf("deleting %s: %w", i.id(), err))
	}
	return nil
}

// explain describes a failed write. It is permanent if the object itself is at fault, and not a policy or a webhook,
// which may change.
func (c *objectClient) explain(doing string, i item, err error) error {
	var problems []string
	for _, cause := range causesOf(err) {
		switch {
		case cause.Field == "patch":
			// This message quotes the whole object before it comes to the point.
			parts := strings.Split(cause.Message, `": `)
			problems = append(problems, parts[len(parts)-1])
		case cause.Field != "":
			problems = append(problems, cause.Field+": "+cause.Message)
		}
	}
	switch {
	case apierrors.IsInvalid(err) && len(problems) > 0:
		err = fault.Permanent("it is invalid: %s", strings.Join(problems, "; "))
	case apierrors.IsRequestEntityTooLargeError(err), apierrors.IsBadRequest(err) && !isFromWebhook(err):
		err = fault.Permanent("%w", err)
	}
	return c.masked(i, fmt.Errorf("%s %s: %w", doing, i.id(), err))
}

// isFromWebhook goes by the API server's words, since a webhook chooses its own code and reason.
func isFromWebhook(err error) bool { return strings.Contains(err.Error(), "admission webhook") }

// masked hides the release's secret values, and the item's own, in what the cluster said of the item.
func (c *objectClient) masked(i item, err error) error {
	secrets := c.secrets()
	if i.kind() == kindSecret {
		secrets = slices.Concat(secrets, redact.FromSecret(i.Object))
	}
	if c.hasSecretInput() {
		return secrets.RefusalError(err, i.id().String(), i.Object)
	}
	return secrets.ReplyError(err, i.id().String())
}

func causesOf(err error) []metav1.StatusCause {
	if status := new(apierrors.StatusError); errors.As(err, &status) && status.ErrStatus.Details != nil {
		return status.ErrStatus.Details.Causes
	}
	return nil
}

// readCache answers a repeated GET from memory while it is enabled. Between rendering and
// the first write, the check of ownership, Helm and the update all read the same objects.
type readCache struct {
	next http.RoundTripper
	// responses holds a cachedResponse by path, and an object by decodedKey. It is nil while the cache is disabled.
	responses atomic.Pointer[sync.Map]
}

type cachedResponse struct {
	code   int
	header http.Header
	body   []byte
}

func decodedKey(i item) string { return i.GetAPIVersion() + " " + i.id().String() }

// handOn gives what get has returned, unchanged, to the next get of that item, which then need not decode it again.
func (c *readCache) handOn(i item, live *unstructured.Unstructured) {
	if responses := c.responses.Load(); responses != nil {
		responses.Store(decodedKey(i), live)
	}
}

func (c *readCache) enable()  { c.responses.Store(&sync.Map{}) }
func (c *readCache) disable() { c.responses.Store(nil) }

func (c *readCache) RoundTrip(request *http.Request) (*http.Response, error) {
	responses := c.responses.Load()
	if responses == nil || request.Method != http.MethodGet {
		return c.next.RoundTrip(request)
	}
	value, found := responses.Load(request.URL.Path)
	if !found {
		response, err := c.next.RoundTrip(request)
		if err != nil || response.StatusCode != http.StatusOK && response.StatusCode != http.StatusNotFound {
			return response, err
		}
		body, err := io.ReadAll(response.Body)
		if err := errors.Join(err, response.Body.Close()); err != nil {
			return nil, err
		}
		value = cachedResponse{code: response.StatusCode, header: response.Header, body: body}
		responses.Store(request.URL.Path, value)
	}
	cached := value.(cachedResponse)
	body := io.NopCloser(bytes.NewReader(cached.body))
	return &http.Response{StatusCode: cached.code, Header: cached.header, Body: body, Request: request}, nil
}
