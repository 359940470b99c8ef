package target

import (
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

// implemented lists each field under the directory whose code gives it its effect.
var implemented = map[string]string{
	".": `targets targetRestrictions targetCustomizationMode helm.values helm.templateValues helm.disablePreProcess
		labels helmSecretName insecureSkipTLSVerify`,
	"../../../apis/fleet/v1alpha1": "defaultNamespace",
	"../../source/bundledir":       "kustomize.dir yaml.overlays helm.disableDependencyUpdate",
	"../../controllers/bundle": `paused resources valuesHash
		helmOpOptions.helmOpSecretName helmOpOptions.helmOpInsecureSkipTLSVerify helmOpOptions.helmOpCABundle helmOpOptions.allowedRepoPatterns`,
	"../../controllers/helmop": "pollingInterval",
	"../../deployer": `namespace serviceAccount createNamespace namespaceLabels namespaceAnnotations keepResources deleteNamespace
		deleteCRDResources forceSyncGeneration correctDrift.enabled correctDrift.force diff.comparePatches ignore.conditions
		downstreamResources allowedTargetNamespaceSelector dependsOn helm.repo helm.chart helm.version helm.releaseName helm.valuesFrom
		helm.timeoutSeconds helm.waitForJobs helm.atomic helm.force helm.takeOwnership helm.disableDNS helm.maxHistory helm.skipSchemaValidation`,
	"../rollout": `rolloutStrategy.maxUnavailable rolloutStrategy.maxUnavailablePartitions rolloutStrategy.autoPartitionSize
		rolloutStrategy.autoPartitionThreshold rolloutStrategy.maxNew rolloutStrategy.partitions`,
}

// isImplemented reports whether a field is listed, under a directory whose code reads it.
func isImplemented(t *testing.T, path, goName string) bool {
	t.Helper()
	reads := regexp.MustCompile(`\.` + goName + `\b`)
	for dir, paths := range implemented {
		if !slices.Contains(strings.Fields(paths), path) {
			continue
		}
		files, _ := filepath.Glob(filepath.Join(dir, "*.go"))
		for _, file := range files {
			text, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			if name := filepath.Base(file); !strings.HasSuffix(name, "_test.go") && name != "unsupported.go" && reads.Match(text) {
				return true
			}
		}
	}
	return false
}

func TestEveryFieldIsImplementedOrReported(t *testing.T) {
	never := func(string) bool { return false }
	ofBundle, typ := optionFields(reflect.TypeFor[fleet.BundleSpec](), "", never), reflect.TypeFor[fleet.HelmOpSpec]()
	for path, index := range optionFields(typ, "", never) {
		var op fleet.HelmOp
		fill(rand.New(rand.NewPCG(1, 1)), fieldAt(reflect.ValueOf(&op.Spec), index))
		if op.Spec.CorrectDrift != nil {
			// Its other fields count only then.
			op.Spec.CorrectDrift.Enabled = true
		}
		reported := func(notes ...Note) bool {
			return slices.ContainsFunc(notes, func(note Note) bool { return note.Path == path })
		}
		works := isImplemented(t, path, typ.FieldByIndex(index).Name)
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
