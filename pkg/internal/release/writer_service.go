package release

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

// A dry run allocates no ports or addresses, so it passes a Service that a real create would refuse.

// isImmutableInService reports whether a refused field of a Service can be one that may not change.
func isImmutableInService(field string) bool {
	name, _, _ := strings.Cut(strings.TrimPrefix(field, "spec."), "[")
	return slices.Contains([]string{
		"clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy", "loadBalancerClass", "healthCheckNodePort",
	}, name)
}

// checkAllocations says why the cluster would not give a new Service the addresses and the health check port that it
// asks for.
func (w writer) checkAllocations(want item, live *unstructured.Unstructured) error {
	var service corev1.Service
	asked := withoutAllocations(want, live)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(asked.Object, &service); err != nil {
		return fault.Permanent("%w", err)
	}
	held, _, _ := unstructured.NestedInt64(live.Object, "spec", "healthCheckNodePort")
	if port := int64(service.Spec.HealthCheckNodePort); port != 0 && held != 0 && port != held {
		// An update allocates node ports before it is validated, and then fails over the immutable field. So this
		// changes nothing.
		probe := fmt.Appendf(nil, `[{"op":"add","path":"/spec/healthCheckNodePort","value":%d},`+
			`{"op":"add","path":"/spec/ports/0/nodePort","value":%[1]d}]`, port)
		_, err := w.objects.patch(want, types.JSONPatchType, probe)
		if !apierrors.IsInvalid(err) {
			return err
		}
		for _, cause := range causesOf(err) {
			if strings.HasSuffix(cause.Field, ".nodePort") {
				return fault.Permanent("it is invalid: spec.healthCheckNodePort: %s", cause.Message)
			}
		}
	}

	addresses := slices.DeleteFunc(append(service.Spec.ClusterIPs, service.Spec.ClusterIP), func(address string) bool {
		return address == "" || address == corev1.ClusterIPNone
	})
	if len(addresses) == 0 {
		return nil
	}
	// The release's account may see only its own namespace. It learns no more than a real create would tell it.
	others, err := w.objects.connection.Own.Core.Services("").List(w.ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("checking that its address is free: %w", err)
	}
	for _, other := range others.Items {
		for _, address := range other.Spec.ClusterIPs {
			if other.UID != live.GetUID() && slices.Contains(addresses, address) {
				return fault.Permanent("it is invalid: spec.clusterIP: %s is already allocated", address)
			}
		}
	}
	return nil
}

// withoutAllocations leaves out the address and ports that the old Service holds, for which a dry run of the new one
// would be refused.
func withoutAllocations(want item, live *unstructured.Unstructured) item {
	probe := want.clone()
	if want.kind() != kindService {
		return probe
	}
	spec, liveSpec := mapAt(probe.Object, "spec"), mapAt(live.Object, "spec")
	if address, _ := spec["clusterIP"].(string); address != corev1.ClusterIPNone && address == liveSpec["clusterIP"] {
		delete(spec, "clusterIP")
		delete(spec, "clusterIPs")
	}
	if number, ok := spec["healthCheckNodePort"].(int64); ok && number == liveSpec["healthCheckNodePort"] {
		delete(spec, "healthCheckNodePort")
	}
	for _, element := range listAt(spec, "ports") {
		port, _ := element.(map[string]any)
		number, ok := port["nodePort"].(int64)
		if ok && entryWith(listAt(liveSpec, "ports"), map[string]any{"nodePort": number}) != nil {
			delete(port, "nodePort")
		}
	}
	return probe
}
