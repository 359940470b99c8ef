package sandbox

import (
	"bytes"
	"crypto/tls"
	"io"
	"net/http"
	"strings"
	"testing"

	"helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/engine"
	"helm.sh/helm/v3/pkg/registry"
	"oras.land/oras-go/v2/registry/remote/auth"
)

func TestAppRendersWhatItsValuesAskFor(t *testing.T) {
	chart := must(loader.LoadArchive(bytes.NewReader(App("app", "1.0.0").Archive())))
	values := must(chartutil.ReadValues([]byte(`{workload: ready, objects: [{apiVersion: v1, kind: Secret, metadata: {name: "{{ .Release.Name }}"}}]}`)))
	rendered := must(engine.Render(chart, must(chartutil.ToRenderValues(chart, values, chartutil.ReleaseOptions{Name: "web"}, nil))))
	for file, kind := range map[string]string{"configmap": "ConfigMap", "deployment": "Deployment", "objects": "Secret"} {
		objects := must(Decode(rendered["app/templates/"+file+".yaml"]))
		if len(objects) != 1 || objects[0].GetKind() != kind || objects[0].GetName() != "web" {
			t.Errorf("%s.yaml gives %v, want %s web", file, objects, kind)
		}
	}
}

func trusting(ca *Authority) *http.Client {
	return &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: ca.Pool()}}}
}

func TestHelmPullsFromTheRegistryOnlyWithTheLogin(t *testing.T) {
	chart := App("app", "1.0.0+build")
	for _, bearer := range []bool{false, true} {
		r := must(NewRegistry(Access{Username: "u", Password: "p", TLS: true, Bearer: bearer}, chart))
		defer r.Close()
		for password, works := range map[string]bool{"p": true, "wrong": false} {
			client := must(registry.NewClient(
				registry.ClientOptCredentialsFile(t.TempDir()+"/none.json"),
				registry.ClientOptAuthorizer(auth.Client{
					Client: trusting(r.CA()), Credential: auth.StaticCredential(r.Host, auth.Credential{Username: "u", Password: password}),
				})))
			pulled, err := client.Pull(strings.TrimPrefix(r.Ref("app"), "oci://") + ":" + chart.Version)
			if (err == nil) != works || works && !bytes.Equal(pulled.Chart.Data, chart.Archive()) {
				t.Errorf("bearer %v, password %q: %v", bearer, password, err)
			}
		}
	}
}

func TestRepositoryServesItsIndexOnlyWithTheLogin(t *testing.T) {
	r := must(NewRepository(Access{Username: "u", Password: "p", TLS: true}, App("app", "1.0.0")))
	defer r.Close()
	for password, status := range map[string]int{"p": http.StatusOK, "wrong": http.StatusUnauthorized} {
		request := must(http.NewRequest(http.MethodGet, r.URL+"/index.yaml", nil))
		request.SetBasicAuth("u", password)
		response := must(trusting(r.CA()).Do(request))
		body := must(io.ReadAll(response.Body))
		ok(t, response.Body.Close())
		if response.StatusCode != status || bytes.Contains(body, []byte("app-1.0.0.tgz")) != (status == http.StatusOK) {
			t.Errorf("password %q: %s %s", password, response.Status, body)
		}
	}
}
