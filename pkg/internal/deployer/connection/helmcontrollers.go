package connection

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/drover-io/drover/pkg/internal/kube/downstream"
)

// DefaultHelmController is helm-controller's name unless it is given another, and always in k3s and RKE2.
const DefaultHelmController = "helm-controller"

// distributions run helm-controller inside their servers, under a Lease of their own name.
var distributions = []string{"k3s", "rke2"}

// HelmControllers tells whether a helm-controller still runs on a cluster.
type HelmControllers struct {
	mirrors []*downstream.Mirror
	leases  *heldLeases
	// servers is replaced only by the mirror of nodes.
	servers atomic.Pointer[Servers]
	changed func()
}

// Servers holds the server nodes of k3s and RKE2, by name.
type Servers map[string]server

// ServersAmong picks the servers out of a cluster's nodes.
func ServersAmong(nodes []metav1.Object) Servers {
	servers := Servers{}
	for _, node := range nodes {
		if s := serverOf(node); s != (server{}) {
			servers[node.GetName()] = s
		}
	}
	return servers
}

// server is a node that runs a distribution's control plane.
type server struct {
	distribution string
	// runsHelmController is false if it was started with --disable-helm-controller.
	runsHelmController bool
}

// WatchHelmControllers follows the helm-controllers of the given name and of the default one until ctx ends, and with
// embedded also those inside k3s and RKE2. It calls changed when one may have started or stopped.
func WatchHelmControllers(
	ctx context.Context, connection *downstream.Connection, name string, embedded bool, changed func(),
) *HelmControllers {
	h := &HelmControllers{leases: newHeldLeases(changed), changed: changed}
	h.servers.Store(&Servers{})
	watchLease := func(namespace, name string) {
		query := downstream.Query{Resource: leasesResource, Namespace: namespace, Fields: "metadata.name=" + name}
		h.mirrors = append(h.mirrors, connection.Mirror(ctx, query, sinkFor(h.leases.set)))
	}
	for _, name := range slices.Compact([]string{name, DefaultHelmController}) {
		watchLease(metav1.NamespaceAll, name+"-lock")
	}
	if embedded {
		for _, name := range distributions {
			watchLease(metav1.NamespaceSystem, name)
		}
		nodes := downstream.Query{Resource: corev1.SchemeGroupVersion.WithResource("nodes"), MetadataOnly: true}
		h.mirrors = append(h.mirrors, connection.Mirror(ctx, nodes, sinkFor(h.setNode)))
	}
	return h
}

// Serving says why a helm-controller of the given name is taken to serve a namespace's HelmCharts, and is empty if none is.
// One that watches a single namespace has its Lease there, so no tenant can hold up another.
func (h *HelmControllers) Serving(ctx context.Context, name, namespace string) (string, error) {
	for _, mirror := range h.mirrors {
		if err := waitIfAllowed(ctx, mirror); err != nil {
			return "", fmt.Errorf("finding out whether helm-controller runs: %w", err)
		}
	}
	held, servers := h.leases.names(), *h.servers.Load()
	for _, namespace := range []string{metav1.NamespaceSystem, namespace} {
		if lease := (types.NamespacedName{Namespace: namespace, Name: name + "-lock"}); slices.Contains(held, lease) {
			return fmt.Sprintf("helm-controller is still running: its Lease %s is fresh. "+
				"Stop it, or run Drover beside it with another --controller-name", lease), nil
		}
	}
	if name != DefaultHelmController {
		return "", nil
	}
	distribution, node := servers.Embedded(held)
	if distribution == "" {
		return "", nil
	}
	evidence, remedy := "node "+node+" is one of its servers", "Run Drover beside it with another --controller-name"
	if node == "" {
		evidence = "its Lease " + metav1.NamespaceSystem + "/" + distribution + " is fresh"
	}
	if distribution == "k3s" {
		remedy = "Start every k3s server with --disable-helm-controller, or run Drover beside it with another --controller-name"
	}
	return fmt.Sprintf("%s runs helm-controller inside itself, and %s. %s", distribution, evidence, remedy), nil
}

// Embedded returns the distribution that runs helm-controller inside itself, if any, given the Leases that are held.
// node is the server that shows it, and is empty if the distribution's Lease in kube-system does.
func (servers Servers) Embedded(held []types.NamespacedName) (distribution, node string) {
	for _, node := range slices.Sorted(maps.Keys(servers)) {
		if s := servers[node]; s.runsHelmController {
			return s.distribution, node
		}
	}
	// A distribution's Lease is held with or without helm-controller, so it counts only if no node says more.
	for _, distribution := range distributions {
		lease := types.NamespacedName{Namespace: metav1.NamespaceSystem, Name: distribution}
		if len(servers) == 0 && slices.Contains(held, lease) {
			return distribution, ""
		}
	}
	return "", ""
}

func (h *HelmControllers) setNode(name types.NamespacedName, node metav1.Object) {
	var s server
	if node != nil {
		s = serverOf(node)
	}
	servers := maps.Clone(*h.servers.Load())
	if servers[name.Name] == s {
		return
	}
	if servers[name.Name] = s; s == (server{}) {
		delete(servers, name.Name)
	}
	h.servers.Store(&servers)
	h.changed()
}

// serverOf reads the arguments that k3s and RKE2 note on each node, those of their configuration files included.
// It returns the zero value for a node that is not one of their servers.
func serverOf(node metav1.Object) server {
	for _, distribution := range distributions {
		var args []string
		err := json.Unmarshal([]byte(node.GetAnnotations()[distribution+".io/node-args"]), &args)
		if err != nil || len(args) == 0 || args[0] != "server" {
			continue
		}
		s := server{distribution: distribution, runsHelmController: true}
		for n, arg := range args {
			flag, value, hasValue := strings.Cut(strings.TrimLeft(arg, "-"), "=")
			if flag != "disable-helm-controller" {
				continue
			}
			if !hasValue && n+1 < len(args) {
				value = args[n+1]
			}
			disabled, notBoolean := strconv.ParseBool(value)
			s.runsHelmController = notBoolean == nil && !disabled
		}
		return s
	}
	return server{}
}
