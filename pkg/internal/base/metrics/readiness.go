package metrics

import "github.com/prometheus/client_golang/prometheus"

// State is the label state of drover_ready.
type State string

// NotReady covers whatever may yet end well, such as a rollout or a wait for an approval.
const (
	Ready    State = "Ready"
	NotReady State = "NotReady"
	Failed   State = "Failed"
)

// Readiness registers one kind's series of drover_ready, which are read from a cache at each scrape.
func (m *Metrics) Readiness(kind string, read func(report func(namespace, name string, state State))) error {
	description := prometheus.NewDesc("drover_ready", "Whether a HelmOp, GitRepo, HelmChart or Rotation is Ready.",
		[]string{"namespace", "name", "state"}, prometheus.Labels{"kind": kind})
	return m.register(scraped{description, func(report func(float64, ...string)) {
		read(func(namespace, name string, state State) {
			value := 0.0
			if state == Ready {
				value = 1
			}
			report(value, namespace, name, string(state))
		})
	}})
}
