package connection

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/drover-io/drover/pkg/internal/kube/downstream"
)

// DefaultHelmController is the name that helm-controller answers to unless it is given another, and always in k3s and RKE2.
const DefaultHelmController = "helm-controller"

// distributions run helm-controller inside their servers, under a Lease of their own name.
var distributions = []string{"k3s", "rke2"}

// HelmControllerSigns is what a cluster shows of running helm-controllers.
type HelmControllerSigns struct {
	// Leases holds when each Lease that is held runs out.
	Leases map[types.NamespacedName]time.Time
	// Servers holds the server nodes of k3s and RKE2, by name.
	Servers map[string]Server
}

// Server is a node that runs a distribution's control plane.
type Server struct {
	Distribution string
	// RunsHelmController is false if it was started with --disable-helm-controller.
	RunsHelmController bool
}

// ServerOf reads the arguments that k3s and RKE2 note on each node, those of their configuration files included.
func ServerOf(node metav1.Object) (Server, bool) {
	for _, distribution := range distributions {
		var args []string
		if json.Unmarshal([]byte(node.GetAnnotations()[distribution+".io/node-args"]), &args) != nil || len(args) == 0 || args[0] != "server" {
			continue
		}
		server := Server{Distribution: distribution, RunsHelmController: true}
		for n, arg := range args {
			flag, value, hasValue := strings.Cut(strings.TrimLeft(arg, "-"), "=")
			if flag != "disable-helm-controller" {
				continue
			}
			if !hasValue && n+1 < len(args) {
				value = args[n+1]
			}
			disabled, notBoolean := strconv.ParseBool(value)
			server.RunsHelmController = notBoolean == nil && !disabled
		}
		return server, true
	}
	return Server{}, false
}

// heldUntil returns when a Lease runs out, which is the zero time if nobody holds it.
func heldUntil(lease *coordinationv1.Lease) time.Time {
	spec := lease.Spec
	if ptr.Deref(spec.HolderIdentity, "") == "" || spec.RenewTime == nil {
		return time.Time{}
	}
	return spec.RenewTime.Add(time.Duration(ptr.Deref(spec.LeaseDurationSeconds, usualDuration)) * time.Second)
}

func (s HelmControllerSigns) held(namespace, name string) bool {
	return time.Now().Before(s.Leases[types.NamespacedName{Namespace: namespace, Name: name}])
}

// Serving says why a helm-controller of the given name is taken to serve a namespace's HelmCharts, and is
// empty if none is. One that watches a single namespace has its Lease there, so no tenant can hold up another.
func (s HelmControllerSigns) Serving(name, namespace string) string {
	for _, home := range []string{metav1.NamespaceSystem, namespace} {
		if s.held(home, name+"-lock") {
			return fmt.Sprintf("helm-controller is still running: its Lease %s/%s-lock is fresh. "+
				"Stop it, or run Drover beside it with another --controller-name", home, name)
		}
	}
	if name != DefaultHelmController {
		return ""
	}
	for _, node := range slices.Sorted(maps.Keys(s.Servers)) {
		if server := s.Servers[node]; server.RunsHelmController {
			return embeddedIn(server.Distribution, "node "+node+" is one of its servers")
		}
	}
	// The Lease is held with or without helm-controller, so it counts only if no node says more.
	for _, distribution := range distributions {
		if len(s.Servers) == 0 && s.held(metav1.NamespaceSystem, distribution) {
			return embeddedIn(distribution, "its Lease kube-system/"+distribution+" is fresh")
		}
	}
	return ""
}

func embeddedIn(distribution, sign string) string {
	remedy := "Run Drover beside it with another --controller-name"
	if distribution == "k3s" {
		remedy = "Start every k3s server with --disable-helm-controller, or run Drover beside it with another --controller-name"
	}
	return fmt.Sprintf("%s runs helm-controller inside itself, and %s. %s", distribution, sign, remedy)
}

// HelmControllers follows the signs on one cluster.
type HelmControllers struct {
	mirrors []*downstream.Mirror
	changed func()

	mu    sync.Mutex
	signs HelmControllerSigns
	timer *time.Timer
}

