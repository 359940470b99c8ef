package web

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

const workspace = "fleet-default"

// health is how a generated fleet is doing.
type health string

const (
	healthy health = "healthy"
	// mixed has one release in each of the states that the overview lists, and then again.
	mixed health = "mixed"
	// failing has every deployment fail, with a long message and a cause that few others share.
	failing health = "failing"
)

// generated is a fleet in which every release is on every cluster, with status as the server computes it.
type generated struct {
	releases, clusters int
	health             health
	// fromGit makes every release a Bundle of one GitRepo.
	fromGit bool
	// suffix ends every name, and text every message.
	suffix, text string

	repo    string
	objects []metav1.Object
	all     []*fleet.Cluster
	// deployments are by cluster.
	deployments [][]*fleet.BundleDeployment
}

var (
	releaseNames = []string{
		"cert-manager", "checkout", "storefront", "legacy-search", "ingress-nginx", "payments", "kafka",
		"monitoring", "orders", "external-dns",
	}
	environments = []string{"canary", "staging", "prod"}
	regions      = []string{"ams", "fra", "lon", "nyc", "sfo", "sin"}
)

func (g *generated) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: workspace, Name: name, UID: types.UID(name), Generation: 1}
}

// environmentOf puts the first twelfth of the clusters in canary, and the rest of the first third in staging.
func (g *generated) environmentOf(cluster int) int {
	switch {
	case cluster < max(1, g.clusters/12):
		return 0
	case cluster < g.clusters/3:
		return 1
	}
	return 2
}

func (g *generated) generate(repo string) {
	g.repo, g.deployments = repo, make([][]*fleet.BundleDeployment, g.clusters)
	for j := range g.clusters {
		g.all = append(g.all, g.cluster(j))
	}
	owned := status.Owned{Generation: 1}
	var ofRepo []*fleet.BundleDeployment
	for i := range g.releases {
		op, bundle, deployments := g.release(i)
		if g.fromGit {
			bundle.Labels = map[string]string{fleet.LabelRepo: "apps"}
			owned.Bundles, ofRepo = append(owned.Bundles, bundle), append(ofRepo, deployments...)
		} else {
			status.Owner(&op.Status.StatusBase, status.Owned{
				Generation: 1, Bundles: []*fleet.Bundle{bundle}, Sums: status.NewSums(deployments, g.find),
			})
			op.Status.Waits, op.Status.History = bundle.Status.Waits, g.history(op)
			g.objects = append(g.objects, op)
		}
		g.objects = append(g.objects, bundle)
	}
	if g.fromGit {
		repo := &fleet.GitRepo{ObjectMeta: g.meta("apps")}
		owned.Sums = status.NewSums(ofRepo, g.find)
		status.Owner(&repo.Status.StatusBase, owned)
		g.objects = append(g.objects, repo)
	}
	for j, cluster := range g.all {
		status.Cluster(cluster, g.deployments[j])
		g.objects = append(g.objects, cluster)
	}
	for i, environment := range environments {
		group := &fleet.ClusterGroup{ObjectMeta: g.meta(environment + g.suffix)}
		group.Spec.Selector = g.matcher(i).ClusterSelector
		g.objects = append(g.objects, group)
	}
	schedule := &fleet.Schedule{ObjectMeta: g.meta("nights")}
	schedule.Spec = fleet.ScheduleSpec{Schedule: "0 0 1 * * ?", Duration: "4h", Location: "Europe/Berlin"}
	schedule.Spec.Targets.Clusters = []fleet.Selection{{ClusterMatcher: g.matcher(2)}}
	schedule.Status = fleet.ScheduleStatus{
		Active: true, NextStartTime: new(metav1.NewTime(time.Now().Add(23 * time.Hour))),
	}
	g.objects = append(g.objects, schedule, g.rotation())
}

func (g *generated) matcher(environment int) fleet.ClusterMatcher {
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{"env": environments[environment]}}
	return fleet.ClusterMatcher{ClusterSelector: selector}
}

func (g *generated) find(_, name string) *fleet.Cluster {
	var j int
	_, _ = fmt.Sscanf(name[len("ams-"):], "%d", &j)
	return g.all[j]
}

