package bundledir

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
)

// contentDocument is what a Content holds, gzipped.
type contentDocument struct {
	Resources []fleet.BundleResource `json:"resources,omitempty"`
}

func contentJSON(resources []fleet.BundleResource) []byte {
	plain, _ := json.Marshal(contentDocument{resources}) // strings always marshal
	return append(plain, '\n')
}

func digestOf(plain []byte) (name, digest string) {
	sum := sha256.Sum256(plain)
	digest = hex.EncodeToString(sum[:])
	return ("s-" + digest)[:63], digest
}

// Digest returns the name and the SHA-256 of the Content that Pack makes,
// without the cost of compressing it.
func Digest(resources []fleet.BundleResource) (name, sha256sum string) {
	return digestOf(contentJSON(resources))
}

// Pack returns the Content for resources. Equal resources give an equal name.
func Pack(resources []fleet.BundleResource) (*fleet.Content, error) {
	plain := contentJSON(resources)
	if len(plain) > maxUnpacked {
		return nil, fault.Permanent("%w", errUnpackedSize)
	}
	name, digest := digestOf(plain)
	return &fleet.Content{
		TypeMeta:   metav1.TypeMeta{APIVersion: fleet.GroupVersion.String(), Kind: "Content"},
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Content:    gzipped(plain),
		SHA256Sum:  digest,
	}, nil
}

// Rendered returns the files that a deployment renders, of its Content and its packed secret files.
func Rendered(content *fleet.Content, packed []byte, selection Selection) (Files, error) {
	resources, err := Unpack(content)
	if err != nil {
		return Files{}, err
	}
	f, err := Open(resources, packed)
	if err != nil {
		return Files{}, err
	}
	return f.Select(selection)
}

// Unpack is the reverse of Pack. It checks the files against the Content's name,
// which is what a deployment asks for and the one field that cannot be edited.
func Unpack(content *fleet.Content) ([]fleet.BundleResource, error) {
	plain, err := gunzip(content.Content, maxUnpacked)
	if err != nil {
		return nil, fault.Permanent("the Content %s is damaged: %w", content.Name, err)
	}
	if name, digest := digestOf(plain); name != content.Name || content.SHA256Sum != "" && content.SHA256Sum != digest {
		return nil, fault.Permanent("the Content %s does not match its digest: delete it, and it is written again", content.Name)
	}
	var document contentDocument
	if err := json.Unmarshal(plain, &document); err != nil {
		return nil, fault.Permanent("the Content %s is damaged: %w", content.Name, err)
	}
	return document.Resources, nil
}
