package chartref

import (
	"strings"
	"testing"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

func TestFleetRef(t *testing.T) {
	const web, oci = "https://charts.example", "oci://r.example/charts/app"
	for ref, pinned := range map[Ref]bool{
		{web, "app", ""}: false, {web, "app", "1.2"}: false, {web, "app", "^1.2.3"}: false, {web, "app", "1.2.x"}: false,
		{web, "app", "1.2.3"}: true, {web, "app", "v1.2.3-rc.1+up1.0"}: true, {web, "app", "1.2-rc.1"}: false,
		{"", web + "/app.tgz?sig=1", ""}: true,
		{oci, "", ""}:                    false, {oci, "", "1.x"}: false, {oci, "", "latest"}: true, {oci + ":1.2", "", ""}: true,
		{oci + "@sha256:" + strings.Repeat("a", 64), "", ""}: true,
	} {
		got, err := FleetRef(ref.Repo, ref.Chart, ref.Version)
		if err != nil || got.Pinned() != pinned {
			t.Errorf("%s: pinned %t, %v", ref, got.Pinned(), err)
		}
	}

	for ref, want := range map[Ref]string{
		{}: "no chart", {web, "", ""}: "name of a chart", {"", oci, ""}: "helm.repo", {oci, "app", ""}: "leave chart empty",
		{"", "app", ""}: "needs a repo", {"", "./app.tgz", ""}: "disk", {"", "file:///app.tgz", ""}: "disk", {"file:///charts", "app", ""}: "disk",
		{web, "../app", ""}: "disk", {web, web + "/app.tgz", ""}: "remove repo", {"", web + "/app", ""}: ".tgz", {"", web + "/app.tgz", "1.0.0"}: "helm.version",
		{web, "app", "latest"}: "neither a version", {oci, "", ">>1"}: "neither a version", {"oci://r.example", "", ""}: "not a valid OCI",
		{oci + ":1.0.0", "", "2.0.0"}: "only one", {oci + "@sha256:abc", "", ""}: "invalid digest",
	} {
		_, err := FleetRef(ref.Repo, ref.Chart, ref.Version)
		if !fault.IsPermanent(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want a permanent error with %q", ref, err, want)
		}
	}
}

func TestRefAdmits(t *testing.T) {
	for version, want := range map[string]bool{"": true, "1.x": true, "2.x": false, "1.2.3": false} {
		if got := (Ref{"https://charts.example", "app", version}).Admits("1.2.3"); got != want {
			t.Errorf("%q admits 1.2.3: %t", version, got)
		}
	}
}

func FuzzRef(f *testing.F) {
	f.Add("https://u:p@charts.example/a%2Fb/index.yaml?x#y", "app", ">=1")
	f.Add("oci://r.example:5000/app:1.0.0_a", "", "1.0.0+a")
	f.Add("", "http://charts.example/a.tgz", "")
	f.Fuzz(func(t *testing.T, repo, chart, version string) {
		at, err := Ref{repo, chart, version}.Locate()
		switch {
		case err != nil && !fault.IsPermanent(err):
			t.Errorf("%v is not permanent", err)
		case err == nil && (at.URL.User != nil || at.URL.Host == "" || !strings.Contains(" http https oci ", " "+at.URL.Scheme+" ")):
			t.Errorf("accepted %s", at.URL)
		}
	})
}
