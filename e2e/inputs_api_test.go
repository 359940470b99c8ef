package e2e

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/drover-io/drover/e2e/framework"
)

// An eitherAPI declares releases as HelmOps or as HelmCharts, for behaviour that both must have.
type eitherAPI struct {
	*framework.Workspace
	Kind string
	// Target is where the releases arrive.
	Target framework.Client
}

// A declaration is what both APIs can say about a release. Its zero value is chart app 1.0.0 from $REPO.
type declaration struct {
	Repo, Chart, Version string
	// OCI is an oci:// reference, and Archive anything else that stands alone in the chart field.
	OCI, Archive string
	// Values is inline YAML. ValuesSecret names a Secret that ValuesFile wrote.
	Values, ValuesSecret string
	// Login names a Secret that holds credentials. HasCA says that Trust was called with that name.
	Login    string
	HasCA    bool
	Insecure bool
}

func throughEitherAPI(t *testing.T, test func(t *testing.T, api eitherAPI)) {
	t.Parallel()
	for _, kind := range []string{"HelmChart", "HelmOp"} {
		t.Run(kind, func(t *testing.T) { test(t, newEitherAPI(framework.NewWorkspace(t), kind)) })
	}
}

func newEitherAPI(w *framework.Workspace, kind string) eitherAPI {
	api := eitherAPI{Workspace: w, Kind: kind, Target: w.Client}
	if kind == "HelmOp" {
		api.Target = w.Cluster("one").Client
	}
	return api
}

// Declare applies a HelmOp or a HelmChart.
func (a eitherAPI) Declare(name string, d declaration) {
	a.T.Helper()
	repo, chart, version := cmp.Or(d.Repo, "$REPO"), cmp.Or(d.Chart, "app"), cmp.Or(d.Version, "1.0.0")
	switch {
	case d.Archive != "":
		repo, chart, version = "", d.Archive, ""
	case d.OCI != "" && a.Kind == "HelmOp":
		repo, chart = d.OCI, ""
	case d.OCI != "":
		repo, chart = "", d.OCI
	}
	common := fmt.Sprintf("repo: %q, chart: %q, version: %q, values: %s", repo, chart, version, cmp.Or(d.Values, "{}"))
	spec := []string{fmt.Sprintf("insecureSkipTLSVerify: %t", d.Insecure)}
	add := func(wanted bool, format string, args ...any) {
		if wanted {
			spec = append(spec, fmt.Sprintf(format, args...))
		}
	}

	apiVersion := "helm.cattle.io/v1"
	if a.Kind == "HelmOp" {
		apiVersion = "fleet.cattle.io/v1alpha1"
		add(true, "defaultNamespace: $NS, targets: [{clusterSelector: {}}]")
		add(d.ValuesSecret == "", "helm: {%s}", common)
		add(d.ValuesSecret != "", "helm: {%s, valuesFrom: [{secretKeyRef: {name: %[2]s}}]}, downstreamResources: [{kind: Secret, name: %[2]s}]", common, d.ValuesSecret)
		add(d.Login != "", "helmSecretName: %s", d.Login)
	} else {
		add(true, "%s", common)
		add(d.ValuesSecret != "", "valuesSecrets: [{name: %s, keys: [values.yaml]}]", d.ValuesSecret)
		add(d.Login != "" && d.OCI == "", "authSecret: {name: %s}", d.Login)
		add(d.Login != "" && d.OCI != "", "dockerRegistrySecret: {name: %s}", d.Login)
		add(d.HasCA, "repoCAConfigMap: {name: %s}", d.Login)
	}
	a.Apply(fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s}, spec: {%s}}", apiVersion, a.Kind, name, strings.Join(spec, ", ")))
}

// ValuesFile stores any bytes for a declaration's ValuesSecret.
func (a eitherAPI) ValuesFile(name, content string) {
	a.T.Helper()
	a.Apply(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: %s}, data: {values.yaml: %q}}", name, base64.StdEncoding.EncodeToString([]byte(content))))
}

// Trust stores a CA and credentials where the API looks for them.
func (a eitherAPI) Trust(name string, ca []byte, keysAndValues ...string) {
	a.T.Helper()
	if a.Kind == "HelmOp" {
		keysAndValues = append(keysAndValues, "cacerts", string(ca))
	} else {
		a.ConfigMap(name, "ca.pem", string(ca))
	}
	a.Secret(name, keysAndValues...)
}

// Runs checks that the object is Ready and that its release has this chart version.
func (a eitherAPI) Runs(name, version string) framework.Check {
	return func() error {
		return cmp.Or(a.Target.Field("ConfigMap", name, ".data.version", version)(), a.Ready(a.Kind, name)())
	}
}

// Refused checks that the object is not Ready, and that a condition has all the texts.
func (a eitherAPI) Refused(name string, texts ...string) framework.Check {
	return func() error { return cmp.Or(a.Reports(a.Kind, name, texts...)(), a.NotReady(a.Kind, name)()) }
}

// Keeps checks that a text is in no condition, Event or log line.
func (a eitherAPI) Keeps(name, secret string) framework.Check {
	return func() error {
		return cmp.Or(a.Silent(a.Kind, name, secret)(),
			framework.Expect(!strings.Contains(framework.ToJSON(a.Events(a.Kind, name)), secret), "an Event of %s has %q", name, secret),
			framework.Expect(!strings.Contains(a.Server.Log(), secret), "the log has %q", secret))
	}
}
