package release

import (
	"context"
	"testing"

	"helm.sh/helm/v3/pkg/chart"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

// The errors are Helm's own, so that a change of its wording shows here.
func TestOnlyAFailingTemplateIsDeclined(t *testing.T) {
	for _, c := range []struct {
		template, kubeVersion string
		declined              bool
	}{
		{`{{ fail "give a host" }}`, "", true},
		{`{{ .Values.no.such.key }}`, "", true},
		{`a: [`, "", false},
		{``, "<1.0.0", false},
	} {
		load := func(context.Context) (Chart, error) {
			return Chart{Chart: &chart.Chart{
				Metadata:  &chart.Metadata{APIVersion: "v2", Name: "app", Version: "1.0.0", KubeVersion: c.kubeVersion},
				Templates: []*chart.File{{Name: "templates/a.yaml", Data: []byte(c.template)}},
			}}, nil
		}
		_, err := Render(t.Context(), Desired{Ref: Ref{Namespace: "n", Name: "web"}, Load: load}, "")
		if err == nil {
			t.Fatalf("%+v: it renders", c)
		}
		if IsDeclined(err) != c.declined || !fault.IsPermanent(err) {
			t.Errorf("%+v: got %#v", c, err)
		}
	}
}
