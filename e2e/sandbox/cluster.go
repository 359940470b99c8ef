package sandbox

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Without the last three, the roles admin, edit and view are empty, and claims and volumes never finish deleting.
var controllers = []string{
	"namespace", "garbagecollector", "serviceaccount-token",
	"clusterrole-aggregation", "pvc-protection", "pv-protection",
}

// A Cluster is an API server with RBAC and service-account tokens, its
// controller manager, and a stand-in for the nodes.
type Cluster struct {
	Name string
	// URL is the API server's address, and Token an administrator's bearer token.
	URL, Token string
	// KubeconfigFile is the path of an administrator's kubeconfig.
	KubeconfigFile string

	// Config, Client and Dynamic act as the administrator, without a rate limit.
	Config  *rest.Config
	Client  kubernetes.Interface
	Dynamic dynamic.Interface

	// APIServer's Args can be changed before Restart.
	APIServer *Process

	sandbox           *Sandbox
	etcdPrefix        string
	controllerManager *Process
	mapper            *restmapper.DeferredDiscoveryRESTMapper
	workloads         *workloads
	stop              context.CancelFunc
}

// StartCluster starts an empty cluster. Flags are added to the API server's.
func (s *Sandbox) StartCluster(ctx context.Context, name string, flags ...string) (*Cluster, error) {
	addr, err := FreeAddr()
	if err != nil {
		return nil, err
	}
	c := &Cluster{Name: name, URL: "https://" + addr, Token: rand.Text(), sandbox: s}
	dir := s.file(name)
	c.KubeconfigFile = filepath.Join(dir, "kubeconfig")
	if err := c.writeFiles(dir); err != nil {
		return nil, err
	}
	if err := c.connect(); err != nil {
		return nil, err
	}
	c.prepare(dir, addr, flags)

	var life context.Context
	life, c.stop = context.WithCancel(s.ctx)
	if err = c.Resume(ctx); err == nil {
		err = c.controllerManager.Start()
	}
	if err == nil {
		c.workloads, err = startWorkloads(life, c.Client)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) writeFiles(dir string) error {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	for name, data := range map[string][]byte{
		"kubeconfig":   c.Kubeconfig(),
		"ca.crt":       c.sandbox.CA.PEM,
		"tls.crt":      c.sandbox.serving.Cert,
		"tls.key":      c.sandbox.serving.Key,
		"accounts.key": c.sandbox.CA.Issue("accounts").Key,
		"tokens.csv":   []byte(c.Token + ",admin,admin,system:masters\n"),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) connect() error {
	c.Config = &rest.Config{
		Host: c.URL, BearerToken: c.Token, TLSClientConfig: rest.TLSClientConfig{CAData: c.sandbox.CA.PEM},
		QPS: -1, UserAgent: "sandbox", WarningHandler: rest.NoWarnings{},
	}
	var err error
	if c.Client, err = kubernetes.NewForConfig(c.Config); err != nil {
		return err
	}
	c.mapper = restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(c.Client.Discovery()))
	c.Dynamic, err = dynamic.NewForConfig(c.Config)
	return err
}

func (c *Cluster) prepare(dir, addr string, flags []string) {
	s := c.sandbox
	host, port, _ := net.SplitHostPort(addr)
	in := func(name string) string { return filepath.Join(dir, name) }
	c.etcdPrefix = "/" + filepath.Base(dir)
	c.APIServer = s.Command(c.Name+"-apiserver", s.apiServer, append([]string{
		"--etcd-servers=" + s.etcdURL, "--etcd-prefix=" + c.etcdPrefix,
		"--bind-address=" + host, "--advertise-address=" + host, "--secure-port=" + port,
		"--tls-cert-file=" + in("tls.crt"), "--tls-private-key-file=" + in("tls.key"),
		"--client-ca-file=" + in("ca.crt"), "--token-auth-file=" + in("tokens.csv"),
		"--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + in("accounts.key"),
		"--service-account-signing-key-file=" + in("accounts.key"),
		"--service-cluster-ip-range=10.96.0.0/16",
		// No controller makes each namespace's default account, which this plugin demands of pods.
		"--disable-admission-plugins=ServiceAccount",
		"--endpoint-reconciler-type=none",
		"--enable-priority-and-fairness=false", "--max-requests-inflight=0", "--max-mutating-requests-inflight=0",
		"--etcd-count-metric-poll-period=0", "--etcd-db-metric-poll-interval=0",
		"--profiling=false",
	}, flags...)...)
	c.controllerManager = s.Command(c.Name+"-controller-manager", s.controllerManager,
		"--kubeconfig="+c.KubeconfigFile, "--controllers="+strings.Join(controllers, ","),
		"--service-account-private-key-file="+in("accounts.key"), "--root-ca-file="+in("ca.crt"),
		"--leader-elect=false", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=1000")
	c.APIServer.Env = []string{lazyGC}
	c.controllerManager.Env = []string{lazyGC}
}

// Close ends the cluster for good.
func (c *Cluster) Close() {
	c.stop()
	c.controllerManager.Kill()
	c.APIServer.Kill()
}

// Halt kills the API server. Its data stays for Resume.
func (c *Cluster) Halt() { c.APIServer.Kill() }

// Freeze suspends the API server until Resume: connections stay open, and nothing is answered.
func (c *Cluster) Freeze() { c.APIServer.Signal(syscall.SIGSTOP) }

// Resume ends a Halt or a Freeze, and waits until the API server is ready.
func (c *Cluster) Resume(ctx context.Context) error {
	c.APIServer.Signal(syscall.SIGCONT)
	if err := c.APIServer.Start(); err != nil {
		return err
	}
	return c.APIServer.Await(ctx, func(ctx context.Context) error {
		if err := c.Client.CoreV1().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error(); err != nil {
			return err
		}
		// The built-in namespaces arrive a moment after readiness, this one last.
		_, err := c.Client.CoreV1().Namespaces().Get(ctx, metav1.NamespaceDefault, metav1.GetOptions{})
		return err
	})
}

// Restart kills the API server and starts it again on the same address and data.
func (c *Cluster) Restart(ctx context.Context) error {
	c.Halt()
	return c.Resume(ctx)
}

// CA returns the certificate that signed the API server's, in PEM.
func (c *Cluster) CA() []byte { return c.sandbox.CA.PEM }

// Kubeconfig returns a self-contained kubeconfig of the administrator.
func (c *Cluster) Kubeconfig() []byte { return c.KubeconfigFor(c.URL, c.Token) }

// KubeconfigFor returns a kubeconfig for this cluster at another address, or with another token.
func (c *Cluster) KubeconfigFor(url, token string) []byte {
	return must(clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{c.Name: {Server: url, CertificateAuthorityData: c.CA()}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{c.Name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{c.Name: {Cluster: c.Name, AuthInfo: c.Name}},
		CurrentContext: c.Name,
	}))
}

// AccountToken returns a bearer token of an existing ServiceAccount.
func (c *Cluster) AccountToken(ctx context.Context, namespace, name string) (string, error) {
	request, err := c.Client.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("requesting a token for %s/%s: %w", namespace, name, err)
	}
	return request.Status.Token, nil
}
