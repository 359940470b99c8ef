package controllers

import (
	"cmp"
	"context"

	"github.com/drover-io/drover/pkg/internal/controllers/helmchart"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/heartbeat"
)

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
	core.OnceSynced(ctx, sender.Start)
}
