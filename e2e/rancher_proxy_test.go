package e2e

import (
	"net/http"
	"testing"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

// behindRancher is the placement of a pushed cluster whose kubeconfig leads through Rancher's proxy.
func behindRancher(mode sandbox.Impersonation) framework.Placement {
	return framework.Placement{Name: "pushed", Join: func(w *framework.Workspace, s *framework.Cluster, labels map[string]string) {
		s.Proxy = w.NewProxy(s.API, "/k8s/clusters/c-"+s.Name)
		s.Proxy.SetImpersonation(mode)
		framework.JoinPushed(w, s, labels)
	}}
}

func TestServiceAccountsBehindRanchersProxy(t *testing.T) {
	t.Parallel()
	for name, mode := range map[string]sandbox.Impersonation{"dropped": sandbox.DropImpersonation, "refused": sandbox.RefuseImpersonation} {
		for part, test := range map[string]func(*testing.T, *framework.Workspace){
			"deployment": serviceAccountLimitsTheDeployment, "drift": serviceAccountLimitsDriftCorrection, "no token": accountWithoutAToken,
			"namespace labels": podSecurityLabelsNeedTheAccountsRight,
		} {
			t.Run(name+"/"+part, func(t *testing.T) {
				w := framework.NewWorkspace(t)
				w.Placement = behindRancher(mode)
				test(t, w)
			})
		}
	}
}

func accountWithoutAToken(_ *testing.T, w *framework.Workspace) {
	one := w.Cluster("one")
	tenantAccount(one)
	// Kubernetes 1.27 has no SelfSubjectReview.
	one.Proxy.Inject(sandbox.Fault{Path: "/selfsubjectreviews", Status: http.StatusNotFound})
	allow := one.Proxy.Inject(sandbox.Fault{Method: http.MethodPost, Path: "/token", Status: http.StatusForbidden})
	w.HelmOp("web", "serviceAccount: $NS")
	w.Eventually(w.NotReady("HelmOp", "web", "cannot act as", "serviceaccounts/token"))
	w.Now(one.NoRelease("web"), one.Absent("ConfigMap", "web"))
	allow()
	w.Eventually(w.Ready("HelmOp", "web"))
	w.Delete("HelmOp", "web")
	w.Eventually(w.Absent("HelmOp", "web"), one.NoRelease("web"))
}
