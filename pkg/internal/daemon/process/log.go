// Package process holds what the server and the agent do alike as programs:
// logging, serving probes and metrics, and leading.
package process

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	lassolog "github.com/rancher/lasso/pkg/log"
	"github.com/sirupsen/logrus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/klog/v2"
)

// NewLog returns the process's logger, and routes the libraries' own logs through it. format is text or json.
// Once ctx has ended, the libraries' errors are taken to come of stopping.
func NewLog(ctx context.Context, out io.Writer, format string, debug bool) (*logrus.Entry, error) {
	logger := logrus.New()
	switch format {
	case "text":
		logger.SetFormatter(&logrus.TextFormatter{FullTimestamp: true})
	case "json":
		logger.SetFormatter(&logrus.JSONFormatter{})
	default:
		return nil, fmt.Errorf("--log-format is %q: choose text or json", format)
	}
	logger.SetOutput(out)
	if debug {
		logger.SetLevel(logrus.DebugLevel)
	}

	// The global logger stays above debug level, where Wrangler prints whole objects.
	logrus.SetOutput(out)
	logrus.SetFormatter(logger.Formatter)
	logrus.SetLevel(logrus.WarnLevel)
	lassolog.Infof, lassolog.Debugf, lassolog.Errorf = logger.Debugf, logger.Tracef, logger.Warnf
	klog.SetLogger(logr.New(newClientLog(ctx, logger)))
	// Helm warns through the standard library's logger, and quotes values when it does.
	log.SetOutput(io.Discard)
	return logrus.NewEntry(logger), nil
}

// warnAgain is how long an error that keeps coming is not repeated.
const warnAgain = 5 * time.Minute

// clientLog takes client-go's log. Its errors are the only sign of a Lease that cannot be had or
// a cache that cannot be filled, so they are warnings. The rest is for debugging.
type clientLog struct {
	logr.LogSink
	running context.Context
	logger  *logrus.Logger
	warned  *utilcache.Expiring
}

func newClientLog(running context.Context, logger *logrus.Logger) *clientLog {
	debug := funcr.New(func(_, args string) { logger.Debug("client-go: ", args) }, funcr.Options{})
	return &clientLog{LogSink: debug.GetSink(), running: running, logger: logger, warned: utilcache.NewExpiring()}
}

// Error implements logr.LogSink.
func (l *clientLog) Error(err error, message string, keysAndValues ...any) {
	subject := message
	for i := 0; i+1 < len(keysAndValues); i += 2 {
		// These name a Lease and a cache. Other keys may hold whole objects.
		if key := keysAndValues[i]; key == "lock" || key == "type" {
			subject += fmt.Sprintf(" (%v)", keysAndValues[i+1])
		}
	}
	// An error's text is no key, since it may hold a port or a resource version.
	switch {
	case l.running.Err() != nil || isRoutine(err) || l.isRepeated(subject+string(apierrors.ReasonForError(err))):
		l.LogSink.Error(err, message, keysAndValues...)
	case err == nil:
		l.logger.Warn(subject)
	default:
		l.logger.Warnf("%s: %v", subject, err)
	}
}

// isRoutine reports whether an error comes of ending a watch, or of standing by while another replica leads.
func isRoutine(err error) bool {
	return errors.Is(err, context.Canceled) || errors.Is(err, errNotItsTurn) ||
		apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
}

func (l *clientLog) isRepeated(key string) bool {
	_, repeated := l.warned.Get(key)
	if !repeated {
		l.warned.Set(key, true, warnAgain)
	}
	return repeated
}
