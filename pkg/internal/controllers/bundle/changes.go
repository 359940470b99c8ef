package bundle

import (
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
)

// changes is what the watches have seen since a Bundle's last reconcile. Its zero value asks for everything.
type changes struct {
	mu sync.Mutex
	// namespaces are the cluster namespaces in which, or for whose Clusters, something has changed. It is nil
	// after a change that concerns them all.
	namespaces sets.Set[string]
}

func (c *changes) addAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.namespaces = nil
}

func (c *changes) add(clusterNamespace string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.namespaces != nil {
		c.namespaces.Insert(clusterNamespace)
	}
}

// take returns the namespaces, or nil for all. Call it before reading the caches, so that a change during the
// reconcile counts for the next one.
func (c *changes) take() (namespaces sets.Set[string]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	namespaces, c.namespaces = c.namespaces, sets.New[string]()
	return namespaces
}
