package registration

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
)

// This file holds the names that the server and an agent agree on. An agent creates a ClusterRegistration with a
// random text of its own. The answer appears under a name that only those who know the text can work out.

// AnswerNamespace holds the answers to registrations: a Secret with a credential, or a ConfigMap with a refusal.
const AnswerNamespace = "cattle-fleet-clusters-system"

// Keys of an answer. "Cluster namespace" has Fleet's meaning here: the namespace of the Cluster object.
const (
	KeyToken               = "token"
	KeyDeploymentNamespace = "deploymentNamespace"
	KeyClusterNamespace    = "clusterNamespace"
	KeyClusterName         = "clusterName"
	KeySystemNamespace     = "systemNamespace"
	KeyRefused             = "refused"
)

// AnswerName names the answer to a request. It is as secret as the request's random text.
func AnswerName(request fleet.ClusterRegistrationSpec) string {
	sum := sha256.Sum256([]byte(request.ClientID + request.ClientRandom))
	return ("c-" + hex.EncodeToString(sum[:]))[:63]
}

// Digest stands for a request in public. AnswerName cannot be worked out from it.
func Digest(request fleet.ClusterRegistrationSpec) string {
	return naming.KeyedDigest([]byte(request.ClientRandom), []byte(request.ClientID))
}

// RequestName names an agent's ClusterRegistration, so that a retry makes no second one.
// A retry with another token does, since only the token that a request names can read its answer.
func RequestName(request fleet.ClusterRegistrationSpec, tokenName string) string {
	return "request-" + naming.Hash(request.ClientID, request.ClientRandom, tokenName)[:16]
}

// IsReservedLabel reports whether a label is one that no agent may give its own Cluster.
func IsReservedLabel(key string) bool {
	prefix, _, found := strings.Cut(key, "/")
	return found && (prefix == "fleet.cattle.io" || prefix == "management.cattle.io" || prefix == "drover.io")
}
