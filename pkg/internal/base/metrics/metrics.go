// Package metrics declares what Drover counts for Prometheus.
package metrics

import (
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Metrics holds the instruments of one server or agent.
type Metrics struct {
	registerer prometheus.Registerer
	helm       *prometheus.CounterVec
	duration   *prometheus.HistogramVec
	pruned     *prometheus.CounterVec
	recreated  *prometheus.CounterVec
	fetches    *prometheus.CounterVec
	refused    *prometheus.CounterVec
	steps      *prometheus.CounterVec
	queued     *prometheus.GaugeVec
}

// New registers the instruments. With a nil registerer they count for nobody.
func New(registerer prometheus.Registerer) (*Metrics, error) {
	if registerer == nil {
		registerer = prometheus.NewRegistry()
	}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	m := &Metrics{
		registerer: registerer,
		helm:       counter("drover_helm_operations_total", "Helm operations that ended.", "operation", "result"),
		pruned:     counter("drover_pruned_objects_total", "Objects deleted because no set declares them any more.", "kind"),
		recreated:  counter("drover_recreated_objects_total", "Objects recreated because an immutable field changed.", "kind"),
		fetches:    counter("drover_source_fetches_total", "Downloads of indexes, charts and Git repositories.", "kind", "result"),
		refused:    counter("drover_management_writes_refused_total", "Writes that the management cluster refused.", "kind"),
		steps:      counter("drover_deployment_steps_total", "Deployments that the server has worked on.", "step"),
		duration: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "drover_helm_operation_duration_seconds",
			Help:    "How long Helm operations took.",
			Buckets: prometheus.ExponentialBuckets(0.025, 3, 10),
		}, []string{"operation"}),
		queued: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "drover_queue_depth",
			Help: "Work that waits for a worker.",
		}, []string{"queue"}),
	}
	if err := errors.Join(
		share(registerer, &m.helm), share(registerer, &m.duration), share(registerer, &m.pruned),
		share(registerer, &m.recreated), share(registerer, &m.fetches), share(registerer, &m.refused), share(registerer, &m.queued),
		share(registerer, &m.steps),
	); err != nil {
		return nil, err
	}
	m.startAtZero()
	return m, nil
}

// share registers a collector, or takes the one that an earlier registration of Drover in the same host left.
func share[C prometheus.Collector](registerer prometheus.Registerer, collector *C) error {
	err := registerer.Register(*collector)
	if earlier, ok := errors.AsType[prometheus.AlreadyRegisteredError](err); ok {
		if existing, ok := earlier.ExistingCollector.(C); ok {
			*collector = existing
			return nil
		}
	}
	return err
}

// startAtZero creates the usual series, since an alert on an increase misses a series' first count.
func (m *Metrics) startAtZero() {
	for _, outcome := range []string{"success", "error"} {
		for _, operation := range []string{"install", "upgrade", "rollback", "uninstall", "test"} {
			m.helm.WithLabelValues(operation, outcome)
			m.duration.WithLabelValues(operation)
		}
		for _, kind := range []string{"index", "chart", "git"} {
			m.fetches.WithLabelValues(kind, outcome)
		}
	}
	for _, kind := range []string{"Secret", "ConfigMap"} {
		m.pruned.WithLabelValues(kind)
		m.recreated.WithLabelValues(kind)
	}
	for _, kind := range []string{
		"HelmOp", "GitRepo", "Bundle", "BundleDeployment", "Content", "Cluster", "HelmChart", "Secret", "ConfigMap",
	} {
		m.refused.WithLabelValues(kind)
	}
}

// HelmOperation records an install, upgrade, rollback, uninstall or test that began at start.
func (m *Metrics) HelmOperation(operation string, start time.Time, err error) {
	m.helm.WithLabelValues(operation, result(err)).Inc()
	m.duration.WithLabelValues(operation).Observe(time.Since(start).Seconds())
}

func (m *Metrics) Pruned(kind string) { m.pruned.WithLabelValues(kind).Inc() }

func (m *Metrics) Recreated(kind string) { m.recreated.WithLabelValues(kind).Inc() }

func (m *Metrics) SourceFetch(kind string, err error) {
	m.fetches.WithLabelValues(kind, result(err)).Inc()
}

// WriteRefused records a write that the management cluster refused.
func (m *Metrics) WriteRefused(kind string) { m.refused.WithLabelValues(kind).Inc() }

// Step is a piece of work that the server does for one deployment.
type Step string

// The steps: reading it with its Cluster, building it from its Bundle, comparing it with what is stored,
// and adding it to its owner's status.
const (
	StepRead    Step = "read"
	StepBuild   Step = "build"
	StepCompare Step = "compare"
	StepSum     Step = "sum"
)

func (m *Metrics) DeploymentSteps(step Step, deployments int) {
	m.steps.WithLabelValues(string(step)).Add(float64(deployments))
}

// QueueDepth returns the gauge that all queues of one name share.
func (m *Metrics) QueueDepth(queue string) prometheus.Gauge { return m.queued.WithLabelValues(queue) }

// Gauge registers a gauge that is read from caches at each scrape. read calls report once per series.
func (m *Metrics) Gauge(name, help string, labels []string, read func(report func(value float64, labelValues ...string))) error {
	return m.register(scraped{prometheus.NewDesc(name, help, labels, nil), read})
}

func (m *Metrics) register(gauge scraped) error {
	// An earlier registration's would read caches that no longer run.
	m.registerer.Unregister(gauge)
	return m.registerer.Register(gauge)
}

type scraped struct {
	description *prometheus.Desc
	read        func(func(float64, ...string))
}

func (s scraped) Describe(out chan<- *prometheus.Desc) { out <- s.description }

func (s scraped) Collect(out chan<- prometheus.Metric) {
	s.read(func(value float64, labelValues ...string) {
		out <- prometheus.MustNewConstMetric(s.description, prometheus.GaugeValue, value, labelValues...)
	})
}

func result(err error) string {
	if err != nil {
		return "error"
	}
	return "success"
}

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
