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
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/controller"
	"github.com/drover-io/drover/pkg/internal/kube/work"
)

// requestLifetime is how long a request stands unless its agent checks in.
// An agent that still waits then makes it again.
const requestLifetime = 40 * time.Minute

// An outcome is what becomes of a request for now.
type outcome struct {
	request *fleet.ClusterRegistration
	cluster *fleet.Cluster
	// bearer is the credential to hand out, and is empty until it works.
	bearer string
	err    error
}

// answerReconciler answers ClusterRegistrations. Its keys are answers and not
// objects, since several requests may share one, so it runs on a plain queue.
type answerReconciler struct {
	management
	queue *work.Queue[cache.ObjectName]
}

func newAnswerQueue(ctx context.Context, m management) *work.Queue[cache.ObjectName] {
	r := &answerReconciler{management: m}
	r.queue = work.New(ctx, m.QueueOptions(purposeAnswer, workers), r.reconcile)
	return r.queue
}

// reconcile decides on the requests that share an answer, which is nearly always one, and applies that answer.
func (r *answerReconciler) reconcile(ctx context.Context, name cache.ObjectName) error {
	requests := r.requests.Indexed(indexByAnswer, name.String())
	slices.SortFunc(requests, func(a, b *fleet.ClusterRegistration) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), strings.Compare(a.Name, b.Name))
	})
	var outcomes []outcome
	var errs []error
	for _, request := range requests {
		open, err := r.isOpen(request)
		if errs = append(errs, err); open {
			r.queue.AddAfter(name, time.Until(request.CreationTimestamp.Add(requestLifetime)))
			outcomes = append(outcomes, r.decide(ctx, request))
		}
	}

	err := r.publish(ctx, name, outcomes)
	for _, o := range outcomes {
		o.err = cmp.Or(o.err, err)
		errs = append(errs, r.writeStatus(o))
	}
	return errors.Join(append(errs, err)...)
}

func (r *answerReconciler) publish(ctx context.Context, owner cache.ObjectName, outcomes []outcome) error {
	if len(outcomes) == 0 {
		return r.apply(ctx, setOf(purposeAnswer, owner), nil)
	}
	if err := r.ProvideNamespace(ctx, AnswerNamespace); err != nil {
		return err
	}
	name := AnswerName(outcomes[0].request.Spec)
	members := answerFor(name, outcomes, r.tokens.In(outcomes[0].request.Namespace), r.SystemNamespace)
	if err := r.apply(ctx, setOf(purposeAnswer, owner), members); err != nil {
		// The name is what keeps the credential from the token's other holders.
		return errors.New("writing the answer: " + strings.ReplaceAll(err.Error(), name, "c-*"))
	}
	return nil
}

// isOpen reports whether a request wants an answer.
// It deletes one that has expired, comes from a backup, or whose Cluster is no longer its own.
func (r *answerReconciler) isOpen(request *fleet.ClusterRegistration) (bool, error) {
	// A request that Fleet granted owns the account that its agent still uses.
	grantedByFleet := request.Status.Granted && status.Find(request.Status.Conditions, fleet.ConditionReady) == nil
	if request.DeletionTimestamp != nil || grantedByFleet {
		return false, nil
	}
	if uid, answered := request.Annotations[fleet.AnnotationAnswered]; answered && uid != string(request.UID) {
		// It would be taken for a new one, and make a duplicate of a Cluster that is yet to be restored, or take its name.
		return false, controller.IgnoreStale(r.requests.Delete(request.Namespace, request.Name, applyset.IfUnchanged(request)))
	}
	expired := time.Since(request.CreationTimestamp.Time) >= requestLifetime
	if name := request.Status.ClusterName; name != "" {
		isOwn := func(c *fleet.Cluster) bool {
			return c != nil && c.DeletionTimestamp == nil && claimOf(c) == Digest(request.Spec)
		}
		c := r.Clusters.Cached(request.Namespace, name)
		if !isOwn(c) {
			// The cache may trail the claim.
			var err error
			if c, err = r.Clusters.Get(request.Namespace, name, metav1.GetOptions{}); err != nil && !apierrors.IsNotFound(err) {
				return false, err
			}
		}
		if isOwn(c) && collected(c) {
			return false, r.writeStatus(outcome{request: request, cluster: c})
		}
		if c != nil && claimOf(c) == "" && c.Status.Agent.Registration == Digest(request.Spec) {
			// The Cluster is about to get its claim back.
			return false, nil
		}
		expired = expired || !isOwn(c)
	}
	if expired {
		return false, controller.IgnoreStale(r.requests.Delete(request.Namespace, request.Name, applyset.IfUnchanged(request)))
	}
	return true, nil
}

