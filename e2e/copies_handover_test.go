package e2e

import (
	"testing"

	"github.com/drover-io/drover/e2e/framework"
)

func TestObjectChangesHandsBetweenCopiesAndChart(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		const inChart = "helm: {values: {objects: [{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {token: chart}}]}}\n"
		one := w.Cluster("one")
		deliverLogin(w, "", one)
		same := one.SameUID("Secret", "login", one.UID("Secret", "login"))
		fromSource, fromChart := one.Data("Secret", "login", "password", "first"), one.Data("Secret", "login", "token", "chart")

		// A copy that another deployment lists is not the chart's to take.
		w.HelmOp("sharer", copying("login"))
		w.Eventually(w.Ready("HelmOp", "sharer"))
		w.HelmOp("web", inChart)
		w.Eventually(w.NotReady("HelmOp", "web", "login", "downstreamResources"))
		w.Now(same, fromSource)
		w.Delete("HelmOp", "sharer")
		w.Eventually(w.Ready("HelmOp", "web"), one.Deployed("web", 2), stagedCopies(w, one, "first", 0))
		w.Consistently(same, fromChart, one.Field("Secret", "login", `.metadata.labels.drover\.io/set`, ""))

		// While the chart has it, an entry alone takes nothing.
		w.HelmOp("web", inChart+copying("login"))
		w.Eventually(w.NotReady("HelmOp", "web", "login", "chart"))
		w.Now(same, fromChart)

		w.HelmOp("web", copying("login"))
		w.Eventually(w.Ready("HelmOp", "web"), one.Deployed("web", 3))
		w.Consistently(same, fromSource, one.Field("Secret", "login", `.metadata.annotations.meta\.helm\.sh/release-name`, ""))

		w.HelmOp("web", "")
		w.Eventually(w.Ready("HelmOp", "web"), one.Absent("Secret", "login"))
	})
}
