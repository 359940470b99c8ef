package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-io/drover/pkg/internal/base/naming"
)

// installation returns the name under which the server holds its Clusters' Leases downstream.
//
// It cannot come from the management cluster's objects, which a copy made from an etcd snapshot shares. So it
// stands for where the server runs: the address that its API server advertises, and the machine since its boot.
// A server that restarts in the same place knows its Leases at once. Any other first asks whether their holder still runs.
func (d *deployers) installation(ctx context.Context) (string, error) {
	if name := d.installationName.Load(); name != nil {
		return *name, nil
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	var api metav1.APIVersions
	body, err := d.K8s.CoreV1().RESTClient().Get().AbsPath("/api").SetHeader("Accept", "application/json").DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(body, &api)
	}
	if err != nil {
		return "", fmt.Errorf("asking the management cluster for its address: %w", err)
	}
	// Only Linux has this file.
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	parts := []string{string(boot)}
	for _, address := range api.ServerAddressByClientCIDRs {
		parts = append(parts, address.ServerAddress)
	}
	d.installationName.CompareAndSwap(nil, new("server-"+naming.Hash(parts...)[:16]))
	return *d.installationName.Load(), nil
}
