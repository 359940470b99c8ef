package e2e

import (
	"math/rand/v2"
	"slices"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/drover-io/drover/e2e/framework"
)

// TestSecondInstallation holds the cases that need another management cluster, so that they share one.
func TestSecondInstallation(t *testing.T) {
	t.Parallel()
	second := framework.NewInstallation(t, framework.NewCluster(t))

	t.Run("shares a downstream cluster", func(t *testing.T) { shareADownstreamCluster(t, second) })

	shuffled := func(seed uint64) func([]unstructured.Unstructured) {
		return func(objects []unstructured.Unstructured) {
			rand.New(rand.NewPCG(seed, 0)).Shuffle(len(objects), func(i, j int) { objects[i], objects[j] = objects[j], objects[i] })
		}
	}
	for name, r := range map[string]restoration{
		"owners first":          {order: func([]unstructured.Unstructured) {}},
		"owners last":           {order: slices.Reverse[[]unstructured.Unstructured]},
		"owners last, statuses": {order: slices.Reverse[[]unstructured.Unstructured], statuses: true},
		"shuffled":              {order: shuffled(1)},
		"owners first, paused":  {order: func([]unstructured.Unstructured) {}, paused: true},
		"owners last, paused":   {order: slices.Reverse[[]unstructured.Unstructured], paused: true},
		"shuffled, statuses":    {order: shuffled(2), statuses: true},
	} {
		t.Run("restores a backup/"+name, func(t *testing.T) { r.run(t, second) })
	}
}

func shareADownstreamCluster(t *testing.T, second *framework.Installation) {
	// Every name that could be mistaken for an identity is the same in both.
	ours := framework.SerialWorkspace(t)
	ours.Parallel = true
	theirs := second.WorkspaceNamed(t, ours.NS)
	one := ours.Cluster("one")
	other := theirs.ClusterOn(one.API, "one")
	deliverLogin(ours, "", one)
	theirs.Secret("their-login", "password", "theirs")
	theirs.HelmOp("their-web", copying("their-login"))
	theirs.Eventually(theirs.Ready("HelmOp", "their-web"), other.Deployed("their-web", 1))
	oursStay := []framework.Check{one.Untouched("Secret", "login"), one.Deployed("web", 1), ours.Ready("HelmOp", "web")}

	// A start sweeps.
	abandon, swept := plantOrphan(theirs, other)
	theirs.WhileDown(abandon)
	theirs.Secret("their-login", "password", "rotated")
	theirs.Eventually(append(swept, other.Data("Secret", "their-login", "password", "rotated"))...)
	theirs.Consistently(oursStay...)

	// A copy of another workspace's source is as foreign as any object.
	stranger := second.Workspace(t)
	stranger.Set("HOME", ours.NS)
	stranger.ClusterOn(one.API, "one")
	stranger.Secret("login", "password", "stranger")
	stranger.HelmOp("stranger", copying("login")+"defaultNamespace: $HOME")
	stranger.Eventually(stranger.NotReady("HelmOp", "stranger", "login", "another Drover installation"))
	stranger.Delete("HelmOp", "stranger")
	stranger.Eventually(stranger.Absent("HelmOp", "stranger"))
	stranger.Consistently(oursStay...)

	// So is a copy of a source with the same name, made for a deployment that this installation does not have.
	theirs.Secret("login", "password", "theirs")
	theirs.HelmOp("rival", copying("login"))
	theirs.Eventually(theirs.NotReady("HelmOp", "rival", "login", "another Drover installation"))
	theirs.Now(oursStay...)

	// It can be taken, and is not fought over then.
	theirs.HelmOp("rival", copying("login")+"helm: {takeOwnership: true}")
	theirs.Eventually(theirs.Ready("HelmOp", "rival"), other.Data("Secret", "login", "password", "theirs"))
	ours.Eventually(ours.NotReady("HelmOp", "web", "login", "another Drover installation"))
	ours.Consistently(one.Untouched("Secret", "login"))
	theirs.Delete("HelmOp", "rival")
	theirs.Eventually(theirs.Absent("HelmOp", "rival"))
	ours.Eventually(one.Data("Secret", "login", "password", "first"), ours.Ready("HelmOp", "web"))

	theirsStay := []framework.Check{other.Untouched("Secret", "their-login"), other.Deployed("their-web", 1)}
	ours.Delete("HelmOp", "web")
	ours.Eventually(ours.Absent("HelmOp", "web"), one.Absent("Secret", "login"), one.NoRelease("web"))
	ours.Consistently(theirsStay...)
}

