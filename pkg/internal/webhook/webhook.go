// Package webhook receives the push events of Git hosts.
//
// A delivery is only a hint. It is noted in the status of the GitRepos that it
// concerns, which any replica can do, and the leader then asks the repository.
package webhook

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/clients"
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
	*clients.Management
	slots chan struct{}
}

// New returns the handler for deliveries, at whatever path they arrive.
func New(m *clients.Management) http.Handler {
	return &handler{Management: m, slots: make(chan struct{}, maxDeliveries)}
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	code, message := h.serve(w, r)
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(code)
	_, _ = fmt.Fprintln(w, message)
}

func (h *handler) serve(w http.ResponseWriter, r *http.Request) (code int, message string) {
	if r.Method != http.MethodPost {
		return http.StatusNotFound, "not found; webhooks are received with POST"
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
	switch {
	case err != nil:
		return http.StatusBadRequest, err.Error()
	case !h.GitRepos.Informer().HasSynced() || !h.Secrets.Informer().HasSynced():
		// An empty cache would pass for "no Secret", and so for "no check".
		return http.StatusServiceUnavailable, "still starting"
	}
	return h.deliver(d)
}

func (h *handler) deliver(d *delivery) (code int, message string) {
	verdicts := map[types.NamespacedName]error{}
	verify := func(key types.NamespacedName, required bool) error {
		if _, known := verdicts[key]; !known {
			if secret := h.Secrets.Cached(key.Namespace, key.Name); secret != nil {
				verdicts[key] = d.verify(secret.Data)
			} else if required {
				return errors.New("the Secret does not exist")
			}
		}
		return verdicts[key]
	}
	global := types.NamespacedName{Namespace: h.SystemNamespace, Name: globalSecret}

	var accepted, refused, failed int
	for _, repo := range h.GitRepos.In("") {
		if repo.DeletionTimestamp != nil || !d.isFrom(repo.Spec.Repo) {
			continue
		}
		key, log := global, h.Log.WithField("gitrepo", repo.Namespace+"/"+repo.Name)
		if repo.Spec.WebhookSecret != "" {
			key = types.NamespacedName{Namespace: repo.Namespace, Name: repo.Spec.WebhookSecret}
		}
		if err := verify(key, repo.Spec.WebhookSecret != ""); err != nil {
			refused++
			log.Warnf("Refused a webhook from %s, checked against Secret %s: %v", d.provider.name, key, err)
			continue
		}
		accepted++
		if commit, pushed := d.commitFor(strings.TrimSpace(repo.Spec.Branch)); pushed && repo.Spec.Revision == "" {
			if err := h.signal(repo, commit); err != nil && !apierrors.IsNotFound(err) {
				failed++
				log.Errorf("Could not note a webhook: %v", err)
			}
		}
	}
	switch {
	case failed > 0:
		return http.StatusInternalServerError, "the push could not be noted; see the server's log"
	case accepted == 0 && (refused > 0 || verify(global, false) != nil):
		return http.StatusUnauthorized, "the signature or token is missing or wrong"
	}
	return http.StatusOK, "succeeded"
}

func (h *handler) signal(repo *fleet.GitRepo, commit string) error {
	var patch struct {
		Status struct {
			Commit string      `json:"webhookCommit"`
			Time   metav1.Time `json:"lastWebhookTime"`
		} `json:"status"`
	}
	patch.Status.Commit, patch.Status.Time = commit, metav1.Now()
	data, err := json.Marshal(patch)
	if err == nil {
		_, err = h.GitRepos.Patch(repo.Namespace, repo.Name, types.MergePatchType, data, "status")
	}
	return err
}
