package release

import (
	"context"
	"strconv"
	"strings"
	"testing"

	"helm.sh/helm/v3/pkg/chart"
	helm "helm.sh/helm/v3/pkg/release"
	helmtime "helm.sh/helm/v3/pkg/time"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var webOwner = Owner{Kind: "Bundle", Name: "web"}

func TestWhatIsAdoptedAsItIs(t *testing.T) {
	subchart := func(version string, port int) func(*chart.Chart) {
		return func(c *chart.Chart) {
			c.Metadata.Dependencies = []*chart.Dependency{{Name: "db", Version: version}}
			c.AddDependency(&chart.Chart{Metadata: &chart.Metadata{Name: "db", Version: version}, Values: map[string]any{"port": port}})
		}
	}
	desired := func(edit func(*chart.Chart)) *Desired {
		return &Desired{Load: func(context.Context) (Chart, error) {
			c := &chart.Chart{Metadata: &chart.Metadata{Name: "app", Version: "1.0.0", AppVersion: "1"}, Values: map[string]any{"tag": 1}}
			if edit != nil {
				edit(c)
			}
			return Chart{Chart: c}, nil
		}}
	}
	for name, c := range map[string]struct {
		stored, declared func(*chart.Chart)
		description      string
		ours, want       bool
	}{
		"equal":                       {want: true},
		"equal, with a subchart":      {stored: subchart("1.0.0", 1), declared: subchart("1.0.0", 1), want: true},
		"equal, after a rollback":     {description: "Rollback to 1", want: true},
		"equal but for a null":        {declared: func(c *chart.Chart) { c.Values["none"] = nil }, want: true},
		"another default":             {declared: func(c *chart.Chart) { c.Values["tag"] = 2 }},
		"another appVersion":          {declared: func(c *chart.Chart) { c.Metadata.AppVersion = "2" }},
		"another subchart":            {stored: subchart("1.0.0", 1), declared: subchart("2.0.0", 1)},
		"another default of subchart": {stored: subchart("1.0.0", 1), declared: subchart("1.0.0", 2)},
		"ours, rewritten":             {ours: true, want: true},
		"ours, rolled back":           {ours: true, description: "Rollback to 1"},
		"ours, with a subchart":       {ours: true, stored: subchart("1.0.0", 1), declared: subchart("1.0.0", 1)},
	} {
		stored := desired(c.stored)
		installed, err := stored.Load(t.Context())
		if err == nil {
			installed.Chart, err = stored.enable(t.Context(), installed.Chart)
		}
		if err != nil {
			t.Fatal(err)
		}
		data, err := payload{Release: &helm.Release{Chart: installed.Chart, Info: &helm.Info{Description: c.description}}}.encode()
		if err != nil {
			t.Fatal(err)
		}
		r := &record{}
		if r.payload, err = decodePayload(data); err != nil {
			t.Fatal(err)
		}
		if c.ours {
			r.setOwner(webOwner)
		}
		if got, err := hasDesiredChart(t.Context(), desired(c.declared), r); got != c.want || err != nil {
			t.Errorf("%s: got %t, %v", name, got, err)
		}
	}
}

// A star marks a record of the owner's.
func TestMarksOutlastARollbackButNoUninstall(t *testing.T) {
	for records, want := range map[string]bool{
		"superseded deployed":              false,
		"superseded superseded* deployed":  true,
		"superseded* uninstalled*":         true,
		"superseded* uninstalled":          false,
		"uninstalled* deployed":            false,
		"uninstalled superseded* deployed": true,
	} {
		h, index := &history{}, newIndex(nil)
		for n, word := range strings.Fields(records) {
			status, marked := strings.CutSuffix(word, "*")
			r := &record{stored: helm.Status(status), payload: payload{Release: &helm.Release{
				Info: &helm.Info{}, Labels: map[string]string{"name": "web", "status": status, "version": strconv.Itoa(n + 1)},
			}}}
			if marked {
				r.setOwner(webOwner)
			}
			h.records = append(h.records, r)
			(&recordSink{index: index}).Put(&metav1.ObjectMeta{Name: recordKey("web", n+1), Labels: r.Labels})
		}
		h.inheritMarks()
		if read, watched := h.latest().revision().marks == webOwner.Marks(), len(index.ownedBy(webOwner.Marks())) > 0; read != want || watched != want {
			t.Errorf("%s: owned as read %t, as watched %t", records, read, watched)
		}
	}
}

func TestPreDeleteHooksAreSkippedAllOrNone(t *testing.T) {
	began := helmtime.Now()
	for last, want := range map[helm.HookPhase]bool{helm.HookPhaseSucceeded: true, helm.HookPhaseRunning: false, "": false} {
		r := &record{stored: helm.StatusUninstalling, payload: payload{Release: &helm.Release{Info: &helm.Info{Deleted: began}, Hooks: []*helm.Hook{
			{Events: []helm.HookEvent{helm.HookPreDelete}, LastRun: helm.HookExecution{StartedAt: began, Phase: helm.HookPhaseSucceeded}},
			{Events: []helm.HookEvent{helm.HookPreDelete}, LastRun: helm.HookExecution{StartedAt: began, Phase: last}},
			{Events: []helm.HookEvent{helm.HookPostDelete}},
		}}}}
		if got := r.ranPreDelete(); got != want {
			t.Errorf("with the last hook %q: got %t", last, got)
		}
	}
}