func (g *generated) cluster(j int) *fleet.Cluster {
	region := regions[j%len(regions)]
	c := &fleet.Cluster{ObjectMeta: g.meta(fmt.Sprintf("%s-%02d%s", region, j, g.suffix))}
	c.Labels = map[string]string{"env": environments[g.environmentOf(j)], "region": region}
	c.Status.Namespace, c.Status.Identity = fmt.Sprint("cluster-", j), c.Name
	c.Status.Agent = fleet.AgentStatus{LastSeen: new(metav1.Now()), Version: "v1.0.0"}
	if g.health != healthy && j%50 == 17 {
		c.Status.Conditions = []fleet.Condition{{
			Type: fleet.ConditionReachable, Status: corev1.ConditionFalse, Reason: fleet.ReasonError,
			Message: fmt.Sprintf("its agent has not reported for %d minutes%s", j, g.text),
		}}
	}
	return c
}

func (g *generated) releaseName(i int) string {
	name := releaseNames[i%len(releaseNames)]
	if i >= len(releaseNames) {
		name += fmt.Sprint("-", i)
	}
	return name + g.suffix
}

// story is the name of the release whose part the release i plays in a mixed fleet.
func (g *generated) story(i int) string {
	if g.health != mixed {
		return ""
	}
	return releaseNames[i%len(releaseNames)]
}

func (g *generated) helmOp(i int) *fleet.HelmOp {
	op := &fleet.HelmOp{ObjectMeta: g.meta(g.releaseName(i))}
	op.Status.Version = fmt.Sprintf("%d.%d.0", 1+i%3, 4+i%9)
	op.Spec.Helm = &fleet.HelmOptions{
		Repo: g.repo, Chart: releaseNames[i%len(releaseNames)], Version: op.Status.Version,
		Values: &apiextensionsv1.JSON{Raw: fmt.Appendf(nil,
			`{"replicas": 2, "host": "${ .ClusterName }.example.com", "image": {"tag": %q}}`, "stable"+g.text)},
	}
	op.Spec.DownstreamResources = []fleet.DownstreamResource{{Kind: "Secret", Name: "registry-login"}}
	if i%10 == 8 {
		op.Spec.DownstreamResources = append(op.Spec.DownstreamResources, fleet.DownstreamResource{
			Kind: "Secret", Name: "db-${ .ClusterLabels.region }", As: "db", Keys: []string{"password"},
		})
	}
	op.Spec.Targets = []fleet.BundleTarget{
		{Name: "production", ClusterMatcher: g.matcher(2)},
		{Name: "others", ClusterMatcher: fleet.ClusterMatcher{ClusterSelector: &metav1.LabelSelector{}}},
	}
	op.Spec.Targets[0].Helm = &fleet.HelmOptions{Values: &apiextensionsv1.JSON{Raw: []byte(`{"replicas": 6}`)}}
	op.Spec.RolloutStrategy = &fleet.RolloutStrategy{Partitions: []fleet.Partition{
		{Name: "canary", ClusterMatcher: g.matcher(0), Soak: "30m"},
		{Name: "staging", ClusterMatcher: g.matcher(1)},
		{Name: "prod", ClusterMatcher: g.matcher(2), Approval: true},
	}}
	if g.story(i) == "payments" {
		op.Annotations = map[string]string{fleet.AnnotationFreeze: "end of the quarter" + g.text}
	}
	return op
}

func (g *generated) release(i int) (*fleet.HelmOp, *fleet.Bundle, []*fleet.BundleDeployment) {
	op := g.helmOp(i)
	bundle := target.BundleOf(op)
	bundle.UID, bundle.Generation = op.UID, 1
	var deployments []*fleet.BundleDeployment
	var described []status.Deployment
	var running []status.RunningOn
	s := &bundle.Status
	for _, environment := range environments {
		s.Partitions = append(s.Partitions, fleet.PartitionStatus{Name: environment})
	}
	for j, cluster := range g.all {
		bd := g.deployment(i, j)
		d := status.Of(bd, cluster)
		on := status.RunningOn{State: d.State, Cluster: cluster.Name}
		if on.Version = op.Status.Version; bd.Status.AppliedDeploymentID != bd.Spec.StagedDeploymentID {
			on.Version, on.Behind = fmt.Sprintf("%d.%d.2", 1+i%3, 3+i%9), true
		}
		if on.Leaving = g.story(i) == "legacy-search" && g.environmentOf(j) == 1; on.Leaving {
			s.HeldRemoval = &fleet.HeldRemoval{Token: "v1-0", Count: j + 1 - max(1, g.clusters/12)}
		}
		partition := &s.Partitions[g.environmentOf(j)]
		if partition.Count++; d.State == fleet.Ready {
			partition.Summary.Ready++
		}
		if deployments, running = append(deployments, bd), append(running, on); !on.Leaving {
			described = append(described, d)
		}
		g.deployments[j], g.objects = append(g.deployments[j], bd), append(g.objects, bd)
	}
	notes := status.Notes{}
	switch g.story(i) {
	case "checkout":
		s.Waits.Approvals = []fleet.Approval{{Bundle: bundle.Name, Partition: "prod", Token: "v1-0", Due: true}}
		s.Partitions[2].Phase = fleet.PartitionAwaitingApproval
	case "legacy-search":
		notes[fleet.ConditionRemovalHeld] = status.Note{Reason: "TooManyRemovals", Message: "too many removals"}
	case "payments":
		s.Waits.Freeze = &fleet.Hold{Reason: fleet.HoldFrozen, Message: op.Annotations[fleet.AnnotationFreeze]}
	}
	status.Bundle(s, 1, described, notes)
	s.Running = status.GroupRunning(running)
	return op, bundle, deployments
}

