package cli

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var updateGolden = flag.Bool("update-golden", false, "rewrite the files in testdata/golden from what the commands print")

// transcript runs a command without a cluster, and returns all that a user would see.
func transcript(t *testing.T, args string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	root := NewCommand()
	root.SetOut(&stdout)
	root.SetErr(&stderr)
	exit := exitError{cause: execute(t.Context(), root, strings.Fields(args))}
	if exit.cause != nil && !errors.As(exit.cause, &exit) {
		exit.code = 1
	}
	if exit.cause != nil {
		fmt.Fprintln(&stderr, "Error:", exit.cause)
	}
	return fmt.Sprintf("$ drover %s\n%s== stderr\n%s== exit %d\n\n", args, &stdout, &stderr, exit.code)
}

func TestGoldenOutputWithoutACluster(t *testing.T) {
	t.Chdir("testdata")
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "none"))
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	for name, commands := range map[string][]string{
		"check": {
			"check -f mistakes.yaml",
			"check -f rotations.yaml",
			"check -f web -f ../../../examples/scenarios -o json",
			"check -f web/templates/objects.yaml",
		},
		"render": {
			"render web --cluster-label env=prod",
			"render -f web/fleet.yaml --cluster-label env=dev -o json",
			"render web --cluster-group lab",
		},
		"errors": {
			"check -f absent.yaml",
			"check",
			"diff",
			"diff web",
			"diff web -o wide",
			"render absent",
			"render web --cluster-label env",
			"render -f web/values.yaml",
			"render -f ../../../examples/scenarios -n other",
			"explain",
			"status a/b c",
			"approve",
		},
	} {
		var got strings.Builder
		for _, command := range commands {
			got.WriteString(transcript(t, command))
		}
		path := filepath.Join("golden", name+".txt")
		if *updateGolden {
			if err := os.WriteFile(path, []byte(got.String()), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		want, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(strings.Split(string(want), "\n"), strings.Split(got.String(), "\n")); diff != "" {
			t.Errorf("%s differs; -update-golden rewrites it:\n%s", path, diff)
		}
	}
}

func TestFilesThatTheServerWouldRefuse(t *testing.T) {
	t.Chdir(t.TempDir())
	const op = "apiVersion: fleet.cattle.io/v1alpha1\nkind: HelmOp\n"
	for _, c := range []struct{ command, file, want string }{
		{"check", "", "the files are empty"},
		{"check", op + "metadata: {name: a}\nspec: {pollingInterval: -5s}", "f.yaml:4: spec.pollingInterval is negative"},
		{"check", op + "metadata: {name: a}\nspec: {labels: {a b: c}}", "f.yaml:4: spec.labels"},
		{"render --cluster-label a=b", op + "metadata: {name: a}\nspec: {labels: {a b: c}}", "spec.labels"},
		{"render --cluster-label a=b", op + "metadata: {name: Köln}", "f.yaml:3: metadata.name must be"},
	} {
		if err := os.WriteFile("f.yaml", []byte(c.file), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := transcript(t, c.command+" -n shop -f f.yaml"); !strings.Contains(got, c.want) || strings.Contains(got, "exit 0") {
			t.Errorf("want a failure with %q:\n%s", c.want, got)
		}
	}
}

func TestDiffPrintsJSONForABadFlag(t *testing.T) {
	for _, flags := range []string{
		"-o json --bad", "--bad -o json", "--bad x -ojson", "--brief=maybe --output=json",
		"-o json --render-timeout=0s", "-o json --render-memory=1",
	} {
		if got := transcript(t, "diff "+flags); !strings.Contains(got, `"error": "`) || !strings.Contains(got, "exit 2") {
			t.Errorf("want the error as JSON:\n%s", got)
		}
	}
}
