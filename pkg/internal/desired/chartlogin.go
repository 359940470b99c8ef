package desired

import (
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-io/drover/pkg/internal/desired/values"
)

const (
	rancherNamespace = "cattle-system"
	keyCACerts       = "cacerts"
)

// rancherCAs are the Secrets in which Rancher keeps the CAs that it trusts.
var rancherCAs = []struct{ secret, key string }{{"tls-ca", "cacerts.pem"}, {"tls-ca-additional", "ca-additional.pem"}}

// IsRancherCA reports whether readRancherCA reads a Secret.
func IsRancherCA(secret *corev1.Secret) bool {
	return secret.Namespace == rancherNamespace &&
		(secret.Name == rancherCAs[0].secret || secret.Name == rancherCAs[1].secret)
}

// readRancherCA returns the PEM certificates that Rancher trusts, or nil.
// They are optional, so a user of the command line who may not read them goes without.
func readRancherCA(r Reader) (pem []byte) {
	for _, ca := range rancherCAs {
		if secret, _ := r.Secret(rancherNamespace, ca.secret); secret != nil {
			pem = append(pem, values.JoinPEM(secret.Data[ca.key])...)
		}
	}
	return pem
}

// ReadChartLogin returns the data of the Secret that helmSecretName names, if it names one, with Rancher's CAs
// where it has none of its own. A login is copied to the clusters, so the errors are those of ReadCopySource.
func ReadChartLogin(r Reader, namespace, name string) (map[string][]byte, error) {
	data := map[string][]byte{}
	if name != "" {
		secret, err := readCopyableSecret(r, namespace, name)
		if err != nil {
			return nil, fmt.Errorf("helmSecretName: %w", err)
		}
		maps.Copy(data, secret.Data)
	}
	if pem := readRancherCA(r); len(pem) > 0 && len(data[keyCACerts]) == 0 {
		data[keyCACerts] = pem
	}
	return data, nil
}
