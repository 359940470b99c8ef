package clients

import (
	"bytes"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
)

const (
	rancherNamespace = "cattle-system"
	keyCACerts       = "cacerts"
)

// rancherCAs are the Secrets, and their keys, in which Rancher keeps the CAs that it trusts.
var rancherCAs = [][2]string{{"tls-ca", "cacerts.pem"}, {"tls-ca-additional", "ca-additional.pem"}}

// IsRancherCA reports whether a Secret feeds RancherCA.
func IsRancherCA(secret *corev1.Secret) bool {
	return secret.Namespace == rancherNamespace && (secret.Name == rancherCAs[0][0] || secret.Name == rancherCAs[1][0])
}

// RancherCA returns the PEM certificates that Rancher trusts, or nil.
func (s Sources) RancherCA() []byte { return RancherCA(s.m.Secrets.Cached) }

// RancherCA is the method of that name, for callers without a cache. get returns nil for a missing Secret.
func RancherCA(get func(namespace, name string) *corev1.Secret) (pem []byte) {
	for _, ca := range rancherCAs {
		if secret := get(rancherNamespace, ca[0]); secret != nil {
			if certificates := bytes.TrimSpace(secret.Data[ca[1]]); len(certificates) > 0 {
				pem = append(append(pem, certificates...), '\n')
			}
		}
	}
	return pem
}

// ChartAccess returns the data of the Secret that helmSecretName names, if it
// names one, with Rancher's CAs where it has none of its own.
func (s Sources) ChartAccess(namespace, name string) (map[string][]byte, error) {
	data := map[string][]byte{}
	if name != "" {
		secret, err := s.Secret(namespace, name)
		if err != nil {
			return nil, fmt.Errorf("helmSecretName: %w", err)
		}
		maps.Copy(data, secret.Data)
	}
	if pem := s.RancherCA(); len(pem) > 0 && len(data[keyCACerts]) == 0 {
		data[keyCACerts] = pem
	}
	return data, nil
}
