package source

import "context"

// ReasonDigestMismatch is the reason of the Warning Event for a chart whose index gives another digest.
const ReasonDigestMismatch = "ChartDigestMismatch"

type warningsKey struct{}

// WithWarnings returns a context under which a chart that differs from its index's digest is reported to warn,
// on the caller's own goroutine. A cached chart is reported as a fresh one is.
func WithWarnings(ctx context.Context, warn func(message string)) context.Context {
	return context.WithValue(ctx, warningsKey{}, warn)
}

func warn(ctx context.Context, message string) {
	if report, ok := ctx.Value(warningsKey{}).(func(string)); ok {
		report(message)
	}
}
