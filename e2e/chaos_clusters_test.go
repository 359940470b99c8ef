package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// rebuildCluster puts an empty cluster behind the pushed Cluster's address. The connections to the old one stay open.
func (c *chaos) rebuildCluster() func() {
	c.healAll()
	s, empty := c.pushed, framework.NewCluster(c.w.T)
	c.w.Now(c.foreign[s.API]...)
	delete(c.foreign, s.API)
	maps.DeleteFunc(c.survivors, func(title string, _ framework.Check) bool { return strings.Contains(title, c.w.NS+"-"+s.Name+"-") })
	c.abandoned = append(c.abandoned, s.API)
	c.clusters[slices.Index(c.clusters, s.API)], s.API = empty, empty
	c.plantForeign(empty)
	s.Proxy.PointAt(empty)
	return nil
}

// swapKubeconfig gives the pushed Cluster the kubeconfig of a cluster that runs others' releases.
func (c *chaos) swapKubeconfig() func() {
	c.healAll()
	secret := c.pushed.Name + "-kubeconfig"
	c.w.Secret(secret, "value", string(c.pulled.API.Kubeconfig()))
	c.edit()
	c.w.Within(chaosPatience, c.w.Condition(framework.FleetCluster, c.pushed.Name, fleet.ConditionHeld, corev1.ConditionTrue))
	return func() { c.w.Secret(secret, "value", string(c.pushed.Proxy.Kubeconfig())) }
}

// addBystander has another workspace run a release on the agent's cluster. Nothing of the pushed Cluster's may ever arrive there.
func (c *chaos) addBystander() {
	other := c.w.Another()
	other.Placement = framework.Pushed
	at := other.ClusterOn(c.pulled.API, "bystander")
	other.HelmOp("bystander", "")
	other.Eventually(other.Ready("HelmOp", "bystander"))
	c.always = append(c.always, at.Deployed("bystander", 1), at.Untouched("ConfigMap", "bystander"),
		at.Absent("Namespace", c.w.NS+"-pushed-a"), at.Absent("Namespace", c.w.NS+"-pushed-b"))
}

// restoreSnapshot takes the management cluster back in time, with the server and the agent running. The
// edit that this loses is made again, as a user would. A release that is not declared again has to stay.
func (c *chaos) restoreSnapshot() func() {
	c.healAll()
	// What was half-way through its removal would be left running too, which no model can predict.
	c.converge()
	snapshot, err := c.w.API.Snapshot(c.w.T.Context())
	framework.NoError(c.w.T, err)
	before := slices.Clone(c.releases)

	c.created++
	later := fmt.Sprintf("later%d", c.created)
	c.w.HelmOp(later, "defaultNamespace: $NS-later")
	c.w.Within(chaosPatience, c.w.Ready("HelmOp", later))
	var listed []framework.Check
	for _, s := range c.targets {
		at := s.In("$NS-later")
		c.foreign[s.API] = append(c.foreign[s.API], at.Deployed(later, 1), at.Untouched("ConfigMap", later))
		listed = append(listed, c.w.Condition(framework.FleetCluster, s.Name, fleet.ConditionLeftovers, corev1.ConditionTrue, "$NS-later/"))
	}
	c.edit()

	c.w.Now(c.foreign[c.w.API]...)
	framework.NoError(c.w.T, c.w.API.RestoreSnapshot(c.w.T.Context(), snapshot))
	// The restore gives every object a new resource version.
	c.plantForeign(c.w.API)
	c.w.Secret("login", "password", c.password())
	for slot, r := range c.releases {
		if before[slot] != r {
			c.w.Delete(before[slot].kind, before[slot].name)
		}
		c.declare(r)
	}
	c.w.Within(chaosPatience, listed...)
	c.converge()
	return nil
}

// closeAbandoned ends the clusters that rebuilt ones have replaced.
func (c *chaos) closeAbandoned() {
	for _, cluster := range c.abandoned {
		cluster.Close()
	}
	c.abandoned = nil
}

func (c *chaos) anyCluster() *sandbox.Cluster { return c.clusters[c.random.Intn(len(c.clusters))] }
