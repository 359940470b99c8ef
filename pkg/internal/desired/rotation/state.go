package rotation

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
)

const (
	// keyState holds a State as gzipped JSON.
	keyState = "drover.rotation.v1"
	// maxState bounds what is unpacked, since anyone who can write Secrets in a workspace can write that key.
	maxState = 32 << 20
)

// State is all that a Rotation has decided. It is stored in a Secret and not in the status, because it holds a key,
// because backups drop a status, and because staging must follow it even where Rotations cannot be read.
type State struct {
	Source drover.RotationSource `json:"source"`
	// Key is that of the versions.
	Key     []byte `json:"key"`
	Restart bool   `json:"restart,omitempty"`

	// Target is the version of the source's content, and Complete the last version that passed every wave.
	Target   string `json:"target"`
	Complete string `json:"complete"`
	// Attempt counts the starts from the first wave, so that an approval holds for one of them.
	Attempt int `json:"attempt,omitempty"`
	// Retry is the last value seen of the annotation drover.io/retry.
	Retry string `json:"retry,omitempty"`
	Stop  *Stop  `json:"stop,omitempty"`

	// Waves are by name, and Clusters by cluster namespace. Both are empty at rest.
	Waves    map[string]WaveState    `json:"waves,omitempty"`
	Clusters map[string]ClusterState `json:"clusters,omitempty"`
}

// Stop says why the target goes no further.
type Stop struct {
	RolledBack bool   `json:"rolledBack,omitempty"`
	Wave       string `json:"wave"`
	Cause      string `json:"cause"`
	// Generation is the Rotation's. Another one resumes a halt.
	Generation int64 `json:"generation"`
}

// WaveState is how far one wave has come in this attempt.
type WaveState struct {
	Phase      drover.Phase `json:"phase,omitempty"`
	Approved   bool         `json:"approved,omitempty"`
	ReadySince time.Time    `json:"readySince,omitzero"`
}

// ClusterState is what has been released to one cluster.
type ClusterState struct {
	Version string `json:"version"`
	// Checked names the deployments that were Ready before the cluster left the complete content. They stay
	// checked through further changes, or one wrong password would excuse the next.
	Checked []string `json:"checked,omitempty"`
	// Since is when the deadline began to run.
	Since time.Time `json:"since,omitzero"`
	// WasReady and Relapsed let the deadline start again the first time that the cluster stops being Ready.
	// An evicted pod then fails nothing, and one that keeps crashing does.
	WasReady bool `json:"wasReady,omitempty"`
	Relapsed bool `json:"relapsed,omitempty"`
	// Offline says that the cluster was unreachable before its turn came, and has been since. It has no deadline then.
	Offline bool `json:"offline,omitempty"`
	// Held says that a freeze or a Schedule has kept the content from it. The deadline starts again afterwards.
	Held bool `json:"held,omitempty"`
	// Passed says that its wave was done, after which its health is not this rotation's concern.
	Passed bool `json:"passed,omitempty"`
}

// returning says that every cluster is to have the complete content.
func (s *State) returning() bool { return s.Target == s.Complete || s.Stop != nil && s.Stop.RolledBack }

// VersionFor returns the version that is released to a cluster namespace, or "" if that has yet to be decided.
func (s *State) VersionFor(clusterNamespace string) string {
	if s.returning() {
		return s.Complete
	}
	return s.Clusters[clusterNamespace].Version
}

// Versions returns the versions whose content is still needed, in order.
func (s *State) Versions() []string {
	needed := map[string]bool{s.Complete: true}
	if !s.returning() {
		needed[s.Target] = true
		for _, cluster := range s.Clusters {
			needed[cluster.Version] = true
		}
	}
	return slices.Sorted(maps.Keys(needed))
}

// approvalToken is the value of the annotation that approves a wave for this attempt.
func (s *State) approvalToken(wave string) string {
	return "v1-" + naming.Hash(s.Target, fmt.Sprint(s.Attempt), wave)[:16]
}

// StateSecret returns the Secret that holds a state. Its name depends on the source alone,
// so that staging finds it, and so that two Rotations cannot both have one.
func StateSecret(namespace string, s *State) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: naming.RotationState(s.Source.Kind, s.Source.Name),
			Annotations: map[string]string{annotationSource: s.Source.Kind + "/" + s.Source.Name},
		},
		Type: drover.SecretTypeRotationState,
		Data: map[string][]byte{keyState: naming.Pack(s)},
	}
}

// ReadState returns what StateSecret has stored.
func ReadState(secret *corev1.Secret) (*State, error) {
	var s State
	if !naming.Unpack(secret.Data[keyState], maxState, &s) || s.Complete == "" ||
		secret.Name != naming.RotationState(s.Source.Kind, s.Source.Name) {
		return nil, fault.Permanent("Secret %s/%s holds no Rotation's state in the format %s, so it is damaged or "+
			"from a newer Drover: upgrade, or delete it to start from what the clusters have",
			secret.Namespace, secret.Name, keyState)
	}
	return &s, nil
}
