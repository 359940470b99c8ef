package agent

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/version"
	"github.com/drover-io/drover/pkg/internal/deployer"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/downstream"
)

const (
	beatAgain  = 2 * time.Second
	maxMessage = 2048
)

// heartbeat is a merge patch of fleet.AgentStatus: an empty text clears a field, and a missing one leaves it.
type heartbeat struct {
	LastSeen     metav1.Time `json:"lastSeen"`
	Namespace    string      `json:"namespace"`
	Version      string      `json:"version"`
	Format       int         `json:"format"`
	Registration string      `json:"registration"`
	ClusterUID   string      `json:"clusterUID,omitempty"`
	Unreachable  string      `json:"unreachable"`
	Held         string      `json:"held"`
	Refused      string      `json:"refused"`
	Leftovers    *string     `json:"leftovers,omitempty"`
}

func (t *term) announce() {
	select {
	case t.news <- struct{}{}:
	default:
	}
}

func (t *term) contact() deployer.Contact {
	if d := t.deployer.Load(); d != nil {
		return d.Contact()
	}
	return deployer.Contact{}
}

// beat reports to the management cluster until ctx ends. It ends the term when the agent is shut out.
func (t *term) beat(ctx context.Context, held *credential) {
	timer := time.NewTimer(deployer.HeartbeatEvery)
	defer timer.Stop()
	for cutOff, stored, heard := false, false, time.Now(); ; {
		select {
		case <-ctx.Done():
			return
		case <-t.news:
			if contact := t.contact(); !contact.Probed && !contact.Replaced {
				continue
			}
		case <-timer.C:
		}
		contact := t.contact()
		if contact.Replaced {
			t.end(errReplaced)
			return
		}
		if contact.ClusterUID != "" && !stored {
			err := t.store.restoreCredential(ctx, held)
			t.complain("credential", err)
			stored = err == nil
		}
		err := t.report(ctx, contact)
		switch {
		case ctx.Err() != nil:
			return
		case isShutOut(err):
			t.end(t.up.explain(err))
			return
		case err != nil:
			if errors.Is(err, context.DeadlineExceeded) {
				// The watches went the same way, and would wait on their dead connections for minutes.
				t.up.hangUp()
			}
			t.complain("outage", t.up.unreachable(err))
			timer.Reset(wait.Jitter(beatAgain, 0.5))
		default:
			if cutOff {
				t.complain("outage", nil)
				t.Log.Info("The management cluster answers again")
				t.catchUp()
			}
			timer.Reset(deployer.HeartbeatEvery)
		}
		if cutOff = err != nil; !cutOff {
			heard = time.Now()
		}
		t.cutOff.Store(time.Since(heard) > deployer.SilentAfter)
	}
}

// catchUp has every deployment looked at now, since a status that could not be written waits out a back-off.
func (t *term) catchUp() {
	if d := t.deployer.Load(); d != nil {
		for _, bd := range d.Inbox.Deployments() {
			d.DeploymentChanged(nil, bd)
		}
	}
}

func (t *term) report(ctx context.Context, contact deployer.Contact) error {
	if !contact.Probed {
		contact.Unreachable = "its agent is still starting: see the agent's log"
	}
	var patch struct {
		Status struct {
			Agent heartbeat `json:"agent"`
		} `json:"status"`
	}
	patch.Status.Agent = heartbeat{
		LastSeen: metav1.Now(), Namespace: t.Namespace, Version: version.String(), Format: fleet.AgentFormat, Registration: t.registration,
		ClusterUID: contact.ClusterUID, Refused: t.refused.first(),
		Unreachable: status.Clip(contact.Unreachable, maxMessage), Held: status.Clip(contact.Held, maxMessage),
	}
	if contact.Swept {
		patch.Status.Agent.Leftovers = new(status.Clip(contact.Leftovers, maxMessage))
	}
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	cluster, err := t.up.patchStatus(ctx, t.name, body)
	if err != nil {
		t.refused.Report("update the status of", "Cluster", cache.ObjectName(t.name), err)
		return err
	}
	if downstream.Version(cluster) < t.version {
		// The watches would wait for versions that have yet to come.
		t.end(errors.New("the management cluster has gone back to an etcd snapshot: starting afresh"))
	}
	t.version = downstream.Version(cluster)
	return nil
}
