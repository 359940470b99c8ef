package registration

import (
	"cmp"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired/values"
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

// Address is where agents reach the management cluster.
type Address struct {
	URL string `json:"apiServerURL"`
	// CA is PEM. Empty means the system's roots.
	CA                    string `json:"apiServerCA"`
	InsecureSkipTLSVerify bool   `json:"insecureSkipTLSVerify,omitempty"`
}

// Values are what an agent joins with. They are also values of its chart.
type Values struct {
	Address
	Token     string `json:"token"`
	TokenName string `json:"tokenName"`
	// Workspace is the namespace of the token, and of the Cluster to be.
	Workspace       string `json:"clusterNamespace"`
	AnswerNamespace string `json:"systemRegistrationNamespace"`
	// ClientID and Labels are for the user to add.
	ClientID Text            `json:"clientID,omitempty"`
	Labels   map[string]Text `json:"labels,omitempty"`
}

// Text is a string that YAML may have taken for a number or a boolean.
type Text string

func (t *Text) UnmarshalJSON(data []byte) error {
	if strings.ContainsRune(`"{[n`, rune(data[0])) {
		return json.Unmarshal(data, (*string)(t))
	}
	*t = Text(data)
	return nil
}

// ParseValues reads a token's values from a file called name. Keys that are only the chart's are ignored.
func ParseValues(name string, data []byte) (*Values, error) {
	tree, err := values.Parse(name, data)
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(tree)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	var v Values
	err = json.Unmarshal(encoded, &v)
	if mismatch := new(json.UnmarshalTypeError); errors.As(err, &mismatch) {
		field := cmp.Or(strings.TrimPrefix(mismatch.Field, "Address."), "clientID or a label")
		err = fmt.Errorf("%s has the wrong type: it is a YAML %s", field, mismatch.Value)
	}
	if err == nil {
		err = v.complete()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return &v, nil
}

// ValuesOf reads the Secret that the agent's chart, or Fleet's, makes of the values.
func ValuesOf(data map[string][]byte) (*Values, error) {
	v := Values{
		Address: Address{
			URL: string(data["apiServerURL"]), CA: string(data["apiServerCA"]),
			InsecureSkipTLSVerify: string(data["insecureSkipTLSVerify"]) == "true",
		},
		Token:           string(data[KeyToken]),
		TokenName:       string(data["tokenName"]),
		Workspace:       string(data[KeyClusterNamespace]),
		AnswerNamespace: string(data["systemRegistrationNamespace"]),
		ClientID:        Text(data["clientID"]),
	}
	if labels := data["labels"]; len(labels) > 0 && json.Unmarshal(labels, &v.Labels) != nil {
		return nil, errors.New("labels is not a JSON object of texts")
	}
	return &v, v.complete()
}

func (v *Values) complete() error {
	v.URL, v.Token = strings.TrimSpace(v.URL), strings.TrimSpace(v.Token)
	v.AnswerNamespace = cmp.Or(v.AnswerNamespace, AnswerNamespace)
	var missing []string
	for key, value := range map[string]string{"apiServerURL": v.URL, KeyToken: v.Token, KeyClusterNamespace: v.Workspace} {
		if value == "" {
			missing = append(missing, key)
		}
	}
	if len(missing) > 0 {
		slices.Sort(missing)
		return fmt.Errorf("no %s: use what the Secret of a ClusterRegistrationToken holds under \"values\", decoded",
			strings.Join(missing, ", "))
	}
	for _, key := range slices.Sorted(maps.Keys(v.Labels)) {
		if err := CheckLabel(key, string(v.Labels[key])); err != nil {
			return err
		}
	}
	return CheckAddress(v.URL, []byte(v.CA))
}

// CheckLabel says why no object could have this label.
func CheckLabel(key, value string) error {
	if problems := append(validation.IsQualifiedName(key), validation.IsValidLabelValue(value)...); len(problems) > 0 {
		return fmt.Errorf("the label %q is not valid: %s", key+"="+value, problems[0])
	}
	return nil
}

// CheckAddress says what is wrong with a URL or a CA. Either may be empty.
func CheckAddress(address string, ca []byte) error {
	parsed, err := url.Parse(address)
	if address != "" && (err != nil || parsed.Host == "" || parsed.User != nil ||
		parsed.Scheme != "https" && parsed.Scheme != "http") {
		return errors.New("the API server's URL has to look like https://host:port, without a login")
	}
	if len(ca) > 0 && !x509.NewCertPool().AppendCertsFromPEM(ca) {
		return errors.New("the API server's CA holds no PEM certificate: " +
			"give the text that starts with -----BEGIN CERTIFICATE-----")
	}
	return nil
}
