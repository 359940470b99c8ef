package release

import (
	"bytes"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"helm.sh/helm/v3/pkg/chart"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/drover-io/drover/pkg/internal/naming"
)

// anyPath stands for the lookups of an adopted revision, which nobody saw.
const anyPath = "*"

// lookups gives Helm's lookup function its connection, and notes what the chart reads.
// Library charts mention lookup whether or not it runs, so the templates' text would not tell.
type lookups struct {
	config *rest.Config

	mu     sync.Mutex
	paths  map[string]bool
	failed bool
}

func (l *lookups) ToRESTConfig() (*rest.Config, error) {
	config := rest.CopyConfig(l.config)
	config.Transport = l
	return config, nil
}

var errPreset = errors.New("discovery is not Helm's to do")

func (l *lookups) ToDiscoveryClient() (discovery.CachedDiscoveryInterface, error) {
	return nil, errPreset
}
func (l *lookups) ToRESTMapper() (meta.RESTMapper, error) { return nil, errPreset }

func (l *lookups) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := l.config.Transport.RoundTrip(request)
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, path, isCore := strings.Cut(request.URL.Path, "/api/v1/"); isCore {
		l.paths[path] = true
	}
	l.failed = l.failed || err != nil || response.StatusCode != http.StatusOK && response.StatusCode != http.StatusNotFound
	return response, err
}

func (l *lookups) seen() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Sorted(maps.Keys(l.paths))
}

// lookedAt digests those of the desired lookups that are at or below one of the paths.
func (d *Desired) lookedAt(paths []string) string {
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(d.Lookups)) {
		resource := strings.Split(key, "/")[2]
		if slices.ContainsFunc(paths, func(path string) bool {
			return path == anyPath || path == key || path == resource || strings.HasSuffix(path, "/"+resource) && strings.HasPrefix(key, path+"/")
		}) {
			parts = append(parts, key, d.Lookups[key])
		}
	}
	if len(parts) == 0 {
		return ""
	}
	return naming.Hash(parts...)
}

func mentionsLookup(c *chart.Chart) bool {
	return slices.ContainsFunc(c.Dependencies(), mentionsLookup) ||
		slices.ContainsFunc(c.Templates, func(file *chart.File) bool { return bytes.Contains(file.Data, []byte("lookup")) })
}
