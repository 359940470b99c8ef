package e2e

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/drover-io/drover/e2e/framework"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

const (
	fleetAPI        = "/apis/fleet.cattle.io/v1alpha1"
	answerNamespace = "cattle-fleet-clusters-system"
)

func pulledWorkspace(t *testing.T) *framework.Workspace {
	t.Helper()
	w := framework.NewWorkspace(t)
	w.Placement = framework.Pulled
	return w
}

// A bearer makes requests to the management cluster with one token.
type bearer struct {
	w      *framework.Workspace
	token  string
	client rest.Interface
}

func bearerOf(w *framework.Workspace, token string) bearer {
	w.T.Helper()
	config := rest.CopyConfig(w.API.Config)
	config.BearerToken = token
	client, err := kubernetes.NewForConfig(config)
	framework.NoError(w.T, err)
	return bearer{w: w, token: token, client: client.CoreV1().RESTClient()}
}

// credentialOf is the bearer of what the agent has stored.
func credentialOf(a *framework.Agent) bearer {
	a.Workspace.T.Helper()
	config, err := clientcmd.RESTConfigFromKubeConfig(framework.Get[corev1.Secret](a.Home, "fleet-agent").Data["kubeconfig"])
	framework.NoError(a.Workspace.T, err)
	return bearerOf(a.Workspace, config.BearerToken)
}

// send makes a request such as "GET /api/v1/secrets". A write is a dry run with an empty body.
func (b bearer) send(request string) error {
	method, path, _ := strings.Cut(b.w.Expand(request), " ")
	r := b.client.Verb(method).AbsPath(path)
	if method != http.MethodGet {
		r = r.Param("dryRun", "All").Body([]byte("{}"))
	}
	if method == http.MethodPatch {
		r = r.SetHeader("Content-Type", "application/merge-patch+json")
	}
	return r.Do(b.w.T.Context()).Error()
}

func (b bearer) may(requests ...string) framework.Check {
	return func() error {
		for _, request := range requests {
			if err := b.send(request); err != nil {
				return fmt.Errorf("%s: %w", request, err)
			}
		}
		return nil
	}
}

func (b bearer) mayNot(requests ...string) framework.Check {
	return func() error {
		for _, request := range requests {
			if err := b.send(request); !apierrors.IsForbidden(err) && !apierrors.IsUnauthorized(err) {
				return fmt.Errorf("%s is not refused: its error is %v", request, err)
			}
		}
		return nil
	}
}

// isUnknown checks that the token no longer authenticates. The API server remembers one for ten seconds.
func (b bearer) isUnknown() error {
	err := b.send("GET /api")
	return framework.Expect(apierrors.IsUnauthorized(err), "the token is still known: the error is %v", err)
}

// claims returns the middle part of the token.
func (b bearer) claims() string {
	b.w.T.Helper()
	claims, err := base64.RawURLEncoding.DecodeString(strings.Split(b.token, ".")[1])
	framework.NoError(b.w.T, err)
	return string(claims)
}

// register creates a ClusterRegistration as Fleet's agent does, and returns the name of its answer.
func (b bearer) register(name, tokenName string, spec fleet.ClusterRegistrationSpec) (answer string) {
	b.w.T.Helper()
	request := fleet.ClusterRegistration{Spec: spec}
	request.APIVersion, request.Kind, request.Name = "fleet.cattle.io/v1alpha1", "ClusterRegistration", name
	if tokenName != "" {
		request.Labels = map[string]string{"fleet.cattle.io/registration-token": tokenName}
	}
	b.w.Eventually(func() error {
		return b.client.Post().AbsPath(fleetAPI, "namespaces", b.w.NS, "clusterregistrations").Body([]byte(framework.ToJSON(request))).Do(b.w.T.Context()).Error()
	})
	return fmt.Sprintf("c-%x", sha256.Sum256([]byte(spec.ClientID+spec.ClientRandom)))[:63]
}

func readAnswer(name string) string {
	return "GET /api/v1/namespaces/" + answerNamespace + "/secrets/" + name
}

func clusterCount(w *framework.Workspace, want int) framework.Check {
	return func() error {
		var clusters []fleet.Cluster
		if err := w.API.List(w.T.Context(), framework.FleetCluster, w.NS, "", &clusters); err != nil {
			return err
		}
		return framework.Expect(len(clusters) == want, "there are %d Clusters, want %d", len(clusters), want)
	}
}
