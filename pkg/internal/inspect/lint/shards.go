package lint

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

const (
	// LabelShardRef gives an object to one of Fleet's shards.
	LabelShardRef = "fleet.cattle.io/shard-ref"
	// NoShards is what follows for an object that has the label.
	NoShards = "shards are not needed, and the object is served like any other; " +
		"the server's replicas share the clusters by themselves"
)

func shardRef(object metav1.Object) []Fault {
	if object.GetLabels()[LabelShardRef] == "" {
		return nil
	}
	message := "the label " + LabelShardRef + " has no effect: " + NoShards
	return []Fault{{Path: "metadata.labels", Message: message, Unsupported: true}}
}
