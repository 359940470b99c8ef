package framework

import (
	"fmt"
	"slices"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-io/drover/e2e/sandbox"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// A barrier is a few releases outside every test's workspace, whose upgrades show that the server has got this far.
type barrier struct {
	mu    sync.Mutex
	repo  *sandbox.Repository
	round int
}

// Barrier sends an edit of its own through the controller of each kind that the workspace has, and a
// rotation through the copies, and waits for them to arrive. By then those controllers have had the
// events of what the test did before. It writes nothing in the workspace, and proves nothing about
// timers, such as back-off.
func (w *Workspace) Barrier() {
	w.T.Helper()
	at := &Workspace{Server: w.Server, Client: Client{T: w.T, API: w.API, NS: "barrier", vars: map[string]string{"NS": "barrier"}}}
	servesFleet := !slices.Contains(w.Server.Args, "--controllers=helmchart")
	helmCharts := !servesFleet || !slices.Contains(w.Server.Args, "--controllers=fleet") && w.has("HelmChart")
	at.Eventually(w.Server.barrier.advance(at, servesFleet, helmCharts)...)
	if servesFleet && !slices.Contains(w.Server.Args, "--skip-gitrepos") && w.has("GitRepo") {
		gitBarrier(at)
	}
}

func (w *Workspace) has(kind string) bool {
	var objects []metav1.PartialObjectMetadata
	NoError(w.T, w.API.List(w.T.Context(), kind, w.NS, "", &objects))
	return len(objects) > 0
}

// advance starts the next round, and returns the checks that it has arrived.
func (b *barrier) advance(at *Workspace, helmOp, helmChart bool) (arrived []Check) {
	at.T.Helper()
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.repo == nil {
		var err error
		b.repo, err = sandbox.NewRepository(sandbox.Access{}, sandbox.App("app", "1.0.0"))
		NoError(at.T, err)
		at.Namespace(at.NS)
		if helmOp {
			at.Secret("kubeconfig", "value", string(at.API.Kubeconfig()))
			at.Apply("{apiVersion: fleet.cattle.io/v1alpha1, kind: Cluster, metadata: {name: barrier}, spec: {kubeConfigSecret: kubeconfig}}")
		}
	}
	at.Set("REPO", b.repo.URL)
	b.round++
	values := fmt.Sprintf(`{"round":%d}`, b.round)
	if helmOp {
		to := at.In("barrier-helmop")
		at.Secret("copied", "values", values)
		at.HelmOp("barrier", fmt.Sprintf("{defaultNamespace: %s, helm: {values: %s}, downstreamResources: [{kind: Secret, name: copied}]}", to.NS, values))
		arrived = append(arrived, reachedRound(to, "ConfigMap", "barrier", b.round), reachedRound(to, "Secret", "copied", b.round))
	}
	if helmChart {
		at.HelmChart("barrier", "valuesContent: "+strconv.Quote(values))
		arrived = append(arrived, reachedRound(at.Client, "ConfigMap", "barrier", b.round))
	}
	return arrived
}

// reachedRound takes a later round as well, so that tests which wait at the same time share one upgrade.
func reachedRound(at Client, kind, name string, round int) Check {
	return func() error {
		data, err := at.ReadData(kind, name)
		if err != nil {
			return fmt.Errorf("the barrier: %w", err)
		}
		var reached int
		if _, err := fmt.Sscanf(data["values"], `{"round":%d}`, &reached); err != nil {
			return fmt.Errorf("the barrier: %w", err)
		}
		return Expect(reached >= round, "the barrier's %s is at round %d of %d", at.Title(kind, name), reached, round)
	}
}

// gitBarrier has a commit fetched and built into a Bundle. A Git server ends with its test, so each call has its own GitRepo.
func gitBarrier(at *Workspace) {
	at.T.Helper()
	name := fmt.Sprintf("git-%d", NextNumber())
	commit := at.Git().Push(GitFiles{"barrier.yaml": GitConfigMap(name, "")})
	at.GitRepo(name, "targets: [{clusterName: none}]")
	at.Eventually(at.Field("Bundle", name, `.metadata.labels.fleet\.cattle\.io/commit`, commit))
	at.Delete("GitRepo", name)
}

func (b *barrier) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.repo != nil {
		b.repo.Close()
	}
}

// reconcileDeployments has the deployer of each of the workspace's clusters, in the server or in an
// agent, go over each of its deployments once more. It blanks a line of the status that only tables
// show, which the deployer writes again at the end of that work. A deployer that cannot work is left out.
func (w *Workspace) reconcileDeployments() {
	w.T.Helper()
	var rewritten []Check
	for _, s := range w.Clusters {
		if s.ClusterNS == "" || !w.deployerWorks(s) {
			continue
		}
		clusterNamespace := w.In(s.ClusterNS)
		for _, bd := range List[fleet.BundleDeployment](clusterNamespace) {
			if !awaitsNothing(&bd) {
				continue
			}
			if err := w.API.Patch(w.T.Context(), "BundleDeployment", bd.Namespace, bd.Name, "status: {display: {state: null}}", "status"); !apierrors.IsNotFound(err) {
				NoError(w.T, err)
			}
			rewritten = append(rewritten, func() error {
				now, err := TryGet[fleet.BundleDeployment](clusterNamespace, bd.Name)
				if apierrors.IsNotFound(err) {
					return nil
				} else if err != nil {
					return err
				}
				return Expect(now.Status.Display.State != "" || !awaitsNothing(now) || !w.deployerWorks(s),
					"the deployer of %s has not gone over %s again", s.Name, bd.Name)
			})
		}
	}
	w.Eventually(rewritten...)
}

// awaitsNothing reports whether a deployer has dealt with the deployment's present spec.
func awaitsNothing(bd *fleet.BundleDeployment) bool {
	return bd.DeletionTimestamp == nil && bd.Status.ObservedGeneration == bd.Generation
}

func (w *Workspace) deployerWorks(s *Cluster) bool {
	if s.Agent != nil && s.Agent.Serving() != nil || s.Link.Faulty() || s.Proxy.Faulty() {
		return false
	}
	cluster, err := TryGet[fleet.Cluster](w, s.Name)
	return err == nil && cluster.Identity() != "" &&
		w.Condition(FleetCluster, s.Name, fleet.ConditionReachable, corev1.ConditionTrue)() == nil &&
		w.Condition(FleetCluster, s.Name, fleet.ConditionHeld, corev1.ConditionTrue)() != nil
}
