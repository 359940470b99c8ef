package main

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	applycoordinationv1 "k8s.io/client-go/applyconfigurations/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// joinValues are those of a ClusterRegistrationToken.
type joinValues struct {
	URL             string `json:"apiServerURL"`
	CA              string `json:"apiServerCA"`
	Token           string `json:"token"`
	TokenName       string `json:"tokenName"`
	Workspace       string `json:"clusterNamespace"`
	AnswerNamespace string `json:"systemRegistrationNamespace"`
}

// recording is what a real agent has reported, for the simulated ones to repeat.
type recording struct {
	agent fleet.AgentStatus
	// statuses is keyed by the deployment's name.
	statuses map[string]fleet.BundleDeploymentStatus
}

// A simAgent makes the requests that "drover agent" makes of the management cluster, and deploys nothing.
type simAgent struct {
	*recording
	link            *link
	name, namespace string
	deployments     cache.Store
	cluster         atomic.Pointer[fleet.Cluster]
	// lastBeat is when a heartbeat last succeeded.
	lastBeat atomic.Pointer[time.Time]
	// calledSilent and redeployed count what an outage must not cause.
	calledSilent, redeployed atomic.Int64
}

// poll repeats try at the pace of a real agent that waits for the server.
func poll(ctx context.Context, try func() error) error {
	var last error
	pace := wait.Backoff{Duration: 200 * time.Millisecond, Factor: 1.125, Steps: 100, Cap: 4 * time.Second}
	err := pace.DelayFunc().Until(ctx, true, true, func(context.Context) (bool, error) {
		last = try()
		return last == nil, nil
	})
	if err != nil {
		return errors.Join(err, last)
	}
	return nil
}

// join registers a cluster with a token, and leaves its agent running until life ends.
func join(
	life context.Context, values joinValues, recorded *recording, id string, labels map[string]string,
) (*simAgent, error) {
	ctx, cancel := context.WithTimeout(life, patience)
	defer cancel()
	token, err := newLink(values, values.Token)
	if err != nil {
		return nil, err
	}
	defer token.dialer.CloseAll()
	request := &fleet.ClusterRegistration{
		ObjectMeta: metav1.ObjectMeta{Name: id,
			Labels: map[string]string{fleet.LabelRegistrationToken: values.TokenName}},
		Spec: fleet.ClusterRegistrationSpec{ClientID: id, ClientRandom: rand.Text(), ClusterLabels: labels},
	}
	if err := token.fleet.Post().Namespace(workspace).Resource("clusterregistrations").Body(request).Do(ctx).Error(); err != nil {
		return nil, fmt.Errorf("registering %s: %w", id, err)
	}
	name := fmt.Sprintf("c-%x", sha256.Sum256([]byte(id+request.Spec.ClientRandom)))[:63]
	var answer *corev1.Secret
	if err := poll(ctx, func() (err error) {
		answer, err = token.k8s.CoreV1().Secrets(values.AnswerNamespace).Get(ctx, name, metav1.GetOptions{})
		return err
	}); err != nil {
		return nil, fmt.Errorf("waiting for the answer to %s: %w", id, err)
	}

	a := &simAgent{
		recording: recorded, name: string(answer.Data["clusterName"]), namespace: string(answer.Data["deploymentNamespace"]),
	}
	if a.link, err = newLink(values, string(answer.Data["token"])); err != nil {
		return nil, err
	}
	if err := poll(ctx, func() error {
		cluster := &fleet.Cluster{}
		a.cluster.Store(cluster)
		return a.link.fleet.Get().Namespace(workspace).Resource("clusters").Name(a.name).Do(ctx).Into(cluster)
	}); err != nil {
		return nil, fmt.Errorf("waiting for the rights of %s: %w", id, err)
	}
	a.watch(life)
	go a.sendHeartbeats(life)
	return a, nil
}

// watch starts the agent's four watches.
func (a *simAgent) watch(ctx context.Context) {
	follow := func(client rest.Interface, resource, namespace string, selector fields.Selector,
		example runtime.Object, changed func(old, now any),
	) cache.Store {
		store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
			ListerWatcher: cache.NewListWatchFromClient(client, resource, namespace, selector), ObjectType: example,
			Handler: cache.ResourceEventHandlerFuncs{AddFunc: func(now any) { changed(nil, now) }, UpdateFunc: changed},
			Transform: func(obj any) (any, error) {
				obj.(metav1.Object).SetManagedFields(nil)
				return obj, nil
			},
		})
		go informer.RunWithContext(ctx)
		return store
	}
	core, all, ignore := a.link.k8s.CoreV1().RESTClient(), fields.Everything(), func(_, _ any) {}
	follow(core, "secrets", a.namespace, all, &corev1.Secret{}, ignore)
	follow(core, "configmaps", a.namespace, all, &corev1.ConfigMap{}, ignore)
	own := fields.OneTermEqualSelector("metadata.name", a.name)
	follow(a.link.fleet, "clusters", workspace, own, &fleet.Cluster{}, func(_, now any) {
		cluster := now.(*fleet.Cluster)
		if before := a.cluster.Swap(cluster); before.Unreachable() == "" && cluster.Unreachable() != "" {
			a.calledSilent.Add(1)
		}
	})
	a.deployments = follow(a.link.fleet, "bundledeployments", a.namespace, all, &fleet.BundleDeployment{},
		func(_, now any) {
			if bd := now.(*fleet.BundleDeployment); bd.Spec.DeploymentID != "" &&
				bd.Status.ObservedGeneration != bd.Generation {
				// This fails only when the benchmark ends.
				_ = poll(ctx, func() error { return a.deploy(ctx, bd) })
			}
		})
}

