package web

import (
	"html"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
)

var tagPattern = regexp.MustCompile(`<[^>]*>`)

// text returns what a page says, with every tag and run of spaces as one space.
func (s site) text(t *testing.T, path string) string {
	t.Helper()
	_, content, _ := strings.Cut(s.get(t, path), "<main")
	text := strings.Join(strings.Fields(html.UnescapeString(tagPattern.ReplaceAllString("<"+content, " "))), " ")
	return strings.ReplaceAll(text, " ,", ",")
}

func TestAHealthyFleetSaysSoInOneLine(t *testing.T) {
	got := serve(t, generated{releases: 3, clusters: 12, health: healthy}).text(t, "/")
	if want := "All is well: 3 releases on 12 clusters, healthy and up to date"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestViewsOfAFleetInEveryState(t *testing.T) {
	s := serve(t, generated{releases: 20, clusters: 36, health: mixed})
	const releases = "/releases/" + workspace + "/helmop/"
	for path, c := range map[string]struct{ has, lacks []string }{
		// The cluster sin-17 is unreachable. That is one thing, and hides no other.
		"/": {[]string{
			"cert-manager, cert-manager-10 failed in 12 deployments", "Waiting for approval checkout",
			"Held removals legacy-search", "Unreachable · sin-17", "Rolling out storefront",
			"Frozen: end of the quarter",
		}, []string{"monitoring", "the cluster is unreachable"}},
		"/releases?state=behind": {
			[]string{"checkout HelmOp Awaiting approval 2.5.0 2.5.0 2.4.2 behind on 24"}, []string{"kafka"},
		},
		"/releases?q=MONITORING+17": {[]string{"monitoring-17 HelmOp 1 out of reach"}, []string{"monitoring HelmOp"}},
		"/releases?q=frozen":        {[]string{"payments"}, []string{"kafka"}},
		releases + "cert-manager": {
			[]string{"canary Ready 3 clusters", "staging Failed", "7 ready 2 failed", "Unreachable · sin-17"}, nil,
		},
		releases + "legacy-search":            {[]string{"No longer targeted Removal held 9 clusters"}, nil},
		releases + "checkout/clusters?q=lon":  {[]string{"lon-14 Waiting 2.4.2 behind prod"}, []string{"ams-00"}},
		releases + "orders/values?cluster=no": {[]string{`No Cluster "no"`}, nil},
		"/clusters?group=canary":              {[]string{"ams-00", "Freeze"}, []string{"sin-17"}},
		"/secrets?q=db-":                      {[]string{"db-ams Secret · fleet-default orders, orders-18 6"}, nil},
		"/secrets/" + workspace + "/rotation/registry-login?state=behind": {
			[]string{"ams-18 Old content prod"}, []string{"ams-12 New content"},
		},
	} {
		text := s.text(t, path)
		for _, want := range c.has {
			if !strings.Contains(text, want) {
				t.Errorf("%s lacks %q: %s", path, want, text)
			}
		}
		for _, unwanted := range c.lacks {
			if strings.Contains(text, unwanted) {
				t.Errorf("%s has %q: %s", path, unwanted, text)
			}
		}
	}
}

func TestTheOverviewListsWhatNoReleaseWouldShow(t *testing.T) {
	g := generated{}
	broken := []fleet.Condition{{Type: fleet.ConditionReady, Status: corev1.ConditionFalse, Message: "it answers 500"}}
	notifier := &drover.Notifier{ObjectMeta: g.meta("on-call"), Status: drover.NotifierStatus{Conditions: broken}}
	if text := serveObjects(t, notifier).text(t, "/"); !strings.Contains(text, "on-call failed it answers 500") {
		t.Errorf("got %s", text)
	}
	// Another controller's HelmChart is neither rolling out nor healthy.
	chart := &helmv1.HelmChart{ObjectMeta: g.meta("traefik")}
	if text := serveObjects(t, chart).text(t, "/"); !strings.HasPrefix(text, "Nothing is deployed yet") {
		t.Errorf("got %s", text)
	}
}

func TestPagesOfAListLeaveNothingOut(t *testing.T) {
	s := serve(t, generated{releases: 1, clusters: 170, health: healthy, suffix: strings.Repeat("x", 50)})
	row, next := regexp.MustCompile(`<tr data-key="([^"]+)"`), regexp.MustCompile(`href="([^"]+)" rel="next"`)
	seen := map[string]bool{}
	for link := []string{"", "/clusters"}; link != nil; {
		body := s.get(t, html.UnescapeString(link[1]))
		for _, found := range row.FindAllStringSubmatch(body, -1) {
			seen[found[1]] = true
		}
		link = next.FindStringSubmatch(body)
	}
	if len(seen) != 170 {
		t.Errorf("the pages have %d of 170 clusters", len(seen))
	}
}

func TestABundlesOwnStatusTellsALeftoverFromDrift(t *testing.T) {
	bundle := &fleet.Bundle{}
	bundle.Status.Summary.NonReadyResources = []fleet.NonReadyResource{{
		Name: "ws/edge", State: fleet.Modified, ModifiedStatus: []fleet.ModifiedStatus{
			{ResourceKey: fleet.ResourceKey{Kind: "ConfigMap", Name: "a"}, Delete: true},
			{ResourceKey: fleet.ResourceKey{Kind: "ConfigMap", Name: "b"}, Missing: true},
			{ResourceKey: fleet.ResourceKey{Kind: "ConfigMap", Name: "c"}, Patch: "{}"},
		},
	}}
	var got []string
	for _, resource := range troubledObjects(bundle) {
		row := rowOf(resource)
		got = append(got, row.Name+" "+row.State.Word+" "+strings.Join(row.Clusters, ","))
	}
	if want := "a Left over ws/edge; b Missing ws/edge; c Drifted ws/edge"; strings.Join(got, "; ") != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAClustersNoticeHasTheColourOfItsCondition(t *testing.T) {
	cluster := &fleet.Cluster{ObjectMeta: (&generated{}).meta("edge")}
	cluster.Status.Hold = &fleet.Hold{Reason: fleet.HoldFrozen}
	cluster.Status.Conditions = []fleet.Condition{
		{Type: fleet.ConditionImported, Status: corev1.ConditionFalse, Message: "no route"},
		{Type: fleet.ConditionReachable, Status: corev1.ConditionFalse, Message: "no route"},
		{Type: fleet.ConditionProcessed, Status: corev1.ConditionFalse, Message: "no namespace"},
		{Type: fleet.ConditionFrozen, Status: corev1.ConditionTrue, Message: "audit"},
		{Type: "FleetRunning", Status: corev1.ConditionTrue, Message: "its Lease is fresh"},
	}
	notice := regexp.MustCompile(`class="notice row (\w+)"><p class="marked"><span>([^<]+)`)
	var got []string
	for _, found := range notice.FindAllStringSubmatch(serveObjects(t, cluster).get(t, "/clusters/"+workspace+"/edge"), -1) {
		got = append(got, found[1]+": "+found[2])
	}
	if want := "away: No route. bad: No namespace. frozen: Audit. warn: Its Lease is fresh."; strings.Join(got, " ") != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
