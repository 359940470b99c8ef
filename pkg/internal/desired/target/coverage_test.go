package target

import (
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// implemented lists the fields that have an effect.
var implemented = strings.Fields(`
	targets targetRestrictions targetCustomizationMode labels paused resources valuesHash dependsOn pollingInterval
	helmSecretName insecureSkipTLSVerify helmOpOptions.helmOpSecretName helmOpOptions.helmOpInsecureSkipTLSVerify
	helmOpOptions.helmOpCABundle helmOpOptions.allowedRepoPatterns verified contentsId contentsSecretName

	rolloutStrategy.maxUnavailable rolloutStrategy.maxUnavailablePartitions rolloutStrategy.autoPartitionSize
	rolloutStrategy.autoPartitionThreshold rolloutStrategy.maxNew rolloutStrategy.partitions

	defaultNamespace namespace serviceAccount createNamespace namespaceLabels namespaceAnnotations keepResources
	deleteNamespace deleteCRDResources forceSyncGeneration correctDrift.enabled correctDrift.force diff.comparePatches
	ignore.conditions downstreamResources allowedTargetNamespaceSelector kustomize.dir yaml.overlays patches readiness

	helm.repo helm.chart helm.version helm.releaseName helm.values helm.valuesFrom helm.templateValues
	helm.disablePreProcess helm.timeoutSeconds helm.waitForJobs helm.atomic helm.force helm.takeOwnership
	helm.disableDNS helm.maxHistory helm.skipSchemaValidation helm.disableDependencyUpdate helm.test`)

// selectedFields returns the names that follow a dot anywhere in the code that deploys.
// Tests, generated code and code that only merges or reports do not count.
func selectedFields(t *testing.T) map[string]bool {
	t.Helper()
	selector, names := regexp.MustCompile(`\.[A-Z]\w*`), map[string]bool{}
	err := filepath.WalkDir("../../..", func(path string, entry fs.DirEntry, err error) error {
		switch name := filepath.Base(path); {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{"cli", "inspect", "migrate"}, name):
			return filepath.SkipDir
		case !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go"),
			strings.HasPrefix(name, "zz_") || name == "unsupported.go" || name == "merge.go":
			return nil
		}
		text, err := os.ReadFile(path)
		for _, selected := range selector.FindAll(text, -1) {
			names[string(selected[1:])] = true
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return names
}

func TestEveryFieldIsImplementedOrReported(t *testing.T) {
	selected := selectedFields(t)
	whole := func(path string) bool { return path == "verified" }
	ofBundle, typ := optionFields(reflect.TypeFor[fleet.BundleSpec](), "", whole), reflect.TypeFor[fleet.HelmOpSpec]()
	for path, index := range optionFields(typ, "", whole) {
		var op fleet.HelmOp
		fill(rand.New(rand.NewPCG(1, 1)), fieldAt(reflect.ValueOf(&op.Spec), index))
		if op.Spec.CorrectDrift != nil {
			// Its other fields count only then.
			op.Spec.CorrectDrift.Enabled = true
		}
		reported := func(notes ...Note) bool {
			return slices.ContainsFunc(notes, func(note Note) bool { return note.Path == path })
		}
		works := slices.Contains(implemented, path) && selected[typ.FieldByIndex(index).Name]
		if ofBundle[path] != nil && !works && !reported(Notes(&op.Spec.BundleSpec, false)...) {
			t.Errorf("a Bundle's %s is neither implemented nor reported", path)
		}
		// Polling is the HelmOp's own business. All else has its effect through the Bundle.
		arrives := path == "pollingInterval" || !reflect.DeepEqual(BundleOf(&op), BundleOf(&fleet.HelmOp{}))
		if (!works || !arrives) && !reported(append(Notes(&op.Spec.BundleSpec, true), Overwritten(&op.Spec)...)...) {
			t.Errorf("a HelmOp's %s is neither implemented nor reported", path)
		}
	}
}