func (g *generated) deployment(i, j int) *fleet.BundleDeployment {
	name, cluster := g.releaseName(i), g.all[j]
	bd := &fleet.BundleDeployment{ObjectMeta: metav1.ObjectMeta{
		Namespace: cluster.Status.Namespace, Name: name, Labels: map[string]string{
			fleet.LabelBundleNamespace: workspace, fleet.LabelBundleName: name,
			fleet.LabelClusterNamespace: workspace, fleet.LabelCluster: cluster.Name,
		},
	}}
	bd.Spec.DeploymentID, bd.Spec.StagedDeploymentID = "new", "new"
	workload := fleet.ResourceKey{APIVersion: "apps/v1", Kind: "Deployment", Namespace: "apps", Name: name}
	service := fleet.ResourceKey{APIVersion: "v1", Kind: "Service", Namespace: "apps", Name: name}
	bd.Status = fleet.BundleDeploymentStatus{
		AppliedDeploymentID: "new", Ready: true, NonModified: true,
		Resources: []fleet.BundleDeploymentResource{{ResourceKey: workload}, {ResourceKey: service}},
		Copies:    []fleet.HeldCopy{{Kind: "Secret", Namespace: "apps", Name: "registry-login"}},
	}
	if g.health == healthy || j < g.clusters/2 {
		bd.Status.Copies[0].Version = "v1-new"
	}
	fail := func(message string) {
		bd.Status.AppliedDeploymentID, bd.Status.Conditions = "old", []fleet.Condition{{
			Type: fleet.ConditionDeployed, Status: corev1.ConditionFalse, Reason: fleet.ReasonError,
			Message: message + g.text,
		}}
	}
	switch story := g.story(i); {
	case g.health == failing:
		fail(fmt.Sprintf("the webhook %s refused it on %s: %s", letters(i*31+j%23), cluster.Name,
			strings.Repeat(`field "spec" is <invalid> & `, 50)))
	case story == "cert-manager" && j%6 == 4:
		fail(`upgrade failed: admission webhook "policy.example.com" denied the request: runAsNonRoot must be set`)
	case story == "checkout" && g.environmentOf(j) == 2, story == "storefront" && j > g.clusters*2/3:
		bd.Spec.DeploymentID, bd.Status.AppliedDeploymentID = "old", "old"
	case story == "storefront" && j > g.clusters/2:
		bd.Status.AppliedDeploymentID = "old"
	case story == "ingress-nginx" && j%20 == 3:
		bd.Status.NonModified = false
		bd.Status.ModifiedStatus = []fleet.ModifiedStatus{{ResourceKey: workload, Patch: `{"spec":{"replicas":2}}`}}
	case story == "kafka" && j == 0:
		bd.Status.Ready, bd.Status.NonReadyStatus = false, []fleet.NonReadyStatus{{
			ResourceKey: workload,
			Summary: fleet.ObjectSummary{
				State: "failed", Error: true, Message: []string{"CrashLoopBackOff" + g.text},
			},
		}}
	}
	return bd
}

// letters writes a number without digits, which would not tell causes apart.
func letters(n int) string {
	return strings.Map(func(digit rune) rune { return digit - '0' + 'a' }, fmt.Sprint(n))
}

