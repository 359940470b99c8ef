package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

// requestTimeout bounds a small request. Two of them fit between a heartbeat and the server's taking the agent for silent.
const requestTimeout = 15 * time.Second

// upstream is a connection to the management cluster.
type upstream struct {
	host   string
	k8s    kubernetes.Interface
	fleet  rest.Interface
	dialer *connrotation.Dialer
}

func connect(c *credential) (*upstream, error) {
	dialer := &net.Dialer{Timeout: requestTimeout, KeepAlive: requestTimeout}
	u := &upstream{host: c.config.Host, dialer: connrotation.NewDialer(dialer.DialContext)}
	config := clients.Unthrottled(c.config)
	config.UserAgent, config.WarningHandler, config.Dial = "drover-agent", rest.NoWarnings{}, u.dialer.DialContext
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return &backoffTransport{next: next} })
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("the certificates for %s are not usable: %w", u.host, err)
	}
	if u.k8s, err = kubernetes.NewForConfigAndClient(config, client); err != nil {
		return nil, err
	}
	config.APIPath, config.GroupVersion = "/apis", &fleet.GroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(clients.NewScheme()).WithoutConversion()
	u.fleet, err = rest.RESTClientForConfigAndClient(config, client)
	return u, err
}

// closeConnections closes every connection. Later requests make new ones.
func (u *upstream) closeConnections() { u.dialer.CloseAll() }

func do(ctx context.Context, limit time.Duration, request *rest.Request, into runtime.Object) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	result := request.Do(ctx)
	if err := result.Error(); err != nil || into == nil {
		return err
	}
	return result.Into(into)
}

func (u *upstream) cluster(ctx context.Context, name types.NamespacedName) (*fleet.Cluster, error) {
	cluster := &fleet.Cluster{}
	return cluster, do(ctx, requestTimeout, u.fleet.Get().Namespace(name.Namespace).Resource("clusters").Name(name.Name), cluster)
}

func (u *upstream) patchStatus(ctx context.Context, name types.NamespacedName, patch []byte) (*fleet.Cluster, error) {
	cluster := &fleet.Cluster{}
	request := u.fleet.Patch(types.MergePatchType).Namespace(name.Namespace).Resource("clusters").Name(name.Name).
		SubResource("status").Body(patch)
	return cluster, do(ctx, requestTimeout, request, cluster)
}

// clusterOf returns the name of the Cluster that a credential is for.
// Where the Secret does not say, the cluster namespace does.
func (u *upstream) clusterOf(ctx context.Context, c *credential) (types.NamespacedName, error) {
	if c.cluster.Namespace != "" && c.cluster.Name != "" {
		return c.cluster, nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	name := c.namespace()
	if name == "" {
		review := &authenticationv1.SelfSubjectReview{}
		self, err := u.k8s.AuthenticationV1().SelfSubjectReviews().Create(ctx, review, metav1.CreateOptions{})
		if err != nil {
			return c.cluster, err
		}
		name, _, _ = strings.Cut(strings.TrimPrefix(self.Status.UserInfo.Username, "system:serviceaccount:"), ":")
	}
	namespace, err := u.k8s.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return c.cluster, err
	}
	return types.NamespacedName{
		Namespace: namespace.Annotations[fleet.LabelClusterNamespace], Name: namespace.Annotations[fleet.LabelCluster],
	}, nil
}

// isAccessDenied reports whether the management cluster has answered that this agent has no Cluster there.
func isAccessDenied(err error) bool {
	return apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) || apierrors.IsNotFound(err)
}

// explain says what a failed request with the agent's credential means.
func (u *upstream) explain(err error) error {
	switch {
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("%s does not accept the agent's credential (%w): its Cluster was deleted, or has another agent. "+
			"Everything stays as it is; to join again, start the agent with a token's values", u.host, err)
	case isAccessDenied(err):
		return fmt.Errorf("the agent has no access to its Cluster on %s, and leaves everything as it is: "+
			"check that the Cluster exists and has no kubeConfigSecret, and that Drover's server runs (%w)", u.host, err)
	}
	return u.unreachable(err)
}

var errUnreachable = errors.New("cannot reach the management cluster")

// unreachable leaves out the request, whose path may name an answer, and the local port, which differs each time.
func (u *upstream) unreachable(err error) error {
	if request, found := errors.AsType[*url.Error](err); found {
		err = request.Err
	}
	if network, found := errors.AsType[*net.OpError](err); found {
		err = network.Err
	}
	return fmt.Errorf("%w at %s, and keeps trying: %w", errUnreachable, u.host, err)
}
