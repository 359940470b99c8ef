package sandbox

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// A Snapshot is what one cluster had in etcd at one moment.
type Snapshot struct{ values map[string][]byte }

// etcdKeys is a request to etcd's JSON gateway, and an entry of its answer.
type etcdKeys struct {
	Key      []byte `json:"key"`
	RangeEnd []byte `json:"range_end,omitempty"`
	Value    []byte `json:"value,omitempty"`
}

// Snapshot reads the cluster's state at one revision, while the cluster runs.
func (c *Cluster) Snapshot(ctx context.Context) (Snapshot, error) {
	// In the order of keys, "0" follows "/".
	body, err := c.askEtcd(ctx, "range", etcdKeys{Key: []byte(c.etcdPrefix + "/"), RangeEnd: []byte(c.etcdPrefix + "0")})
	if err != nil {
		return Snapshot{}, err
	}
	var answer struct {
		Entries []etcdKeys `json:"kvs"`
	}
	err = json.Unmarshal(body, &answer)
	snapshot := Snapshot{values: map[string][]byte{}}
	for _, entry := range answer.Entries {
		snapshot.values[strings.TrimPrefix(string(entry.Key), c.etcdPrefix)] = entry.Value
	}
	return snapshot, err
}

// RestoreSnapshot stops the control plane, replaces its state with a snapshot of this cluster or of another, and
// starts it again. UIDs are the snapshot's, and resource versions go forward, as with etcdutl's --bump-revision.
func (c *Cluster) RestoreSnapshot(ctx context.Context, snapshot Snapshot) error {
	c.controllerManager.Kill()
	c.Halt()
	present, err := c.Snapshot(ctx)
	if err != nil {
		return err
	}
	for key := range present.values {
		if _, kept := snapshot.values[key]; !kept {
			if _, err := c.askEtcd(ctx, "deleterange", etcdKeys{Key: []byte(c.etcdPrefix + key)}); err != nil {
				return err
			}
		}
	}
	for key, value := range snapshot.values {
		if !bytes.Equal(value, present.values[key]) {
			if _, err := c.askEtcd(ctx, "put", etcdKeys{Key: []byte(c.etcdPrefix + key), Value: value}); err != nil {
				return err
			}
		}
	}
	if err := c.Resume(ctx); err != nil {
		return err
	}
	c.mapper.Reset()
	return c.controllerManager.Start()
}

func (c *Cluster) askEtcd(ctx context.Context, verb string, keys etcdKeys) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.sandbox.etcdURL+"/v3/kv/"+verb, bytes.NewReader(must(json.Marshal(keys))))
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
		err = fmt.Errorf("etcd answers %s to %s: %s", response.Status, verb, body)
	}
	return body, err
}
