package source

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/chartref"
)

func linkingIndex(links map[string]string) *site {
	index := "apiVersion: v1\nentries:\n  app:\n"
	for version, link := range links {
		index += fmt.Sprintf("  - name: app\n    version: %s\n    digest: f%063d\n    urls:\n    - %s\n", version, 0, link)
	}
	repo := newSite()
	repo.put("/index.yaml", []byte(index))
	return repo
}

func TestIndexLinksToARegistry(t *testing.T) {
	store := newOCIStore()
	sum := store.push(t, "old", "0.9.0")
	for _, version := range []string{"1.0.0", "1.1.0+up1", "2.0.0"} {
		store.push(t, chartref.TagOfVersion(version), version)
	}
	registry := ociRepo(serve(t, store))
	url := serve(t, linkingIndex(map[string]string{
		"0.1.0": "oci://", "0.9.0": registry + "@" + sum.String(), "1.0.0": registry, "1.1.0+up1": registry + ":1.1.0_up1",
	})).URL

	charts := NewCharts(Options{})
	for asked, want := range map[string]string{"": "1.1.0+up1", "1.0.0": "1.0.0", "0.9.0": "0.9.0"} {
		wantChart(t, charts, Ref{Repo: url, Chart: "app", Version: asked}, plainHTTP, want, "")
	}
	_, err := charts.Load(t.Context(), Ref{Repo: url, Chart: "app", Version: "1.0.0"}, Access{})
	wantError(t, err, "plain HTTP")
	_, err = charts.Load(t.Context(), Ref{Repo: url, Chart: "app", Version: "0.1.0"}, plainHTTP)
	if wantError(t, err, "invalid OCI reference"); fault.IsPermanent(err) {
		t.Error("an index can be corrected, but the error is permanent")
	}
}

func TestLoginsForALinkedRegistry(t *testing.T) {
	store := newOCIStore()
	store.push(t, "1.0.0", "1.0.0")
	server := serve(t, withLogin(reader.Username, reader.Password, store))
	index := linkingIndex(map[string]string{"1.0.0": ociRepo(server) + ":1.0.0"})
	ref := Ref{Repo: serve(t, http.StripPrefix("/stable", index)).URL + "/stable", Chart: "app"}
	config := dockerJSON(server.URL, reader.Username, reader.Password)

	charts := NewCharts(Options{})
	for _, access := range []Access{
		{DockerConfig: config},
		{Username: "for", Password: "the repository", LinkedDockerConfig: config},
		{Username: reader.Username, Password: reader.Password, PassCredentials: true},
	} {
		access.PlainHTTP = true
		wantChart(t, charts, ref, access, "1.0.0", "")
	}
	for _, access := range []Access{{}, reader, {DockerConfig: config, Logins: prefixRule("https://elsewhere")}} {
		access.PlainHTTP = true
		_, err := charts.Load(t.Context(), ref, access)
		wantError(t, err, "401")
	}
}
