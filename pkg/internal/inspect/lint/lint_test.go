package lint

import (
	"math/rand/v2"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/drover-io/drover/pkg/internal/inspect/input"
)

func randomSelector(r *rand.Rand) *metav1.LabelSelector {
	selector := &metav1.LabelSelector{}
	for range r.IntN(4) {
		requirement := metav1.LabelSelectorRequirement{
			Key:      []string{"a", "b"}[r.IntN(2)],
			Operator: []metav1.LabelSelectorOperator{"In", "NotIn", "Exists", "DoesNotExist"}[r.IntN(4)],
		}
		if requirement.Operator == "In" || requirement.Operator == "NotIn" {
			requirement.Values = [][]string{{"x"}, {"y"}, {"x", "y"}}[r.IntN(3)]
		}
		selector.MatchExpressions = append(selector.MatchExpressions, requirement)
	}
	return selector
}

func TestSelectorLogicAgreesWithTryingEveryCluster(t *testing.T) {
	var clusters []labels.Set
	for _, a := range []labels.Set{{}, {"a": "x"}, {"a": "y"}, {"a": "z"}} {
		for _, b := range []labels.Set{{}, {"b": "x"}, {"b": "y"}, {"b": "z"}} {
			clusters = append(clusters, labels.Merge(a, b))
		}
	}
	matches := func(selector *metav1.LabelSelector, set labels.Set) bool {
		compiled, err := metav1.LabelSelectorAsSelector(selector)
		if err != nil {
			t.Fatal(err)
		}
		return compiled.Matches(set)
	}
	r := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		narrow, wide := randomSelector(r), randomSelector(r)
		some, escapes := false, false
		for _, set := range clusters {
			if matches(narrow, set) {
				some, escapes = true, escapes || !matches(wide, set)
			}
		}
		if (impossible(narrow) == "") != some || some && implies(narrow, wide) == escapes {
			t.Fatalf("%v within %v: some cluster matches: %v, one escapes: %v", narrow, wide, some, escapes)
		}
	}
}

func FuzzCheck(f *testing.F) {
	const head = "metadata: {name: a}\napiVersion: "
	for _, seed := range []string{
		head + "fleet.cattle.io/v1alpha1\nkind: HelmOp\nspec: {helm: {repo: 'oci://a/b'}, targets: [{helm: {chart: b}}], rolloutStrategy: {maxUnavailable: x}}",
		head + "helm.cattle.io/v1\nkind: HelmChart\nspec: {valuesContent: 'a: [', set: {'a[': 1}, timeout: x}",
		"targetCustomizations: [{clusterSelector: {}}]\noverrideTargets: [{}]",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		documents, err := input.Parse("f", data)
		set := &input.Set{Documents: documents}
		if err != nil {
			set.Broken = []error{err}
		}
		for _, finding := range Check(set, nil).Findings {
			if finding.File != "f" || finding.Message == "" {
				t.Errorf("a finding lacks its file or text: %+v", finding)
			}
		}
	})
}
