package bundledir

import "testing"

func TestFromManifestReadsEveryDocument(t *testing.T) {
	bundle := func(name string) string {
		return `{"metadata": {"name": "` + name + `"}, "spec": {"resources": [{"name": "a.yaml"}]}}` + "\n"
	}
	result := FromManifest("f", []byte("---\n"+bundle("a")+"---\n# none\n--- # b\nodd: 1\nmetadata: {name: b}\nspec: {resources: [{name: a.yaml}]}\n"), Options{Name: "repo"})
	if result.Err() != nil || len(result.Bundles) != 2 || len(result.Warnings) != 1 || result.Warnings[0].Line != 6 {
		t.Errorf("got %+v", result)
	}
	for _, text := range []string{bundle("a") + bundle("b"), bundle("a") + "---\n" + bundle("a"), ""} {
		if FromManifest("f", []byte(text), Options{Name: "repo"}).Err() == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}
