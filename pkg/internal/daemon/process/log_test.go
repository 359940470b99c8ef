package process

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/klog/v2"
)

func TestClientErrorsAreWarnedOfOnce(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var out strings.Builder
	if _, err := NewLog(ctx, &out, "text", false); err != nil {
		t.Fatal(err)
	}
	client := klog.FromContext(ctx)
	for i := range 3 {
		utilruntime.HandleErrorWithContext(ctx, fmt.Errorf("refused at version %d", i), "Failed to watch", "type", "*v1.Secret", "object", "hunter2")
		client.Error(errors.New("no such namespace"), "Error creating lease", "lock", "missing/drover-fleet")
	}
	client.Info("Attempting to acquire")
	client.Error(fmt.Errorf("get: %w", context.Canceled), "Cancelled")
	client.Error(errNotItsTurn, "Standing by")
	stop()
	client.Error(errors.New("broadcaster already stopped"), "Stopping")

	want := []string{"Failed to watch (*v1.Secret): refused at version 0", "Error creating lease (missing/drover-fleet): no such namespace"}
	lines := strings.Split(strings.TrimSpace(out.String()), "\n")
	if len(lines) != len(want) || strings.Contains(out.String(), "hunter2") {
		t.Fatalf("the log is:\n%s", out.String())
	}
	for i, line := range lines {
		if !strings.Contains(line, "level=warning") || !strings.Contains(line, want[i]) {
			t.Errorf("%q is no warning of %q", line, want[i])
		}
	}
}
