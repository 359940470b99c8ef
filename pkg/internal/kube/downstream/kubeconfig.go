package downstream

import (
	"errors"
	"fmt"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/credential"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// ParseKubeconfig reads a kubeconfig that a user supplied. It refuses one that would
// run a program or read a file, and its errors quote nothing of the content.
func ParseKubeconfig(data []byte) (*rest.Config, error) {
	data, err := values.Normalize(data)
	if err != nil {
		return nil, err
	}
	file, err := clientcmd.Load(data)
	if err != nil {
		return nil, errors.New("it is not a kubeconfig: the YAML does not parse, or has another shape")
	}
	if file.CurrentContext == "" && len(file.Contexts) == 1 {
		for name := range file.Contexts {
			file.CurrentContext = name
		}
	}
	current := file.Contexts[file.CurrentContext]
	if current == nil {
		return nil, errors.New("its current-context names none of its contexts")
	}
	cluster := file.Clusters[current.Cluster]
	if cluster == nil || cluster.Server == "" {
		return nil, errors.New("its current context names no cluster with a server")
	}

	type use struct {
		field string
		set   bool
	}
	uses := []use{{"certificate-authority", cluster.CertificateAuthority != ""}}
	if user := file.AuthInfos[current.AuthInfo]; user != nil {
		if user.Exec != nil {
			return nil, fmt.Errorf("it uses exec, which would run a program on the server: remove that, "+
				"and name one of the operator's credential providers in the Cluster's annotation %s (%s)",
				fleet.AnnotationCredentialProvider, credential.ManualPage)
		}
		uses = append(uses,
			use{"auth-provider", user.AuthProvider != nil}, use{"tokenFile", user.TokenFile != ""},
			use{"client-certificate", user.ClientCertificate != ""}, use{"client-key", user.ClientKey != ""})
	}
	for _, u := range uses {
		if u.set {
			return nil, fmt.Errorf("it uses %s, which would run a program or read a file on the server: "+
				"give a token, or the certificates inline in the -data fields", u.field)
		}
	}

	config, err := clientcmd.NewNonInteractiveClientConfig(*file, file.CurrentContext, &clientcmd.ConfigOverrides{}, nil).
		ClientConfig()
	if err != nil {
		return nil, errors.New("its current context is incomplete or contradicts itself: check it with kubectl")
	}
	if server, _, err := rest.DefaultServerUrlFor(config); err != nil || server.User != nil {
		return nil, errors.New("its server is not a URL, or holds a login: give the login under users")
	}
	return config, nil
}
