package cluster

import (
	"reflect"
	"slices"
	"strings"
	"testing"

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
		switch value := reflect.ValueOf(&spec).Elem().FieldByIndex(field.Index); value.Kind() {
		case reflect.Pointer:
			value.Set(reflect.New(field.Type.Elem()))
		case reflect.Slice:
			value.Set(reflect.MakeSlice(field.Type, 1, 1))
		case reflect.Bool:
			value.SetBool(true)
		case reflect.String:
			value.SetString("set")
		}
		if !strings.HasPrefix(unsupported(&fleet.Cluster{Spec: spec}), name+":") {
			t.Errorf("a Cluster's %s is neither implemented nor reported", name)
		}
	}
}
