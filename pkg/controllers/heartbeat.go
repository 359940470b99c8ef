package controllers

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-io/drover/pkg/internal/controllers/helmchart"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/heartbeat"
)

// registerHeartbeat starts the heartbeat from a handler, since none runs before the caches are filled,
// or in a transaction that was rolled back. Every cluster has a namespace to call it for.
func registerHeartbeat(ctx context.Context, core *clients.Core, options Options) {
	var scopes []heartbeat.Scope
	if serves(options.APIs, Fleet) {
		scopes = append(scopes, heartbeat.Scope{Group: groups[Fleet]})
	}
	if serves(options.APIs, HelmChart) {
		scopes = append(scopes, heartbeat.Scope{
			Group: groups[HelmChart], Namespace: options.HelmChart.Namespace,
			Controller: cmp.Or(options.HelmChart.ControllerName, helmchart.DefaultName),
		})
	}
	sender := heartbeat.NewSender(ctx, core.K8s, core.Log, options.HeartbeatLifetime, scopes...)
	if options.Tasks != nil {
		options.Tasks.heartbeat.Store(sender)
	}
	core.Namespaces.OnChange(ctx, "drover-heartbeat", func(_ string, ns *corev1.Namespace) (*corev1.Namespace, error) {
		sender.Start()
		return ns, nil
	})
}
