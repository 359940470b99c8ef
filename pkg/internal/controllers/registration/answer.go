package registration

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
)

// answerLasts is how long a request stands unless its agent checks in. An agent that still waits then makes it again.
const answerLasts = 40 * time.Minute

// An outcome is what becomes of a request for now.
type outcome struct {
	request *fleet.ClusterRegistration
	cluster *fleet.Cluster
	// bearer is the credential to hand out, and is empty until it works.
	bearer string
	err    error
}

// reconcileAnswer decides on the requests that share an answer, which is nearly always one, and applies that answer.
func (h *handler) reconcileAnswer(ctx context.Context, name types.NamespacedName) error {
	requests := h.requests.Indexed(indexByAnswer, name.String())
	slices.SortFunc(requests, func(a, b *fleet.ClusterRegistration) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), strings.Compare(a.Name, b.Name))
	})
	var outcomes []outcome
	var errs []error
	for _, request := range requests {
		open, err := h.isOpen(request)
		if errs = append(errs, err); open {
			h.queues[purposeAnswer].AddAfter(name, time.Until(request.CreationTimestamp.Add(answerLasts)))
			outcomes = append(outcomes, h.decide(ctx, request))
		}
	}

	err := h.publish(ctx, name, outcomes)
	for _, o := range outcomes {
		o.err = cmp.Or(o.err, err)
		errs = append(errs, h.report(o))
	}
	return errors.Join(append(errs, err)...)
}

func (h *handler) publish(ctx context.Context, owner types.NamespacedName, outcomes []outcome) error {
	if len(outcomes) == 0 {
		return h.apply(ctx, setOf(purposeAnswer, owner), nil)
	}
	if err := h.provideNamespace(ctx, AnswerNamespace); err != nil {
		return err
	}
	name := AnswerName(outcomes[0].request.Spec)
	if err := h.apply(ctx, setOf(purposeAnswer, owner), h.answer(name, outcomes)); err != nil {
		// The name is what keeps the credential from the token's other holders.
		return errors.New("writing the answer: " + strings.ReplaceAll(err.Error(), name, "c-*"))
	}
	return nil
}

// isOpen reports whether a request wants an answer. It deletes one that has lapsed, comes from a backup, or whose Cluster is no longer its own.
func (h *handler) isOpen(request *fleet.ClusterRegistration) (bool, error) {
	if request.DeletionTimestamp != nil || request.Status.Granted && status.Find(request.Status.Conditions, fleet.ConditionReady) == nil {
		// Fleet granted it, and it owns the account that its agent still uses.
		return false, nil
	}
	if uid, answered := request.Annotations[fleet.AnnotationAnswered]; answered && uid != string(request.UID) {
		// It would pass for a new one, and make a twin of a Cluster that is yet to be restored, or take its name.
		return false, ignoreStale(h.requests.Delete(request.Namespace, request.Name, exactly(request)))
	}
	lapsed := time.Since(request.CreationTimestamp.Time) >= answerLasts
	if name := request.Status.ClusterName; name != "" {
		isOwn := func(c *fleet.Cluster) bool {
			return c != nil && c.DeletionTimestamp == nil && claimOf(c) == Digest(request.Spec)
		}
		c := h.Clusters.Cached(request.Namespace, name)
		if !isOwn(c) {
			// The cache may trail the claim.
			var err error
			if c, err = h.Clusters.Get(request.Namespace, name, metav1.GetOptions{}); err != nil && !apierrors.IsNotFound(err) {
				return false, err
			}
		}
		if isOwn(c) && collected(c) {
			return false, h.report(outcome{request: request, cluster: c})
		}
		if c != nil && claimOf(c) == "" && c.Status.Agent.Registration == Digest(request.Spec) {
			// The Cluster is about to get its claim back.
			return false, nil
		}
		lapsed = lapsed || !isOwn(c)
	}
	if lapsed {
		return false, ignoreStale(h.requests.Delete(request.Namespace, request.Name, exactly(request)))
	}
	return true, nil
}