// deploy reads a deployment's files, and reports it Ready.
func (a *simAgent) deploy(ctx context.Context, bd *fleet.BundleDeployment) error {
	if name := bd.Labels[fleet.LabelContent]; name != "" && bd.Spec.HelmChartOptions == nil {
		if err := a.link.fleet.Get().Resource("contents").Name(name).Do(ctx).Error(); err != nil {
			return err
		}
	}
	if bd.Status.AppliedDeploymentID != "" {
		a.redeployed.Add(1)
	}
	if err := a.report(ctx, bd, false); !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		return err
	}
	// The watch brings the later version.
	return nil
}

// report writes the recorded status, or the same with one object modified.
func (a *simAgent) report(ctx context.Context, bd *fleet.BundleDeployment, modified bool) error {
	next := bd.DeepCopy()
	next.Status = *new(a.statuses[bd.Name]).DeepCopy()
	s := &next.Status
	s.ObservedGeneration, s.AppliedDeploymentID, s.Notices = bd.Generation, bd.Spec.DeploymentID, nil
	for i := range s.Conditions {
		s.Conditions[i].ObservedGeneration = bd.Generation
	}
	if modified {
		s.NonModified, s.Display.State = false, string(fleet.Modified)
		s.ModifiedStatus = []fleet.ModifiedStatus{{ResourceKey: s.Resources[0].ResourceKey,
			Patch: `{"data":{"message":"first"}}`}}
		s.ResourceCounts.Ready, s.ResourceCounts.Modified = s.ResourceCounts.Ready-1, 1
	}
	return a.link.fleet.Put().Namespace(a.namespace).Resource("bundledeployments").Name(bd.Name).SubResource("status").
		Body(next).Do(ctx).Error()
}

func (a *simAgent) interval() time.Duration {
	return time.Duration(max(15, a.cluster.Load().Status.HeartbeatSeconds)) * time.Second
}

// sendHeartbeats renews the Lease, and with every sixtieth heartbeat the Cluster's lastSeen.
func (a *simAgent) sendHeartbeats(ctx context.Context) {
	for beats := 0; ctx.Err() == nil; {
		every := a.interval()
		lease := applycoordinationv1.Lease(agentLease, a.namespace).WithSpec(applycoordinationv1.LeaseSpec().
			WithRenewTime(metav1.NowMicro()).WithLeaseDurationSeconds(int32(2*every.Seconds() + 20)))
		options := metav1.ApplyOptions{FieldManager: "drover-agent", Force: true}
		_, err := a.link.k8s.CoordinationV1().Leases(a.namespace).Apply(ctx, lease, options)
		if err == nil && beats%60 == 0 {
			err = a.checkIn(ctx)
		}
		pause := wait.Jitter(2*time.Second, 0.5)
		if err == nil {
			a.lastBeat.Store(new(time.Now()))
			beats, pause = beats+1, wait.Jitter(every, 0.1)
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

const agentLease = "drover-agent-heartbeat-v1"

func (a *simAgent) checkIn(ctx context.Context) error {
	agent := a.agent
	agent.LastSeen, agent.ClusterUID = new(metav1.Now()), a.name
	agent.Registration = a.cluster.Load().Annotations[fleet.AnnotationRegistration]
	patch, err := json.Marshal(map[string]map[string]fleet.AgentStatus{"status": {"agent": agent}})
	if err != nil {
		return err
	}
	return a.link.fleet.Patch(types.MergePatchType).Namespace(workspace).Resource("clusters").Name(a.name).
		SubResource("status").Body(patch).Do(ctx).Error()
}

// isReady reports whether the server has summed up the agent's cluster as Ready with so many releases.
func (a *simAgent) isReady(releases int) bool {
	cluster := a.cluster.Load()
	return cluster.Status.Summary.Ready == releases && cluster.Status.Agent.LastSeen != nil &&
		cluster.Unreachable() == ""
}
