package e2e

import (
	"testing"

	"github.com/drover-io/drover/e2e/framework"
)

func TestGuidesReadme(t *testing.T) {
	t.Parallel()
	cluster := framework.NewCluster(t)
	shell := newGuideShell(t, cluster)
	shell.follow("../README.md", "Run it")
	web, shop := shell.on(cluster, "web"), shell.on(cluster, "shop")
	shell.expect(web.Deployed("web", 1), web.Data("Secret", "db", "PASSWORD", "example"),
		shop.Deployed("web", 1), shop.Deployed("shop-settings", 1), shop.Deployed("shop-quota", 1))
}

// TestGuidesInOrder follows the guides that build on each other, in one shell.
func TestGuidesInOrder(t *testing.T) {
	t.Parallel()
	management, one, two := framework.NewCluster(t), framework.NewCluster(t), framework.NewCluster(t)
	shell := newGuideShell(t, management, "ONE="+one.KubeconfigFile, "TWO="+two.KubeconfigFile)
	hello, dev, prod := shell.on(management, "hello"), shell.on(one, "web"), shell.on(two, "web")
	replicas := func(at framework.Client, name, want string) framework.Check {
		return at.Field("Deployment", name, ".spec.replicas", want)
	}

	shell.follow("guides/first-deployment.md", "Start Drover", "Install a chart", "Upgrade it", "Use a HelmChart instead")
	shell.expect(hello.Deployed("hello", 2), replicas(hello, "hello", "2"), hello.Deployed("hello-chart", 1))

	shell.follow("guides/clusters.md", "Add a cluster with a kubeconfig", "Add a cluster with an agent", "Deploy to both")
	shell.expect(replicas(dev, "web", "1"), replicas(prod, "web", "3"))

	shell.follow("guides/git.md", "Lay out the repository", "Deploy it", "Commit a change")
	shell.expect(replicas(prod, "shop/web", "4"), prod.Exists("Secret", "shop/payment-key"), dev.In("shop").Deployed("web", 1))

	shell.provideSOPS()
	shell.follow("guides/git.md", "Commit an encrypted Secret")
	shell.expect(prod.Data("Secret", "shop/mail", "password", "example"))

	shell.follow("guides/secrets.md", "Copy a Secret", "Rotate it")
	shell.expect(dev.Data("Secret", "db", "PASSWORD", "second"), dev.Deployed("web", 2))
	password := func(at framework.Client, want string) framework.Check {
		return at.Data("Secret", "db", "PASSWORD", want)
	}
	shell.follow("guides/secrets.md", "Rotate it in waves", "Change a password, wait, and revoke the old one")
	shell.expect(password(dev, "third"), password(prod, "third"))
	notRestarted := prod.Untouched("Deployment", "web")
	shell.follow("guides/secrets.md", "Require an approval")
	shell.expect(password(dev, "fourth"), password(prod, "third"), notRestarted)
	shell.follow("guides/secrets.md", "Approve it")
	shell.expect(password(prod, "fourth"), prod.Deployed("web", 2),
		func() error { return framework.Expect(notRestarted() != nil, "production was not restarted") })
	shell.follow("guides/secrets.md", "Give each cluster its own Secret")
	shell.expect(dev.Data("Secret", "api", "token", "for-dev"), prod.Data("Secret", "api", "token", "for-prod"))
	shell.follow("guides/secrets.md", "Give one cluster secret values", "Remove a copy")
	shell.expect(dev.Absent("Secret", "db"), dev.Absent("Secret", "prod-values"),
		prod.Field("Deployment", "web", ".spec.template.spec.containers[0].env[0].value", "confidential"))

	shell.follow("guides/rollouts.md", "Roll out in waves")
	// Of the bad change and its correction, only the correction reaches production.
	oneUpgrade, sameDeployment := prod.Deployed("web", prod.Revision("web")+1), dev.Survives("Deployment", "web")
	shell.follow("guides/rollouts.md", "Watch a bad change roll back", "Guard against removals")
	shell.expect(oneUpgrade, sameDeployment, replicas(dev, "web", "2"))

	shell.follow("guides/troubleshooting.md", "Find the cause")
	shell.expect(dev.In("mail").Deployed("mail", 1), prod.In("mail").Deployed("mail", 1))

	shell.follow("guides/production.md", "Share clusters between teams")
	shell.expect(dev.In("team-a").Deployed("blog", 1), prod.In("team-a").NoRelease("blog"))
}

// TestGuidesInstallAndTakeOver installs the charts, whose pods do not run here, and then adopts a HelmChart's release.
// TestManualLeadsFromFleetAndBack covers the move from Fleet.
func TestGuidesInstallAndTakeOver(t *testing.T) {
	t.Parallel()
	cluster := framework.NewCluster(t)
	shell := newGuideShell(t, cluster)
	system, charts := shell.on(cluster, "cattle-fleet-system"), shell.on(cluster, "default")

	shell.follow("guides/production.md", "Install", "Upgrade")
	shell.follow("guides/migrating.md", "Replace Fleet's agents")
	shell.expect(system.Deployed("drover-crd", 2), system.Deployed("drover-agent", 1),
		system.Field("Deployment", "drover", ".spec.template.spec.containers[0].image", "registry.example.com/drover:0.2.0"))

	shell.run(`helm install hello examples/git/repository/web/chart -n default
helm package examples/git/repository/web/chart
kubectl apply -f - <<EOF
apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata: {name: hello, namespace: default}
spec: {chartContent: "$(base64 <web-1.0.0.tgz | tr -d '\n')"}
EOF`)
	shell.follow("guides/migrating.md", "Move from helm-controller", "Run beside helm-controller")
	shell.expect(charts.Ready("HelmChart", "hello"), charts.Deployed("hello", 1))

	// The first server ignores the HelmChart from here on, so only the second can deploy an edit.
	charts.Patch("HelmChart", "hello", "spec: {set: {replicas: 2}}")
	shell.run("kubectl -n default wait --for=condition=Ready helmchart/hello")
	shell.expect(charts.Deployed("hello", 2))
}