func (h *handler) decide(ctx context.Context, request *fleet.ClusterRegistration) outcome {
	if _, answered := request.Annotations[fleet.AnnotationAnswered]; !answered {
		next := request.DeepCopy()
		metav1.SetMetaDataAnnotation(&next.ObjectMeta, fleet.AnnotationAnswered, string(request.UID))
		marked, err := h.requests.Update(next)
		if err != nil {
			return outcome{request: request, err: err}
		}
		request = marked
	}
	o := outcome{request: request}
	if o.cluster, o.err = h.claim(ctx, request); o.err == nil {
		o.bearer, o.err = h.credentialOf(ctx, o.cluster)
	}
	return o
}

// answer returns the credential, or else the refusal, and the right to read that one object.
func (h *handler) answer(name string, outcomes []outcome) []applyset.Member {
	meta := metav1.ObjectMeta{Namespace: AnswerNamespace, Name: name}
	granted := slices.DeleteFunc(slices.Clone(outcomes), func(o outcome) bool { return o.bearer == "" })
	if len(granted) > 0 {
		c := granted[0].cluster
		return append(grant(meta.Namespace, name, h.readers(granted), rule([]string{"get"}, "", "secrets", name)), applyset.Member{Object: &corev1.Secret{
			ObjectMeta: meta,
			Type:       fleet.SecretTypeAgentCredential,
			Data: map[string][]byte{
				KeyToken:               []byte(granted[0].bearer),
				KeyDeploymentNamespace: []byte(naming.ClusterNamespace(c.Namespace, c.Name)),
				KeyClusterNamespace:    []byte(c.Namespace),
				KeyClusterName:         []byte(c.Name),
				KeySystemNamespace:     []byte(h.SystemNamespace),
			},
		}})
	}
	if refused := new(refusal); errors.As(outcomes[len(outcomes)-1].err, &refused) {
		return append(grant(meta.Namespace, name, h.readers(outcomes), rule([]string{"get"}, "", "configmaps", name)),
			applyset.Member{Object: &corev1.ConfigMap{ObjectMeta: meta, Data: map[string]string{KeyRefused: refused.reason}}})
	}
	return nil
}

// readers are the tokens that the requests name. One that names none may have come by any token of its namespace.
func (h *handler) readers(outcomes []outcome) (subjects []rbacv1.Subject) {
	for _, token := range h.tokens.In(outcomes[0].request.Namespace) {
		if isLive(token) && slices.ContainsFunc(outcomes, func(o outcome) bool {
			return cmp.Or(o.request.Labels[fleet.LabelRegistrationToken], token.Name) == token.Name
		}) {
			subjects = append(subjects, tokenAccount(token).subject())
		}
	}
	slices.SortFunc(subjects, func(a, b rbacv1.Subject) int { return strings.Compare(a.Name, b.Name) })
	return subjects
}

// report writes a request's status, and returns the error that is worth another try.
func (h *handler) report(o outcome) error {
	if apierrors.IsConflict(o.err) || apierrors.IsAlreadyExists(o.err) {
		return o.err
	}
	next, retry := o.request.DeepCopy(), o.err
	if o.cluster != nil {
		next.Status.ClusterName = o.cluster.Name
	}
	ready := fleet.Condition{Type: fleet.ConditionReady, Status: corev1.ConditionFalse, Reason: fleet.ReasonError, ObservedGeneration: next.Generation}
	refused := new(refusal)
	switch {
	case errors.As(o.err, &refused):
		ready.Message, retry = "Refused: "+refused.reason, nil
		if refused.about != nil {
			ready.Message += fmt.Sprintf(" (Cluster %s)", refused.about.Name)
		}
	case o.err != nil:
		ready.Message = o.err.Error()
	case o.bearer == "" && !collected(o.cluster):
		ready.Reason, ready.Message = "Waiting", fmt.Sprintf("waiting for the agent's account: if this lasts, see the conditions and Events of Cluster %s", o.cluster.Name)
	default:
		ready.Status, ready.Reason, next.Status.Granted = corev1.ConditionTrue, "", true
	}
	status.SetCondition(&next.Status.Conditions, ready)
	if equality.Semantic.DeepEqual(next.Status, o.request.Status) {
		return retry
	}
	if _, err := h.requests.UpdateStatus(next); err != nil {
		return cmp.Or(ignoreStale(err), retry)
	}
	h.Warn(o.request, o.request.Status.Conditions, next.Status.Conditions)
	if refused.about != nil {
		h.Recorder.Eventf(refused.about, corev1.EventTypeWarning, "RegistrationRefused", "ClusterRegistration %s is refused: %s", next.Name, refused.reason)
	}
	return retry
}
