package agent

import (
	"maps"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/drover-io/drover/pkg/internal/controllers/registration"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/kube/downstream"
)

// Keys of the credential's Secret, beside those of the answer that it was made from.
const (
	keyKubeconfig   = "kubeconfig"
	keyRegistration = "registration"
)

// A credential is an agent's way into the management cluster.
type credential struct {
	data   map[string][]byte
	config *rest.Config
	// cluster is empty if the Secret holds nothing but a kubeconfig.
	cluster types.NamespacedName
}

func credentialOf(data map[string][]byte) (*credential, error) {
	config, err := downstream.ParseKubeconfig(data[keyKubeconfig])
	if err != nil {
		return nil, err
	}
	return &credential{
		data: data, config: config,
		cluster: types.NamespacedName{
			Namespace: string(data[registration.KeyClusterNamespace]), Name: string(data[registration.KeyClusterName]),
		},
	}, nil
}

// newCredential makes a credential of a token, and of the names that go with it in data.
func newCredential(address registration.Address, token string, data map[string][]byte) (*credential, error) {
	const name = "management"
	kubeconfig, err := clientcmd.Write(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{name: {
			Server: address.URL, CertificateAuthorityData: []byte(address.CA),
			InsecureSkipTLSVerify: address.InsecureSkipTLSVerify,
		}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
		Contexts: map[string]*clientcmdapi.Context{name: {
			Cluster: name, AuthInfo: name, Namespace: string(data[registration.KeyDeploymentNamespace]),
		}},
		CurrentContext: name,
	})
	if err != nil {
		return nil, err
	}
	all := map[string][]byte{}
	maps.Copy(all, data)
	delete(all, registration.KeyToken)
	all[keyKubeconfig] = kubeconfig
	return credentialOf(all)
}

func (c *credential) address() registration.Address {
	return registration.Address{URL: c.config.Host, CA: string(c.config.CAData), InsecureSkipTLSVerify: c.config.Insecure}
}

// namespace returns the cluster namespace as the Secret or its kubeconfig gives it, or "".
func (c *credential) namespace() string {
	if name := c.data[registration.KeyDeploymentNamespace]; len(name) > 0 {
		return string(name)
	}
	// Both succeeded when the credential was made.
	clean, _ := values.Normalize(c.data[keyKubeconfig])
	file, _ := clientcmd.Load(clean)
	if current := file.Contexts[file.CurrentContext]; current != nil && current.Namespace != "default" {
		return current.Namespace
	}
	return ""
}
