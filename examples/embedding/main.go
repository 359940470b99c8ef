// Embedding is a small host in Rancher's style that runs Drover inside its own process.
//
// It has its own factory, its own election and its own Go type for Fleet's Cluster.
// "Embed Drover" in docs/development.md explains the calls.
package main

import (
	"context"
	"flag"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/rancher/wrangler/v3/pkg/leader"
	"github.com/sirupsen/logrus"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/drover-io/drover/pkg/controllers"
)

const (
	leaseName = "example-host"
	grace     = 5 * time.Second
)

func main() {
	// This comes first: the processes that render charts are this same program, and go no further.
	controllers.IsolateRendering(controllers.RenderLimits{})

	flags := flag.NewFlagSet("embedding", flag.ExitOnError)
	kubeconfig := flags.String("kubeconfig", os.Getenv("KUBECONFIG"), "the kubeconfig file")
	listen := flags.String("listen", "127.0.0.1:8080", "the address of /readyz, /metrics and /webhook")
	debug := flags.Bool("debug", false, "put the global logger at debug level")
	_ = flags.Parse(os.Args[1:]) // it exits on an error
	if *debug {
		logrus.SetLevel(logrus.DebugLevel)
	}
	if err := run(*kubeconfig, *listen); err != nil {
		logrus.Fatal(err)
	}
}

func run(kubeconfig, listen string) error {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	k8s, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	h, err := newHost(config)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go stopOnSignal(&h.tasks, cancel)

	// Every replica installs the CRDs, starts its factory and serves HTTP.
	if err := h.installCRDs(ctx); err != nil {
		return err
	}
	if err := h.factory.Start(ctx, workers); err != nil {
		return err
	}
	webhooks, err := controllers.Webhooks(ctx, controllers.Options{Config: config})
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("POST /webhook", webhooks)
	mux.Handle("GET /metrics", promhttp.HandlerFor(h.metrics, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /readyz", func(http.ResponseWriter, *http.Request) {})
	server := &http.Server{Addr: listen, Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	go func() { logrus.Fatal(server.ListenAndServe()) }()

	// Wrangler exits the process when the Lease is lost, or ctx ends.
	leader.RunOrDie(ctx, "kube-system", leaseName, k8s, func(ctx context.Context) {
		if err := h.lead(ctx); err != nil {
			logrus.Fatal(err)
		}
	})
	return nil
}

// stopOnSignal lets Helm operations end before the Lease is given up.
func stopOnSignal(tasks *controllers.Tasks, cancel func()) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	<-signals
	ctx, done := context.WithTimeout(context.Background(), grace)
	defer done()
	tasks.Finish(ctx)
	cancel()
}
