package cluster

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

func TestEveryFieldIsImplementedOrReported(t *testing.T) {
	implemented := []string{"paused", "clientID", "kubeConfigSecret", "kubeConfigSecretNamespace", "templateValues", "agentNamespace", "redeployAgentGeneration"}
	for field := range reflect.TypeFor[fleet.ClusterSpec]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if slices.Contains(implemented, name) {
			continue
		}
		var spec fleet.ClusterSpec
		fill(reflect.ValueOf(&spec).Elem().FieldByIndex(field.Index))
		if !strings.HasPrefix(unsupported(&fleet.Cluster{Spec: spec}), name+":") {
			t.Errorf("a Cluster's %s is neither implemented nor reported", name)
		}
		spec.KubeConfigSecret = "kubeconfig"
		if text := unsupported(&fleet.Cluster{Spec: spec}); text != "" {
			t.Errorf("a pushed Cluster has no agent, and yet reports %q", text)
		}
	}
}

func TestEmptyAgentFieldsAreNotReported(t *testing.T) {
	spec := fleet.ClusterSpec{HostNetwork: new(false), AgentAffinity: &corev1.Affinity{}, AgentResources: &corev1.ResourceRequirements{}}
	if text := unsupported(&fleet.Cluster{Spec: spec}); text != "" {
		t.Errorf("fields that ask for nothing are reported: %s", text)
	}
}

// fill gives a value some content.
func fill(value reflect.Value) {
	switch value.Kind() {
	case reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		fill(value.Elem())
	case reflect.Struct:
		for i := range value.NumField() {
			fill(value.Field(i))
		}
	case reflect.Slice:
		value.Set(reflect.MakeSlice(value.Type(), 1, 1))
	case reflect.Bool:
		value.SetBool(true)
	case reflect.String:
		value.SetString("set")
	}
}