func (g *generated) history(op *fleet.HelmOp) (entries []fleet.HistoryEntry) {
	for i, outcome := range []fleet.HistoryOutcome{fleet.OutcomeReady, fleet.OutcomeRolledBack, fleet.OutcomeReady} {
		entries = append(entries, fleet.HistoryEntry{
			Number: int64(i + 1), Time: metav1.NewTime(time.Now().Add(time.Duration(i-3) * 31 * time.Hour)),
			Chart: op.Spec.Helm.Chart, Version: op.Status.Version, Manager: "kubectl-edit", Outcome: outcome,
			Changes: []fleet.HistoryChange{
				{Kind: fleet.ChangeOfValue, Action: fleet.ChangeChanged, Path: "image.tag" + g.text},
			},
		})
	}
	return entries
}

// rotation has reached half of the clusters, unless the fleet is healthy.
func (g *generated) rotation() *drover.Rotation {
	r := &drover.Rotation{ObjectMeta: g.meta("registry-login")}
	r.Spec.Source = drover.RotationSource{Kind: "Secret", Name: "registry-login"}
	r.Status = drover.RotationStatus{
		ObservedGeneration: 1, Version: "v1-new", Phase: drover.Complete, Clusters: g.clusters,
	}
	r.Status.Conditions = []fleet.Condition{{Type: fleet.ConditionReady, Status: corev1.ConditionTrue}}
	for i, name := range environments {
		r.Spec.Waves = append(r.Spec.Waves, drover.Wave{Name: name, ClusterMatcher: g.matcher(i)})
		r.Status.Waves = append(r.Status.Waves, drover.WaveStatus{Name: name, Phase: drover.Complete})
	}
	for j := range g.clusters {
		wave := &r.Status.Waves[g.environmentOf(j)]
		if wave.Clusters++; g.health == healthy || j < g.clusters/2 {
			wave.UpdatedClusters++
			r.Status.UpdatedClusters++
		} else {
			wave.Phase, r.Status.Phase, r.Status.Wave = drover.Progressing, drover.Progressing, wave.Name
			r.Status.OutdatedClusters++
		}
	}
	return r
}

// site is the page of a fleet, with no cluster behind it.
type site struct {
	*server
	handler http.Handler
}

func serve(tb testing.TB, g generated) site {
	charts := httptest.NewServer(http.NotFoundHandler())
	tb.Cleanup(charts.Close)
	g.generate(charts.URL)
	return serveObjects(tb, g.objects...)
}

func serveObjects(tb testing.TB, objects ...metav1.Object) site {
	s, err := newServer(tb.Context(), Options{}, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 8080})
	if err != nil {
		tb.Fatal(err)
	}
	if s.cache, err = live.CacheOf(objects...); err != nil {
		tb.Fatal(err)
	}
	s.review = func(context.Context, authorizationv1.ResourceAttributes) (bool, error) { return true, nil }
	// However busy the machine is, a test never sees a page that still waits for something.
	s.setPatience(time.Minute)
	return site{s, s.handler()}
}

// request is one of a browser that has been let in.
func (s site) request(method, path, form string) *http.Request {
	r := httptest.NewRequest(method, "http://127.0.0.1:8080"+path, strings.NewReader(form))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	r.AddCookie(&http.Cookie{Name: s.access.cookieName(), Value: s.access.token})
	return r
}

func (s site) send(r *http.Request) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	s.handler.ServeHTTP(response, r)
	return response
}

func (s site) get(tb testing.TB, path string) string {
	tb.Helper()
	response := s.send(s.request(http.MethodGet, path, ""))
	if response.Code != http.StatusOK {
		tb.Fatalf("%s gives %d:\n%s", path, response.Code, response.Body)
	}
	return response.Body.String()
}

// views returns the path of every view of a generated fleet.
func (g generated) views() map[string]string {
	release := "/releases/" + workspace + "/helmop/" + g.releaseName(0)
	if g.fromGit {
		release = "/releases/" + workspace + "/gitrepo/apps"
	}
	bundle := "/releases/" + workspace + "/bundle/" + g.releaseName(0)
	return map[string]string{
		"overview": "/", "releases": "/releases", "search": "/releases?q=e&state=attention",
		"waves": release, "deployments": release + "/clusters", "history": release + "/history",
		"objects": release + "/objects", "events": release + "/events", "values": release + "/values",
		"bundle": bundle, "bundle-objects": bundle + "/objects",
		"clusters": "/clusters", "cluster": "/clusters/" + workspace + "/ams-00" + g.suffix,
		"secrets": "/secrets", "rotation": "/secrets/" + workspace + "/secret/registry-login",
		"source": "/secrets/" + workspace + "/secret/db-ams",
		"plan":   "/actions/freeze" + strings.TrimPrefix(release, "/releases"),
	}
}
