// Package sandbox runs real Kubernetes control planes, chart servers and Drover
// itself on the loopback interface, for the tests, the demo and the benchmarks.
//
// There is no kubelet and no scheduler: the sandbox writes the status of
// workloads itself, and no container ever runs.
package sandbox

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// The control plane has little live memory, so collecting less often is a cheap way to save CPU.
const lazyGC = "GOGC=300"

// A Sandbox is one etcd, and the clusters that keep their data in it.
type Sandbox struct {
	// Dir holds data, logs and kubeconfigs. It is removed when the sandbox ends.
	Dir string
	// CA signs the certificates of every API server and proxy.
	CA *Authority
	// Etcd holds the data of every cluster.
	Etcd *Process

	apiServer, controllerManager string
	etcdURL                      string
	serving                      KeyPair
	group                        *group
	serial                       atomic.Int64

	ctx   context.Context
	stop  context.CancelFunc
	close sync.Once
}

// Start finds the programs, reporting slow steps to progress, and starts etcd.
// Every process ends with Close, or with this program, however that ends.
func Start(ctx context.Context, progress io.Writer) (*Sandbox, error) {
	etcd, err := Etcd.Find(ctx, progress)
	if err != nil {
		return nil, err
	}
	if err := checkEtcd(ctx, etcd); err != nil {
		return nil, err
	}
	s := &Sandbox{CA: NewAuthority()}
	s.serving = s.CA.Issue("sandbox")
	if s.apiServer, err = APIServer.Find(ctx, progress); err != nil {
		return nil, err
	}
	if s.controllerManager, err = ControllerManager.Find(ctx, progress); err != nil {
		return nil, err
	}
	if s.Dir, err = os.MkdirTemp("", "drover-sandbox-"); err != nil {
		return nil, err
	}
	if s.group, err = newGroup(s.Dir); err != nil {
		_ = os.Remove(s.Dir)
		return nil, err
	}
	s.ctx, s.stop = context.WithCancel(context.Background())
	if err := s.startEtcd(ctx, etcd); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Sandbox) startEtcd(ctx context.Context, path string) error {
	client, err := FreeAddr()
	if err != nil {
		return err
	}
	peer, err := FreeAddr()
	if err != nil {
		return err
	}
	s.etcdURL = "http://" + client
	etcd := s.Command("etcd", path,
		"--data-dir="+s.file("etcd"),
		"--listen-client-urls="+s.etcdURL, "--advertise-client-urls="+s.etcdURL,
		"--listen-peer-urls=http://"+peer, "--initial-advertise-peer-urls=http://"+peer,
		"--initial-cluster=default=http://"+peer,
		"--unsafe-no-fsync", "--quota-backend-bytes=8589934592", "--log-level=error")
	etcd.Env, s.Etcd = []string{lazyGC}, etcd
	if err := etcd.Start(); err != nil {
		return err
	}
	return etcd.Await(ctx, func(ctx context.Context) error { return probe(ctx, s.etcdURL+"/health") })
}

// StartClusters starts several clusters at once.
func (s *Sandbox) StartClusters(ctx context.Context, names ...string) ([]*Cluster, error) {
	clusters := make([]*Cluster, len(names))
	starts, ctx := errgroup.WithContext(ctx)
	for i, name := range names {
		starts.Go(func() (err error) {
			clusters[i], err = s.StartCluster(ctx, name)
			return err
		})
	}
	return clusters, starts.Wait()
}

// Close ends every process and removes Dir.
func (s *Sandbox) Close() {
	s.close.Do(func() {
		s.stop()
		s.group.close()
	})
}

// file returns a path in Dir that no other call returns.
func (s *Sandbox) file(name string) string {
	return filepath.Join(s.Dir, fmt.Sprintf("%d-%s", s.serial.Add(1), name))
}

// WriteFile stores data in a new file in Dir, and returns its path.
func (s *Sandbox) WriteFile(name string, data []byte) (string, error) {
	path := s.file(name)
	return path, os.WriteFile(path, data, 0o600)
}

func probe(ctx context.Context, url string) error {
	_, err := fetch(ctx, url)
	return err
}

func fetch(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s answers %s: %s", url, response.Status, body)
	}
	return body, err
}
