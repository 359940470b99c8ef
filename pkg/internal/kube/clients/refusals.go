package clients

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/metrics"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
)

const (
	// warnEvery is how often the log repeats a refusal of one kind in one namespace.
	warnEvery       = time.Minute
	maxEventMessage = 2 << 10
)

// Refusals reports the writes that the management cluster refuses, as an admission policy, a quota or
// a full etcd does. The status that would say so is often the very thing that cannot be written.
type Refusals struct {
	log     *logrus.Entry
	metrics *metrics.Metrics
	warned  *utilcache.Expiring
}

func NewRefusals(log *logrus.Entry, m *metrics.Metrics) *Refusals {
	return &Refusals{log: log, metrics: m, warned: utilcache.NewExpiring()}
}

// Report takes the outcome of a write, whose action is such as "update the status of".
// If that is a refusal, it logs it, counts it and returns it in words. Otherwise it returns "".
func (r *Refusals) Report(action, kind string, name cache.ObjectName, err error) string {
	reply, isReply := errors.AsType[*apierrors.StatusError](err)
	if !isReply || isRoutine(reply) {
		return ""
	}
	cause := reply.ErrStatus.Message
	if kind == "Secret" {
		// An admission policy may quote the data.
		cause = fmt.Sprintf("%d %s", reply.ErrStatus.Code, http.StatusText(int(reply.ErrStatus.Code)))
	}
	message := fmt.Sprintf("The management cluster refused to %s %s %s: %s", action, kind, name, cause)
	message = status.Clip(message, maxEventMessage)
	r.metrics.WriteRefused(kind)
	key := fmt.Sprint(kind, name.Namespace, reply.ErrStatus.Code)
	if _, recently := r.warned.Get(key); !recently {
		r.warned.Set(key, true, warnEvery)
		r.log.Warn(message)
	}
	return message
}

// isRoutine reports whether a write only lost a race with another change.
func isRoutine(err *apierrors.StatusError) bool {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err) ||
		apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return true
	}
	// The object was replaced or is being deleted, and the patch named its UID or added a finalizer.
	details := err.ErrStatus.Details
	return details != nil && slices.ContainsFunc(details.Causes, func(cause metav1.StatusCause) bool {
		return cause.Field == "metadata.uid" || strings.HasPrefix(cause.Field, "metadata.finalizers")
	})
}

// DeclaredBy returns the HelmOp, GitRepo or Bundle that the user wrote and that led to obj, or else obj itself.
func (m *Management) DeclaredBy(obj applyset.Object) runtime.Object {
	switch obj.(type) {
	case *fleet.Bundle, *fleet.BundleDeployment:
		switch release := m.ReleaseOf(obj); {
		case release.HelmOp != nil:
			return release.HelmOp
		case release.GitRepo != nil:
			return release.GitRepo
		case release.Bundle != nil:
			return release.Bundle
		}
	}
	return obj
}
