package controllers

import (
	"time"

	"github.com/drover-io/drover/pkg/internal/base/isolate"
)

// RenderLimits bound the loading or rendering of one chart, and one kustomize build.
type RenderLimits struct {
	// Timeout is 30 seconds if it is zero.
	Timeout time.Duration
	// Memory is in bytes: 512 MiB if it is zero, and at least 64 MiB.
	Memory int64
}

// IsolateRendering has charts and kustomizations loaded and rendered in child processes, which are
// stopped at the limits. Without it they run in the host's process, where one bad chart can hang or end it.
//
// Call it first in main, before flags are parsed. A child is the host's own binary, started with
// the argument render-worker, and in a child this call never returns.
func IsolateRendering(limits RenderLimits) { isolate.Enable(isolate.Limits(limits)) }