func (r *answerReconciler) decide(ctx context.Context, request *fleet.ClusterRegistration) outcome {
	if _, answered := request.Annotations[fleet.AnnotationAnswered]; !answered {
		next := request.DeepCopy()
		metav1.SetMetaDataAnnotation(&next.ObjectMeta, fleet.AnnotationAnswered, string(request.UID))
		marked, err := r.requests.Update(next)
		if err != nil {
			return outcome{request: request, err: err}
		}
		request = marked
	}
	o := outcome{request: request}
	if o.cluster, o.err = r.claim(ctx, request); o.err == nil {
		o.bearer, o.err = r.credentialOf(ctx, o.cluster)
	}
	return o
}

// answerFor builds the credential, or else the refusal, and the right to read that one object.
func answerFor(
	name string, outcomes []outcome, tokens []*fleet.ClusterRegistrationToken, systemNamespace string,
) []applyset.Member {
	meta := metav1.ObjectMeta{Namespace: AnswerNamespace, Name: name}
	granted := slices.DeleteFunc(slices.Clone(outcomes), func(o outcome) bool { return o.bearer == "" })
	if len(granted) > 0 {
		c := granted[0].cluster
		right := grant(meta.Namespace, name, readers(granted, tokens), rule([]string{"get"}, "", "secrets", name))
		return append(right, applyset.Member{Object: &corev1.Secret{
			ObjectMeta: meta,
			Type:       fleet.SecretTypeAgentCredential,
			Data: map[string][]byte{
				KeyToken:               []byte(granted[0].bearer),
				KeyDeploymentNamespace: []byte(naming.ClusterNamespace(c.Namespace, c.Name)),
				KeyClusterNamespace:    []byte(c.Namespace),
				KeyClusterName:         []byte(c.Name),
				KeySystemNamespace:     []byte(systemNamespace),
			},
		}})
	}
	if refused, isRefused := errors.AsType[*refusal](outcomes[len(outcomes)-1].err); isRefused {
		right := grant(meta.Namespace, name, readers(outcomes, tokens), rule([]string{"get"}, "", "configmaps", name))
		configMap := &corev1.ConfigMap{ObjectMeta: meta, Data: map[string]string{KeyRefused: refused.reason}}
		return append(right, applyset.Member{Object: configMap})
	}
	return nil
}

// readers are the tokens that the requests name. One that names none may have come by any token of its namespace.
func readers(outcomes []outcome, tokens []*fleet.ClusterRegistrationToken) (subjects []rbacv1.Subject) {
	for _, token := range tokens {
		if isLive(token) && slices.ContainsFunc(outcomes, func(o outcome) bool {
			return cmp.Or(o.request.Labels[fleet.LabelRegistrationToken], token.Name) == token.Name
		}) {
			subjects = append(subjects, tokenAccount(token).subject())
		}
	}
	slices.SortFunc(subjects, func(a, b rbacv1.Subject) int { return strings.Compare(a.Name, b.Name) })
	return subjects
}

// writeStatus writes a request's status, and returns the error that is worth another try.
func (r *answerReconciler) writeStatus(o outcome) error {
	if apierrors.IsConflict(o.err) || apierrors.IsAlreadyExists(o.err) {
		return o.err
	}
	retry := o.err
	refused, isRefused := errors.AsType[*refusal](o.err)
	if isRefused {
		retry = nil
	}
	next := withStatus(o, refused)
	if equality.Semantic.DeepEqual(next.Status, o.request.Status) {
		return retry
	}
	if _, err := r.requests.UpdateStatus(next); err != nil {
		return cmp.Or(controller.IgnoreStale(err), retry)
	}
	controller.RecordWarnings(r.Recorder, o.request, o.request.Status.Conditions, next.Status.Conditions)
	if isRefused && refused.about != nil {
		r.Recorder.Eventf(refused.about, corev1.EventTypeWarning, "RegistrationRefused",
			"ClusterRegistration %s is refused: %s", next.Name, refused.reason)
	}
	return retry
}

// withStatus returns a copy of the request with the status that its outcome calls for. refused may be nil.
func withStatus(o outcome, refused *refusal) *fleet.ClusterRegistration {
	next := o.request.DeepCopy()
	if o.cluster != nil {
		next.Status.ClusterName = o.cluster.Name
	}
	ready := fleet.Condition{
		Type: fleet.ConditionReady, Status: corev1.ConditionFalse, Reason: fleet.ReasonError, ObservedGeneration: next.Generation,
	}
	switch {
	case refused != nil:
		ready.Message = "Refused: " + refused.reason
		if refused.about != nil {
			ready.Message += fmt.Sprintf(" (Cluster %s)", refused.about.Name)
		}
	case o.err != nil:
		ready.Message = o.err.Error()
	case o.bearer == "" && !collected(o.cluster):
		ready.Reason = "Waiting"
		ready.Message = "waiting for the agent's account: " +
			"if this lasts, see the conditions and Events of Cluster " + o.cluster.Name
	default:
		ready.Status, ready.Reason, next.Status.Granted = corev1.ConditionTrue, "", true
	}
	status.SetCondition(&next.Status.Conditions, ready)
	return next
}