// A restoration brings a workspace back on another management cluster, with new UIDs.
type restoration struct {
	order func([]unstructured.Unstructured)
	// statuses are restored too, as Rancher's backup operator does and Velero does not.
	statuses bool
	paused   bool
}

func (r restoration) run(t *testing.T, second *framework.Installation) {
	old := framework.NewWorkspace(t)
	one := old.Cluster("one", "env=dev")
	devGroup(old, "dev")
	deliverLogin(old, "helm: {values: {colour: red}}\ntargets: [{clusterGroup: group}]", one)
	unmoved := []framework.Check{one.SameUID("Secret", "login", one.UID("Secret", "login")), one.Untouched("ConfigMap", "web"), one.Deployed("web", 1)}

	if r.paused {
		old.Patch("HelmOp", "web", "spec: {paused: true}")
		old.Eventually(old.Field("BundleDeployment", one.ClusterNS+"/web", ".spec.paused", "true"))
	}

	// The old management cluster is lost, and the kubeconfig leads the new one the same way.
	one.Link.Cut()
	w := second.WorkspaceNamed(t, old.NS)
	proxy := w.NewProxy(one.API, "")
	backup := backUp(old.Client, "Cluster", "ClusterGroup", "Secret", "HelmOp", "Bundle")
	backup = append(backup, backUp(old.In(one.ClusterNS), "BundleDeployment", "Secret", "ConfigMap")...)
	var clusterNamespace unstructured.Unstructured
	framework.NoError(t, old.Read("Namespace", one.ClusterNS, &clusterNamespace))
	r.order(backup)
	for _, object := range backup {
		if object.GetName() == "one-kubeconfig" {
			object.Object["stringData"] = map[string]any{"value": string(proxy.Kubeconfig())}
		}
		if object.GetNamespace() == one.ClusterNS {
			restoreObject(w, clusterNamespace, false)
		}
		restoreObject(w, object, r.statuses)
		w.Barrier()
	}
	if deployment := one.ClusterNS + "/web"; r.paused {
		w.Eventually(w.Field("BundleDeployment", deployment, ".status.release", "$NS/web:1"), w.Field("BundleDeployment", deployment, ".status.copies[*].name", "login"))
	} else {
		w.Eventually(w.Ready("HelmOp", "web"), w.Field("HelmOp", "web", ".status.readyClusters", "1"))
	}
	w.Secret("login", "password", "second")
	w.Eventually(one.Data("Secret", "login", "password", "second"))
	w.Consistently(append(unmoved, deletedNothing(proxy))...)

	// Adopted, it is also the new installation's to remove.
	w.Delete("HelmOp", "web")
	w.Eventually(w.Absent("HelmOp", "web"), nothingLeft(w, one))
}

func backUp(p framework.Client, kinds ...string) []unstructured.Unstructured {
	p.T.Helper()
	var backup []unstructured.Unstructured
	for _, kind := range kinds {
		var objects []unstructured.Unstructured
		framework.NoError(p.T, p.API.List(p.T.Context(), kind, p.NS, "", &objects))
		backup = append(backup, objects...)
	}
	return backup
}

// restoreObject creates an object from a backup and, as restore tools do, leaves one that exists alone.
func restoreObject(w *framework.Workspace, saved unstructured.Unstructured, withStatus bool) {
	w.T.Helper()
	object := saved.DeepCopy()
	object.SetUID("")
	object.SetResourceVersion("")
	object.SetManagedFields(nil)
	client, err := w.API.Resource(object.GetKind(), object.GetNamespace())
	framework.NoError(w.T, err)
	_, err = client.Create(w.T.Context(), object, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return
	}
	framework.NoError(w.T, err)
	if status := object.Object["status"]; withStatus && status != nil {
		w.In(object.GetNamespace()).Patch(object.GetKind(), object.GetName(), "status: "+framework.ToJSON(status), "status")
	}
}
