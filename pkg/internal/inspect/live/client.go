// Package live reads the management cluster for the command line, and shows it as
// it would be with some objects applied or deleted. It sends nothing but GET.
package live

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/drover-io/drover/pkg/internal/kube/work"
)

const (
	requestTimeout = 30 * time.Second
	pageSize       = "500"
)

type Client struct {
	Config    *rest.Config
	discovery *discovery.DiscoveryClient
	http      *http.Client
}

// Connect prepares a Client. It sends no request.
func Connect(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	// Made here, since discovery's own client has a timeout that would end watches.
	transport, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("the kubeconfig cannot be used: %w", err)
	}
	client, err := discovery.NewDiscoveryClientForConfigAndClient(config, transport)
	if err != nil {
		return nil, fmt.Errorf("the kubeconfig cannot be used: %w", err)
	}
	return &Client{Config: config, discovery: client, http: transport}, nil
}

// Query picks objects of one kind. An empty Namespace means all.
type Query struct {
	Kind           Kind
	Namespace      string
	Labels, Fields string
}

func (c *Client) request(q Query) *rest.Request {
	prefix := "/apis/" + q.Kind.GroupVersion().String()
	if q.Kind.Group == "" {
		prefix = "/api/v1"
	}
	request := c.discovery.RESTClient().Get().AbsPath(prefix).SetHeader("Accept", "application/json").
		NamespaceIfScoped(q.Namespace, q.Kind.Namespaced && q.Namespace != "").Resource(q.Kind.Resource)
	if q.Labels != "" {
		request.Param("labelSelector", q.Labels)
	}
	if q.Fields != "" {
		request.Param("fieldSelector", q.Fields)
	}
	return request
}

// IsUnread reports whether an error comes of a right that the user lacks, which narrows a report and does not fail it.
func IsUnread(err error) bool { return apierrors.IsForbidden(err) }

// read returns nil for an object, or a whole kind, that the cluster lacks.
func (c *Client) read(ctx context.Context, what string, request *rest.Request) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// The default of ten retries, a second apart, is too long for someone who waits at a prompt.
	result := request.MaxRetries(2).Do(ctx)
	switch err := result.Error(); {
	case err == nil:
		return result.Raw()
	case apierrors.IsNotFound(err):
		return nil, nil
	case apierrors.IsForbidden(err):
		return nil, fmt.Errorf("%w; ask for that right, or choose another user with --context", err)
	case apierrors.IsUnauthorized(err):
		return nil, fmt.Errorf("%s refused the login: renew it, or choose another with --kubeconfig or --context", c.Config.Host)
	case apierrors.ReasonForError(err) != metav1.StatusReasonUnknown || request.Error() != nil:
		return nil, fmt.Errorf("reading %s: %w", what, err)
	default:
		// Unwrapping drops the URL that net/http puts in its errors.
		return nil, fmt.Errorf("cannot reach the cluster at %s: %w; check that it runs, and --kubeconfig and --context",
			c.Config.Host, cmp.Or(errors.Unwrap(err), err))
	}
}

// Metadata returns the metadata of an object, or nil if there is none. The rest does not leave the API server.
func (c *Client) Metadata(ctx context.Context, ref Ref) (*metav1.PartialObjectMetadata, error) {
	kind, known := KindNamed(ref.Kind)
	if !known || ref.Name == "" {
		return nil, nil
	}
	request := c.request(Query{Kind: kind, Namespace: ref.Namespace}).Name(ref.Name).
		SetHeader("Accept", "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1")
	body, err := c.read(ctx, ref.String(), request)
	if body == nil {
		return nil, err
	}
	object := &metav1.PartialObjectMetadata{}
	if json.Unmarshal(body, object) != nil {
		return nil, c.notKubernetes()
	}
	return object, nil
}

func (c *Client) list(ctx context.Context, q Query) ([]json.RawMessage, error) {
	var items []json.RawMessage
	for next := ""; ; {
		request := c.request(q).Param("limit", pageSize)
		if next != "" {
			request.Param("continue", next)
		}
		body, err := c.read(ctx, q.Kind.Resource, request)
		if err != nil || body == nil {
			return items, err
		}
		var page struct {
			Metadata metav1.ListMeta   `json:"metadata"`
			Items    []json.RawMessage `json:"items"`
		}
		if err := json.Unmarshal(body, &page); err != nil {
			return nil, c.notKubernetes()
		}
		items = append(items, page.Items...)
		if next = page.Metadata.Continue; next == "" {
			return items, nil
		}
	}
}

// Version returns the cluster's Kubernetes version.
func (c *Client) Version(ctx context.Context) (string, error) {
	body, err := c.read(ctx, "the cluster's version", c.discovery.RESTClient().Get().AbsPath("/version"))
	if err != nil {
		return "", err
	}
	var info version.Info
	if json.Unmarshal(body, &info) != nil || info.GitVersion == "" {
		return "", c.notKubernetes()
	}
	return info.GitVersion, nil
}

func (c *Client) notKubernetes() error {
	return fmt.Errorf("%s does not answer as a Kubernetes API server: check --kubeconfig and --context", c.Config.Host)
}

// Changes signals whenever an object that a query picks may have changed, until
// ctx ends. It also signals every few seconds while a watch cannot be kept open.
func (c *Client) Changes(ctx context.Context, queries ...Query) <-chan struct{} {
	changed := make(signal, 1)
	for _, q := range queries {
		go func() {
			for ctx.Err() == nil {
				if stream, err := c.request(q).Param("watch", "true").Stream(ctx); err == nil {
					_, _ = io.Copy(changed, stream)
					_ = stream.Close()
				}
				if work.Sleep(ctx, 2*time.Second) {
					_, _ = changed.Write(nil)
				}
			}
		}()
	}
	return changed
}

// signal is a writer that only notes that something was written.
type signal chan struct{}

func (s signal) Write(p []byte) (int, error) {
	work.Wake(s)
	return len(p), nil
}
