package gitaccess

import corev1 "k8s.io/api/core/v1"

// KnownHostsConfigMaps all hold host keys. Drover's chart takes the second name where the first is someone else's.
var KnownHostsConfigMaps = []string{KnownHostsConfigMap, "drover-known-hosts"}

// JoinKnownHosts returns the installation's host keys. read returns a ConfigMap of the system namespace, or nil.
func JoinKnownHosts(read func(name string) *corev1.ConfigMap) (keys []byte) {
	for _, name := range KnownHostsConfigMaps {
		if configMap := read(name); configMap != nil {
			if len(keys) > 0 {
				keys = append(keys, '\n')
			}
			keys = append(keys, configMap.Data[KeyKnownHosts]...)
		}
	}
	return keys
}
