// Package webhook receives the push events of Git hosts.
//
// A delivery is only a hint. It is noted in the status of the GitRepos that it
// concerns, which any replica can do, and the leader then asks the repository.
package webhook

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

const (
	// globalSecret verifies the deliveries for GitRepos that name no Secret of their own.
	globalSecret = "gitjob-webhook"
	maxBody      = 5 << 20
	readTimeout  = 30 * time.Second
	// maxDeliveries bounds the memory that bodies take at one time.
	maxDeliveries = 64
)

type handler struct {
	log             *logrus.Entry
	systemNamespace string
	repos           *clients.Kind[*fleet.GitRepo, *fleet.GitRepoList]
	secrets         corev1client.SecretsGetter
	// start fills the cache of GitRepos, at the first delivery.
	start func() error
	slots chan struct{}
}

// New returns the handler for deliveries, at whatever path they arrive. It works
// until ctx ends, and has a cache of its own, since it also runs where no controller does.
func New(ctx context.Context, config *rest.Config, systemNamespace string, log *logrus.Entry) (http.Handler, error) {
	factory, err := clients.NewFactory(config, "")
	if err != nil {
		return nil, err
	}
	core, err := corev1client.NewForConfig(clients.Unthrottled(config))
	if err != nil {
		return nil, err
	}
	return &handler{
		log: log, systemNamespace: systemNamespace, secrets: core,
		repos: clients.NewKind[*fleet.GitRepo, *fleet.GitRepoList](factory, fleet.GroupVersion, "gitrepos", true),
		start: sync.OnceValue(func() error { return factory.SharedCacheFactory().Start(ctx) }),
		slots: make(chan struct{}, maxDeliveries),
	}, nil
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	code, message := h.serve(w, r)
	http.Error(w, message, code) // It writes plain text, whatever the code.
}

func (h *handler) serve(w http.ResponseWriter, r *http.Request) (code int, message string) {
	if r.Method != http.MethodPost {
		return http.StatusNotFound, "not found; webhooks are received with POST"
	}
	if r.Header.Get("X-Event-Key") == "diagnostics:ping" {
		// Bitbucket Server never signs its test of the connection, so nothing is read or done for it.
		return http.StatusOK, "succeeded"
	}
	tooLarge := fmt.Sprintf("the body exceeds the limit of %d MiB", maxBody>>20)
	if r.ContentLength > maxBody {
		return http.StatusRequestEntityTooLarge, tooLarge
	}
	select {
	case h.slots <- struct{}{}:
		defer func() { <-h.slots }()
	case <-r.Context().Done():
		return http.StatusServiceUnavailable, "too many deliveries at once"
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(readTimeout)) // a host's server may not offer one
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return http.StatusRequestEntityTooLarge, tooLarge
	}
	if err != nil {
		return http.StatusBadRequest, "the body could not be read"
	}

	d, err := parse(r.Header, body)
	if err != nil {
		return http.StatusBadRequest, err.Error()
	}
	ctx, cancel := context.WithTimeout(r.Context(), readTimeout)
	defer cancel()
	if h.start() != nil || !cache.WaitForCacheSync(ctx.Done(), h.repos.Informer().HasSynced) {
		return http.StatusServiceUnavailable, "still starting"
	}
	return h.deliver(ctx, d)
}

// verifier checks one delivery against Secrets, and reads each of them once.
type verifier struct {
	secrets  corev1client.SecretsGetter
	delivery *delivery
	results  map[types.NamespacedName]error
	// verified is set once the delivery has passed a check.
	verified bool
}

// verify returns why the delivery is refused. A Secret that does not exist checks nothing, unless it is required.
func (v *verifier) verify(ctx context.Context, key types.NamespacedName, required bool) error {
	if result, known := v.results[key]; known {
		return result
	}
	switch secret, err := v.secrets.Secrets(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{}); {
	case err == nil:
		v.results[key] = v.delivery.verify(secret.Data)
		v.verified = v.verified || v.results[key] == nil
	case !apierrors.IsNotFound(err):
		// A failed read must not pass for "no Secret", and so for "no check".
		v.results[key] = err
	case required:
		return errors.New("the Secret does not exist")
	}
	return v.results[key]
}

// deliver notes the push on each GitRepo that it concerns and whose Secret accepts it.
func (h *handler) deliver(ctx context.Context, d *delivery) (code int, message string) {
	v := &verifier{secrets: h.secrets, delivery: d, results: map[types.NamespacedName]error{}}
	global := types.NamespacedName{Namespace: h.systemNamespace, Name: globalSecret}

	var accepted, refused, failed int
	for _, repo := range h.repos.In("") {
		if repo.DeletionTimestamp != nil || !d.isFrom(repo.Spec.Repo) {
			continue
		}
		key, log := global, h.log.WithField("gitrepo", repo.Namespace+"/"+repo.Name)
		if repo.Spec.WebhookSecret != "" {
			key = types.NamespacedName{Namespace: repo.Namespace, Name: repo.Spec.WebhookSecret}
		}
		if err := v.verify(ctx, key, repo.Spec.WebhookSecret != ""); err != nil {
			refused++
			log.Warnf("Refused a webhook from %s, checked against Secret %s: %v", d.provider.name, key, err)
			continue
		}
		accepted++
		if commit, pushed := d.commitFor(strings.TrimSpace(repo.Spec.Branch)); pushed && repo.Spec.Revision == "" {
			if err := h.recordPush(repo, commit); err != nil && !apierrors.IsNotFound(err) {
				failed++
				log.Errorf("Could not note a webhook: %v", err)
			}
		}
	}
	switch {
	case failed > 0:
		return http.StatusInternalServerError, "the push could not be noted; see the server's log"
	case refused > 0 && !v.verified, accepted == 0 && v.verify(ctx, global, false) != nil:
		// A GitRepo that checks nothing must not hide a wrong signature from the sender.
		return http.StatusUnauthorized, errSignature.Error()
	}
	return http.StatusOK, "succeeded"
}

func (h *handler) recordPush(repo *fleet.GitRepo, commit string) error {
	now := time.Now().UTC().Format(time.RFC3339)
	patch := fmt.Appendf(nil, `{"status":{"webhookCommit":%q,"lastWebhookTime":%q}}`, commit, now)
	_, err := h.repos.Patch(repo.Namespace, repo.Name, types.MergePatchType, patch, "status")
	return err
}
