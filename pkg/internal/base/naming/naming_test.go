package naming

import (
	"math/rand"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation"
)

func TestStoredNames(t *testing.T) {
	for _, c := range []struct{ got, want string }{
		{ClusterNamespace("fleet-default", "downstream1"), "cluster-fleet-default-downstream1-32d08b529583"},
		{ReleaseName("repo/apps/my_app"), "repo-apps-my-app-d9b93c17"},
		{ReleaseName("repo/apps"), "repo-apps"},
		{ReleaseName(strings.Repeat("x", 70)), strings.Repeat("x", 47) + "-7d56c"},
		{SecondDeployment("ns", "web"), "web-7bfba6e0021f"},
		{SecondDeployment("ns", strings.Repeat("x", 70)), strings.Repeat("x", 57) + "-04dbc"},
		{ValuesSecret("web"), "values-web-e22e82fdf24de163"},
		{AccessSecret("web"), "access-web-e22e82fdf24de163"},
		{StagedCopy("Secret", "ns", "login"), "copy-login-80ffc506927748ef"},
		{Hash("a", "b"), "facdde7abf1eac5b301273ab2e282f79"},
		{KeyedDigest([]byte("salt"), []byte("data")), "v1:45b7636fb8d44730467a3028e6158e8bd197a7fafaceeab400c2a1c034525da9"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}

func TestHashKnowsWherePartsEnd(t *testing.T) {
	if Hash("bc", "a") == Hash("b", "ca") {
		t.Error("different parts share a hash")
	}
}

func TestDerivedNamesAreValidAndDistinct(t *testing.T) {
	random := rand.New(rand.NewSource(1))
	for range 2000 {
		words := make([]string, 1+random.Intn(12))
		for i := range words {
			words[i] = strings.Repeat(string(rune('a'+random.Intn(26))), 1+random.Intn(12))
		}
		name := strings.Join(words, []string{"-", "."}[random.Intn(2)])

		if problems := validation.IsDNS1123Label(ClusterNamespace("fleet-default", name)); problems != nil {
			t.Fatalf("cluster namespace of %q: %v", name, problems)
		}
		if release := ReleaseName(name); len(release) > maxRelease || validation.IsDNS1123Label(release) != nil {
			t.Fatalf("release name of %q is %q", name, release)
		}
		seen := map[string]bool{}
		for _, derived := range []string{ValuesSecret(name), AccessSecret(name), StagedCopy("Secret", "a", name), StagedCopy("Secret", "b", name)} {
			if seen[derived] || validation.IsDNS1123Subdomain(derived) != nil {
				t.Fatalf("%q, from %q, is taken or invalid", derived, name)
			}
			seen[derived] = true
		}
	}
}
