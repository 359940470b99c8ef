package desired

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
)

func loginWith(keys ...string) CopySource {
	return SourceOfEntry("ns", fleet.DownstreamResource{Kind: "secret", Name: "login", Keys: keys})
}

func TestStagedNamesGoBySourceAndKeySet(t *testing.T) {
	for _, c := range []struct {
		source CopySource
		want   string
	}{
		{loginWith(), "copy-login-80ffc506927748ef"},
		{loginWith("a", "b"), "copy-login-574f85eaa8ba900a"},
		{loginWith("b", "a", "b"), "copy-login-574f85eaa8ba900a"},
	} {
		staged := StagedCopy(c.source, &corev1.Secret{}, "inbox")
		for _, obj := range []Object{staged, WithdrawnCopy(staged)} {
			if obj.GetName() != c.want || !IsStagedCopy(obj) || SourceOfCopy(obj) != c.source {
				t.Errorf("%s is staged as %s with %v, want %s", c.source, obj.GetName(), obj.GetAnnotations(), c.want)
			}
		}
	}
}

func TestASecretKeepsItsTypeOnlyWithTheKeysThatItRequires(t *testing.T) {
	data := map[string][]byte{}
	for _, key := range strings.Fields("tls.crt tls.key ca.crt .dockerconfigjson .dockercfg username ssh-privatekey") {
		data[key] = []byte("value")
	}
	for secretType, required := range map[corev1.SecretType][]string{
		corev1.SecretTypeTLS:              {"tls.crt", "tls.key"},
		corev1.SecretTypeDockerConfigJson: {".dockerconfigjson"},
		corev1.SecretTypeDockercfg:        {".dockercfg"},
		corev1.SecretTypeBasicAuth:        {"username"},
		corev1.SecretTypeSSHAuth:          {"ssh-privatekey"},
	} {
		whole := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{UID: "uid"}, Type: secretType, Data: maps.Clone(data)}
		for want, keys := range map[corev1.SecretType][]string{
			secretType: required, corev1.SecretTypeOpaque: append([]string{"ca.crt"}, required[1:]...),
		} {
			got, err := loginWith(keys...).Select(whole)
			if err != nil || got.(*corev1.Secret).Type != want ||
				!slices.Equal(KeysOf(got), keys) || got.GetUID() != "uid" {
				t.Errorf("%v of a %s: got %+v, %v", keys, secretType, got, err)
			}
		}
		if len(whole.Data) != len(data) || whole.Type != secretType {
			t.Errorf("the source was changed: %+v", whole)
		}
	}
}

func TestKeysOfAConfigMapMayBeBinary(t *testing.T) {
	whole := &corev1.ConfigMap{
		Data: map[string]string{"a": "", "b": "2"}, BinaryData: map[string][]byte{"c": {0}, "d": {1}},
	}
	got, err := CopySource{Keys: "a,c"}.Select(whole)
	if err != nil || !slices.Equal(KeysOf(got), []string{"a", "c"}) || len(got.(*corev1.ConfigMap).BinaryData) != 1 {
		t.Errorf("got %+v, %v", got, err)
	}
	_, err = CopySource{Keys: "a,e,f"}.Select(whole)
	lacks, _ := errors.AsType[MissingKeysError](err)
	if !fault.IsWaiting(err) || !slices.Equal(lacks.Missing, []string{"e", "f"}) {
		t.Errorf("got %v", err)
	}
}

func TestSourcesToStage(t *testing.T) {
	all, a, ab := loginWith(), loginWith("a"), loginWith("a", "b")
	other := CopySource{Kind: "Secret", Namespace: "ns", Name: "other"}
	for name, c := range map[string]struct {
		listed, held, unstaged CopySource
		keepsHeld              bool
	}{
		"another source":            {listed: other, held: all, keepsHeld: true},
		"more keys":                 {listed: ab, held: a, keepsHeld: true},
		"all keys":                  {listed: all, held: a, keepsHeld: true},
		"fewer keys":                {listed: a, held: ab},
		"some keys":                 {listed: a, held: all},
		"some keys, not staged yet": {listed: a, held: all, unstaged: a, keepsHeld: true},
	} {
		bd := &fleet.BundleDeployment{}
		bd.Labels = map[string]string{fleet.LabelBundleNamespace: "ns"}
		bd.Spec.Options.DownstreamResources = []fleet.DownstreamResource{
			{Kind: "Secret", Name: c.listed.Name, As: "db", Keys: c.listed.KeyList()},
		}
		bd.Status.Copies = []fleet.HeldCopy{{Kind: "Secret", Name: "db", Source: c.held.Name, Keys: c.held.KeyList()}}
		want := map[CopySource]bool{c.listed: true}
		if c.keepsHeld {
			want[c.held] = false
		}
		isStaged := func(source CopySource) bool { return source != c.unstaged }
		got := SourcesToStage([]*fleet.BundleDeployment{bd}, isStaged)
		if !maps.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}

func TestOnlyShapedCopiesChangeTheFormatOfTheID(t *testing.T) {
	for want, entry := range map[string]fleet.DownstreamResource{
		"s-1:v1:de435a754bd6a1b673e6b4397efde1df:v1-files::": {Kind: "Secret", Name: "db"},
		"s-1:v2:a90927e17bcc29532dfee1d9e9be3ec0:v1-files::": {Kind: "Secret", Name: "db", As: "login"},
		"s-1:v2:23bb32794b68416d66be53876990d9cd:v1-files::": {Kind: "Secret", Name: "db", Keys: []string{"a"}},
	} {
		options := fleet.BundleDeploymentOptions{DownstreamResources: []fleet.DownstreamResource{entry}}
		r, err := NewRevision("", options, nil)
		id := r.With(RevisionFiles{Content: "s-1", Selected: true}).ID
		err = errors.Join(err, CheckDeploymentFormat(&fleet.BundleDeploymentSpec{DeploymentID: id}))
		if err != nil || id != want {
			t.Errorf("%+v: got %s, %v", entry, id, err)
		}
	}
}
