package web

import (
	"cmp"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/inspect/explain"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/preview"
)

// releaseValues is the tab that shows "drover explain" for one Bundle on one cluster.
type releaseValues struct {
	releaseHeader
	// Bundles has no options unless the release has several.
	Bundles choice
	// Cluster is the one that is explained, and Clusters are those to offer.
	Cluster  string
	Clusters []string
	Answer   answer[*explain.Report]
	Case     explain.Case
	Rows     []valueRow
	// Defaults counts the chart's defaults that are left out.
	Defaults int
}

type valueRow struct {
	Path string
	setting
	Overrode []setting
}

// setting is a value as text, so that no template can reach one that is secret.
type setting struct{ Text, Layer string }

type explainKey struct {
	live.Ref
	cluster string
}

func valuesTab(r request, h releaseHeader) (page, error) {
	body := releaseValues{releaseHeader: h, Bundles: choice{Parameter: "bundle"}, Cluster: r.query("cluster")}
	object, inputs := h.object, fmt.Sprint(h.object.GetUID(), h.object.GetGeneration(), h.ConfigGeneration)
	if len(h.bundles) > 0 {
		named := func(b *fleet.Bundle) bool { return b.Name == r.query("bundle") }
		bundle := h.bundles[max(0, slices.IndexFunc(h.bundles, named))]
		if inputs += fmt.Sprint(bundle.Generation, h.Rollback); len(h.bundles) > 1 {
			object = bundle
			for _, b := range h.bundles {
				body.Bundles.Options = append(body.Bundles.Options, b.Name)
			}
		}
		for _, group := range bundle.Status.Running {
			body.Clusters = append(body.Clusters, group.Clusters...)
		}
		slices.Sort(body.Clusters)
	}
	if h.Kind != "HelmChart" {
		if body.Cluster = cmp.Or(body.Cluster, r.anyCluster(body.Clusters, h.Namespace)); body.Cluster == "" {
			return page{Body: body}, nil
		}
		if cluster := r.clusters.Get(live.ClusterID(h.Namespace, body.Cluster)); cluster != nil {
			inputs += fmt.Sprint(cluster.Generation, cluster.Labels)
		}
	}
	body.explain(r, object, inputs)
	return page{Body: body}, nil
}

// anyCluster prefers one that has the release. Why another does not have it can be explained too.
func (r request) anyCluster(running []string, namespace string) string {
	if len(running) > 0 {
		return running[0]
	}
	if clusters, _ := live.List[fleet.Cluster](r.view, namespace); len(clusters) > 0 {
		return clusters[0].Name
	}
	return ""
}

func (body *releaseValues) explain(r request, object metav1.Object, inputs string) {
	key := explainKey{live.RefOf(object), body.Cluster}
	body.Answer = r.explained.get(r.server, key, inputs, func(view *live.View) (*explain.Report, error) {
		return explain.Object(preview.New(view, view), object, key.cluster)
	})
	if body.Answer.Value == nil || len(body.Answer.Value.Cases) == 0 {
		return
	}
	body.Case = body.Answer.Value.Cases[0]
	search := r.search()
	for _, origin := range body.Case.Values {
		if origin.Layer == explain.DefaultsLayer && r.query("defaults") == "" && len(search.words) == 0 {
			body.Defaults++
			continue
		}
		row := valueRow{Path: origin.Path, setting: settingOf(origin.Setting)}
		for _, lost := range origin.Overrode {
			row.Overrode = append(row.Overrode, settingOf(lost))
		}
		if search.matches(state{}, false, row.Path, row.Text, row.Layer) {
			body.Rows = append(body.Rows, row)
		}
	}
}

func settingOf(s values.Setting) setting { return setting{Text: explain.Show(s), Layer: s.Layer} }
