// Package process holds what the server and the agent do alike as programs:
// logging, serving probes and metrics, and leading.
package process

import (
	"context"
	"fmt"
	"io"
	"log"

	"github.com/go-logr/logr"
	lassolog "github.com/rancher/lasso/pkg/log"
	"github.com/sirupsen/logrus"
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
