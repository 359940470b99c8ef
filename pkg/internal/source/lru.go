package source

import (
	"container/list"
	"sync"
)

// lru is a map that forgets its least recently used values once their costs pass a budget.
type lru[V any] struct {
	mu     sync.Mutex
	budget int64
	spent  int64
	order  *list.List
	byKey  map[string]*list.Element
}

type lruItem[V any] struct {
	key   string
	value V
	cost  int64
}

func newLRU[V any](budget int64) *lru[V] {
	return &lru[V]{budget: budget, order: list.New(), byKey: map[string]*list.Element{}}
}

func (c *lru[V]) get(key string) (value V, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	element, ok := c.byKey[key]
	if !ok {
		return value, false
	}
	c.order.MoveToFront(element)
	return element.Value.(lruItem[V]).value, true
}

// put keeps the new value even if it alone passes the budget: it is in memory and wanted anyway.
func (c *lru[V]) put(key string, value V, cost int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drop(c.byKey[key])
	c.byKey[key] = c.order.PushFront(lruItem[V]{key: key, value: value, cost: cost})
	c.spent += cost
	for c.spent > c.budget && c.order.Len() > 1 {
		c.drop(c.order.Back())
	}
}

func (c *lru[V]) remove(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drop(c.byKey[key])
}

func (c *lru[V]) drop(element *list.Element) {
	if element == nil {
		return
	}
	item := c.order.Remove(element).(lruItem[V])
	delete(c.byKey, item.key)
	c.spent -= item.cost
}

func (c *lru[V]) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.order.Init()
	clear(c.byKey)
	c.spent = 0
}
