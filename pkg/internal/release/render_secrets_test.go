package release

import (
	"bytes"
	"context"
	"log"
	"strings"
	"testing"

	"helm.sh/helm/v3/pkg/chart"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/redact"
)

// renderWithSecret renders a template whose value "pin" is secret.
func renderWithSecret(t *testing.T, template string, defaults map[string]any) error {
	load := func(context.Context) (Chart, error) {
		c := &chart.Chart{
			Metadata: &chart.Metadata{APIVersion: "v2", Name: "app", Version: "1.0.0"}, Values: defaults,
			Templates: []*chart.File{
				{Name: "templates/a.yaml", Data: []byte(template)},
				{Name: "templates/_b.tpl", Data: []byte(`{{ define "b" }}{{ .Values.no.key }}{{ end }}`)},
			},
		}
		return Chart{Chart: c}, nil
	}
	d := Desired{Ref: Ref{Namespace: "n", Name: "web"}, Load: load, Secrets: redact.Values{"Q7z"}}
	d.Values = map[string]any{"pin": "Q7z", "plain": `{{ fail "not yet" }}`}
	_, err := Render(t.Context(), d, "")
	return err
}

// The errors are Helm's own, so that a change of its wording shows here.
func TestFailureWithASecretInputGivesThePlaceAndNoInput(t *testing.T) {
	for template, want := range map[string]string{
		`{{ fail .Values.pin }}`:                                 "(app/templates/a.yaml:1:3): [redacted]",
		`{{ fail (printf "pin %q is short" .Values.pin) }}`:      "(app/templates/a.yaml:1:3): pin [redacted] is short",
		`{{ fail (print "cannot use " .Values.pin) }}`:           "(app/templates/a.yaml:1:3): cannot use [redacted]",
		`{{ tpl .Values.plain . }}`:                              "not yet",
		`{{ required "give a host" .Values.host }}`:              "(app/templates/a.yaml:1:3): give a host",
		`{{ include "b" . }}`:                                    "_b.tpl:1:26: executing \"b\" at <.Values.no.key>: nil pointer evaluating interface {}.key",
		`{{ include .Values.pin . }}`:                            "error calling include: [redacted]",
		`{{ tpl (printf "{{ %s }}" .Values.pin) . }}`:            "error calling tpl: [redacted]",
		`{{ .Values.pin | printf "(%s" | mustRegexFind | x }}`:   `parse error at (app/templates/a.yaml:1): function "x" not defined`,
		`{{ mustRegexFind (printf "(%s" .Values.pin) "" }}`:      "error calling mustRegexFind: [redacted]",
		`{{ range .Values.pin }}{{ end }}`:                       "at <.Values.pin>: [redacted]",
		`a: *{{ .Values.pin }}`:                                  "YAML parse error on app/templates/a.yaml: error converting YAML to JSON: yaml: [redacted]",
		"a: b\nc: {{ .Values.pin }}: d":                          "yaml: line 2: mapping values are not allowed in this context",
		`{metadata: {annotations: [{{ .Values.pin | quote }}]}}`: "cannot unmarshal array into Go struct field",
	} {
		if err := renderWithSecret(t, template, nil); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "Q7z") {
			t.Errorf("%s\ngave %v", template, err)
		}
	}
}

func TestHelmsWarningsStayOutOfAHostsLog(t *testing.T) {
	var logged bytes.Buffer
	defer log.SetOutput(log.Writer())
	log.SetOutput(&logged)
	err := renderWithSecret(t, "", map[string]any{"pin": map[string]any{"a": "table"}})
	if err != nil || logged.Len() > 0 {
		t.Errorf("got %v, and the log has %q", err, &logged)
	}
}

func TestAFailureOfKustomizeNamesItsFileAndNoInput(t *testing.T) {
	quoting := func(input []byte) ([]byte, error) { return nil, fault.Permanent("cannot use %s", input) }
	c := Chart{PostRender: quoting, Kustomization: "web/kustomization.yaml"}
	_, _, err := postRender(c, "Q7z", nil, func() bool { return true })
	if want := "web/kustomization.yaml does not apply to what the chart renders: " + redact.Withheld; err == nil || err.Error() != want {
		t.Errorf("got %v, want %q", err, want)
	}
}