// WatchHelmControllers follows the helm-controllers of the given name and of the default one until ctx ends, and with
// embedded also those inside k3s and RKE2. It calls changed when one may have started or stopped.
func WatchHelmControllers(ctx context.Context, connection *downstream.Connection, name string, embedded bool, changed func()) *HelmControllers {
	h := &HelmControllers{
		changed: changed,
		signs:   HelmControllerSigns{Leases: map[types.NamespacedName]time.Time{}, Servers: map[string]Server{}},
	}
	watch := func(query downstream.Query, set func(types.NamespacedName, metav1.Object)) {
		h.mirrors = append(h.mirrors, connection.Mirror(ctx, query, &setSink{set: set, known: map[types.NamespacedName]bool{}}))
	}
	leases := coordinationv1.SchemeGroupVersion.WithResource("leases")
	for _, name := range slices.Compact([]string{name, DefaultHelmController}) {
		watch(downstream.Query{Resource: leases, Fields: "metadata.name=" + name + "-lock"}, h.setLease)
	}
	if embedded {
		for _, name := range distributions {
			watch(downstream.Query{Resource: leases, Namespace: metav1.NamespaceSystem, Fields: "metadata.name=" + name}, h.setLease)
		}
		watch(downstream.Query{Resource: corev1.SchemeGroupVersion.WithResource("nodes"), MetadataOnly: true}, h.setNode)
	}
	return h
}

// Serving is that of the signs, once they are known.
func (h *HelmControllers) Serving(ctx context.Context, name, namespace string) (string, error) {
	for _, mirror := range h.mirrors {
		// Without the right to look there is no telling, and no reason to stop for good.
		if err := mirror.Wait(ctx); err != nil && !apierrors.IsForbidden(err) {
			return "", fmt.Errorf("finding out whether helm-controller runs: %w", err)
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.signs.Serving(name, namespace), nil
}

func (h *HelmControllers) setLease(name types.NamespacedName, obj metav1.Object) {
	var lease coordinationv1.Lease
	if obj != nil && runtime.DefaultUnstructuredConverter.FromUnstructured(obj.(*unstructured.Unstructured).Object, &lease) != nil {
		return
	}
	h.editLeases(func() { h.signs.Leases[name] = heldUntil(&lease) })
}

// editLeases drops the Leases that have run out, and comes back when the next one does.
func (h *HelmControllers) editLeases(edit func()) {
	h.mu.Lock()
	before := maps.Clone(h.signs.Leases)
	edit()
	leases := h.signs.Leases
	maps.DeleteFunc(leases, func(_ types.NamespacedName, expiry time.Time) bool { return !time.Now().Before(expiry) })
	if h.timer != nil {
		h.timer.Stop()
	}
	if len(leases) > 0 {
		first := slices.MinFunc(slices.Collect(maps.Values(leases)), time.Time.Compare)
		h.timer = time.AfterFunc(time.Until(first), func() { h.editLeases(func() {}) })
	}
	same := maps.EqualFunc(before, leases, func(_, _ time.Time) bool { return true })
	h.mu.Unlock()
	if !same {
		h.changed()
	}
}

func (h *HelmControllers) setNode(name types.NamespacedName, node metav1.Object) {
	var server Server
	if node != nil {
		server, _ = ServerOf(node)
	}
	h.mu.Lock()
	same := h.signs.Servers[name.Name] == server
	if h.signs.Servers[name.Name] = server; server == (Server{}) {
		delete(h.signs.Servers, name.Name)
	}
	h.mu.Unlock()
	if !same {
		h.changed()
	}
}

// setSink passes each object of a mirror to set, and nil for one that is gone.
type setSink struct {
	set func(types.NamespacedName, metav1.Object)
	// known holds the objects that exist. Those that the list under way has not shown yet are false.
	known map[types.NamespacedName]bool
}

func (s *setSink) BeginList() {
	for name := range s.known {
		s.known[name] = false
	}
}

func (s *setSink) Put(obj metav1.Object) {
	name := types.NamespacedName{Namespace: obj.GetNamespace(), Name: obj.GetName()}
	s.known[name] = true
	s.set(name, obj)
}

func (s *setSink) EndList(uint64) {
	for name, listed := range s.known {
		if !listed {
			s.Delete(&metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name})
		}
	}
}

func (s *setSink) Delete(obj metav1.Object) {
	name := types.NamespacedName{Namespace: obj.GetNamespace(), Name: obj.GetName()}
	delete(s.known, name)
	s.set(name, nil)
}
