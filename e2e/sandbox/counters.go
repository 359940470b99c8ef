package sandbox

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// A RequestKind is one series of the API server's counter apiserver_request_total.
type RequestKind struct {
	Verb, Group, Resource, Subresource, Code string
	DryRun                                   bool
}

// IsWrite reports whether such a request asks to change something.
func (k RequestKind) IsWrite() bool {
	switch k.Verb {
	case "POST", "PUT", "PATCH", "APPLY", "DELETE", "DELETECOLLECTION":
		return !k.DryRun && !strings.HasSuffix(k.Resource, "reviews")
	}
	return false
}

// IsBackground reports whether the control plane or the stand-in for the nodes
// makes such requests by itself: leases, ReplicaSets, addresses, and the status of workloads.
func (k RequestKind) IsBackground() bool {
	switch k.Resource {
	case "", "leases", "replicasets", "ipaddresses", "servicecidrs", "endpoints", "endpointslices":
		return true
	case "deployments", "statefulsets", "daemonsets", "jobs", "pods", "services", "persistentvolumeclaims":
		return k.Subresource == "status"
	}
	return false
}

// Counters are an API server's own request counts since it last started, from every client.
type Counters map[RequestKind]int

var metricLabel = regexp.MustCompile(`(\w+)="([^"]*)"`)

// Counters reads the API server's request counts. A watch counts when it ends.
func (c *Cluster) Counters(ctx context.Context) (Counters, error) {
	metrics, err := c.Client.CoreV1().RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
	if err != nil {
		return nil, fmt.Errorf("reading the metrics of %s: %w", c.Name, err)
	}
	counters := Counters{}
	for line := range strings.Lines(string(metrics)) {
		series, ok := strings.CutPrefix(line, "apiserver_request_total{")
		if !ok {
			continue
		}
		series, value, _ := strings.Cut(series, "} ")
		count, err := strconv.ParseFloat(strings.TrimSpace(value), 64)
		if err != nil {
			return nil, fmt.Errorf("reading metric %q: %w", line, err)
		}
		labels := map[string]string{}
		for _, match := range metricLabel.FindAllStringSubmatch(series, -1) {
			labels[match[1]] = match[2]
		}
		counters[RequestKind{
			Verb: labels["verb"], Group: labels["group"], Resource: labels["resource"],
			Subresource: labels["subresource"], Code: labels["code"], DryRun: labels["dry_run"] != "",
		}] += int(count)
	}
	return counters, nil
}

// Since returns the requests made after an earlier reading.
func (c Counters) Since(earlier Counters) Counters {
	delta := Counters{}
	for kind, count := range c {
		if count > earlier[kind] {
			delta[kind] = count - earlier[kind]
		}
	}
	return delta
}

// Sum adds up the kinds that keep accepts.
func (c Counters) Sum(keep func(RequestKind) bool) int {
	sum := 0
	for kind, count := range c {
		if keep(kind) {
			sum += count
		}
	}
	return sum
}
