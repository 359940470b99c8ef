package action

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/util/retry"

	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

const (
	runTimeout      = 30 * time.Second
	maxEventMessage = 1000
)

// ErrChanged says that nothing was written, since the object is no longer the one that the plan was made for.
var ErrChanged = errors.New("it has changed meanwhile, so nothing was written; look at it and try again")

// Run writes the change and records an Event. The change stands if the Event fails, which is then a warning.
func (a *Action) Run(ctx context.Context, client *live.Client) (warnings []string, err error) {
	if !a.Changes() {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, runTimeout)
	defer cancel()
	if err := a.write(ctx, client); apierrors.IsForbidden(err) && a.Object.Kind == "HelmChart" {
		return nil, fmt.Errorf("%w; drover-edit lacks that right, since whoever may patch a HelmChart "+
			"can install anything on the management cluster: ask an administrator to run: %s", err, a.Command)
	} else if apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("%w; the ClusterRole drover-edit, bound in the namespace, has the rights to %s", err, a.Verb)
	} else if err != nil {
		return nil, fmt.Errorf("cannot %s %s: %w", a.Verb, a.Object, err)
	}
	if err := a.recordEvent(ctx, client); err != nil {
		return []string{"no Event was recorded: " + err.Error()}, nil
	}
	return nil, nil
}

// write patches the version that it has checked. It tries again after a conflict, since the server's status writes
// cause those too, and most often during a rollout.
func (a *Action) write(ctx context.Context, client *live.Client) error {
	writer, err := metadata.NewForConfig(client.Config)
	if err != nil {
		return err
	}
	kind := live.KindOf(a.planned)
	objects := writer.Resource(kind.GroupVersion().WithResource(kind.Resource)).Namespace(a.Object.Namespace)
	return retry.RetryOnConflict(wait.Backoff{Steps: 20, Duration: 20 * time.Millisecond, Jitter: 2}, func() error {
		now, err := objects.Get(ctx, a.Object.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if !a.stillApplies(now) {
			return ErrChanged
		}
		patch, err := a.change.mergePatch(now.ResourceVersion)
		if err != nil {
			return err
		}
		options := metav1.PatchOptions{FieldManager: "drover-" + a.Verb}
		_, err = objects.Patch(ctx, a.Object.Name, types.MergePatchType, patch, options)
		return err
	})
}

func (a *Action) stillApplies(now metav1.Object) bool {
	for key, value := range a.change.annotations {
		if found := now.GetAnnotations()[key]; found != a.planned.GetAnnotations()[key] && found != value {
			return false
		}
	}
	return now.GetUID() == a.planned.GetUID() &&
		(a.change.anyGeneration || now.GetGeneration() == a.planned.GetGeneration())
}

func (c change) mergePatch(resourceVersion string) ([]byte, error) {
	type spec struct {
		Paused *bool `json:"paused"`
	}
	var patch struct {
		Metadata struct {
			ResourceVersion string             `json:"resourceVersion"`
			Annotations     map[string]*string `json:"annotations,omitempty"`
		} `json:"metadata"`
		Spec *spec `json:"spec,omitempty"`
	}
	patch.Metadata.ResourceVersion, patch.Metadata.Annotations = resourceVersion, map[string]*string{}
	for key, value := range c.annotations {
		if patch.Metadata.Annotations[key] = &value; value == "" {
			patch.Metadata.Annotations[key] = nil
		}
	}
	switch {
	case c.paused == nil:
	case *c.paused:
		patch.Spec = &spec{Paused: c.paused}
	default:
		// A null removes the field, which leaves the spec as it was before the pause.
		patch.Spec = &spec{}
	}
	return json.Marshal(patch)
}

func (a *Action) recordEvent(ctx context.Context, client *live.Client) error {
	clientset, err := kubernetes.NewForConfig(client.Config)
	if err != nil {
		return err
	}
	message := status.Clip(a.Result, maxEventMessage)
	// API servers before 1.28 do not tell users who they are.
	self, err := clientset.AuthenticationV1().SelfSubjectReviews().
		Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err == nil {
		message += " (by " + self.Status.UserInfo.Username + ")"
	}
	now := metav1.Now()
	_, err = clientset.CoreV1().Events(a.Object.Namespace).Create(ctx, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{GenerateName: a.Verb + "-"},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: live.KindOf(a.planned).GroupVersion().String(), Kind: a.Object.Kind,
			Namespace: a.Object.Namespace, Name: a.Object.Name, UID: a.planned.GetUID(),
		},
		Type: corev1.EventTypeNormal, Reason: a.reason, Message: message,
		Source: corev1.EventSource{Component: "drover-" + a.Verb}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}, metav1.CreateOptions{})
	return err
}
