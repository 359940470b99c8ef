package e2e

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

var (
	agreementSeed  = flag.Uint64("agreement.seed", 1, "first seed of TestCommandsAgreeWithTheServer")
	agreementSeeds = flag.Uint64("agreement.seeds", 1, "how many seeds TestCommandsAgreeWithTheServer runs")
)

// managementCluster is what a plan calls the cluster of a HelmChart.
const managementCluster = "this cluster"

// TestCommandsAgreeWithTheServer deploys random specs. "drover diff" must fail where the
// server then does and nowhere else, and "drover render" must print what each cluster got.
func TestCommandsAgreeWithTheServer(t *testing.T) {
	t.Parallel()
	for seed := *agreementSeed; seed < *agreementSeed+*agreementSeeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { commandsAgree(t, seed) })
	}
}

func commandsAgree(t *testing.T, seed uint64) {
	w, random := framework.NewWorkspace(t), rand.New(rand.NewPCG(seed, 0))
	one, two := w.Cluster("one", "env=dev"), w.Cluster("two", "env=prod")
	clusters := map[string]framework.Client{"one": one.Client, "two": two.Client, managementCluster: w.Client}
	tenantAccount(one, two)
	private := applySpecInputs(w, random)
	specs := randomSpecs(random)
	all := filesOf(specs)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("repeat with -agreement.seed=%d; the specs were:\n%s", seed, all)
		}
	})
	c := framework.NewTerminal(w)

	planned := readPlan(t, c.Run(2, all, "diff", "-o", "json", "-f", "-").Stdout)
	w.Apply(all)
	var checks []framework.Check
	for _, spec := range specs {
		checks = append(checks, serverDoes(w, clusters, spec, planned[spec.name]))
	}
	w.Eventually(checks...)
	w.Barrier()
	w.Now(checks...)

	// The server keeps the versions that it has pinned, and so must the commands.
	w.Repo.Publish(sandbox.App("app", "1.2.0"))
	private.Publish(sandbox.App("app", "1.2.0"))
	for name, plan := range readPlan(t, c.Run(2, all, "diff", "-o", "json", "-f", "-").Stdout) {
		if len(plan.changed) > 0 || len(plan.failures) != len(planned[name].failures) {
			t.Errorf("once %s is applied, diff plans %+v; before, it planned %+v", name, plan, planned[name])
		}
	}
	for name, cluster := range clusters {
		deployed := slices.DeleteFunc(slices.Clone(specs), func(s randomSpec) bool { return !slices.Contains(planned[s.name].changed, name) })
		args := []string{"render", "-o", "json", "-f", "-"}
		if name != managementCluster {
			args = append(args, "--cluster", name)
		}
		w.Eventually(hasRendered(t, cluster, c.Run(0, filesOf(deployed), args...).Stdout))
	}
}

// applySpecInputs makes all that the specs refer to, and returns the chart repository that needs a login.
func applySpecInputs(w *framework.Workspace, random *rand.Rand) *sandbox.Repository {
	w.Repo.Publish(sandbox.App("app", "1.1.0"))
	private := w.NewRepository(sandbox.Access{Username: "reader", Password: "chart-password", TLS: true},
		sandbox.App("app", "1.0.0"), sandbox.App("app", "1.1.0"))
	w.Set("PRIVATE", private.URL)
	w.Set("ENCODED_CA", base64.StdEncoding.EncodeToString(private.CA().PEM))
	w.Set("CA", strconv.Quote(string(private.CA().PEM)))
	w.Set("OTHER_CA", strconv.Quote(string(w.NewRepository(sandbox.Access{TLS: true}).CA().PEM)))
	w.Set("DEFAULT_ACCOUNT", []string{"", w.NS}[random.IntN(2)])
	w.Apply(specInputs)
	w.Git().Push(framework.GitFiles{
		"web/fleet.yaml":           "defaultNamespace: $NS\ntargetCustomizations: [{clusterGroup: prod, yaml: {overlays: [prod]}}]",
		"web/a.yaml":               framework.GitConfigMap("spec-from-git", "base"),
		"web/overlays/prod/a.yaml": framework.GitConfigMap("spec-from-git", "prod"),
	})
	return private
}

func filesOf(specs []randomSpec) string {
	var files strings.Builder
	for _, spec := range specs {
		files.WriteString(spec.file)
	}
	return files.String()
}

// A specPlan is what diff says of one spec.
type specPlan struct {
	// changed are the clusters on which a release is installed or changed.
	changed  []string
	failures []string
}

// readPlan returns the plans by the name of their spec. A GitRepo's is that of its one Bundle.
func readPlan(t *testing.T, output string) map[string]specPlan {
	var report struct {
		Releases []struct {
			Name, Error string
			Outcomes    []struct {
				Action, Error string
				Clusters      []string
			}
		}
	}
	framework.NoError(t, json.Unmarshal([]byte(output), &report))
	plans := map[string]specPlan{}
	for _, release := range report.Releases {
		var plan specPlan
		if release.Error != "" {
			plan.failures = append(plan.failures, release.Error)
		}
		for _, outcome := range release.Outcomes {
			for _, id := range outcome.Clusters {
				if cluster := id[strings.Index(id, "/")+1:]; outcome.Action == "fail" {
					plan.failures = append(plan.failures, cluster+": "+outcome.Error)
				} else {
					plan.changed = append(plan.changed, cluster)
				}
			}
		}
		plans[strings.TrimSuffix(release.Name, "-web")] = plan
	}
	return plans
}

// serverDoes checks that the server fails as planned, and has a release on the planned clusters and no others.
func serverDoes(w *framework.Workspace, clusters map[string]framework.Client, spec randomSpec, plan specPlan) framework.Check {
	checks := []framework.Check{w.Ready(spec.kind, spec.name)}
	if spec.failure != "" {
		checks[0] = w.Reports(spec.kind, spec.name, spec.failure)
	}
	if (spec.failure == "") != (len(plan.failures) == 0) || !strings.Contains(strings.Join(plan.failures, "\n"), spec.failure) {
		w.T.Errorf("%s is to fail with %q, and diff gave %q", spec.name, spec.failure, plan.failures)
	}
	release := spec.name
	if spec.kind == "GitRepo" {
		release += "-web"
	}
	for name, cluster := range clusters {
		if slices.Contains(plan.changed, name) {
			checks = append(checks, cluster.Exists("Secret", "sh.helm.release.v1."+release+".v1"))
		} else {
			checks = append(checks, cluster.NoRelease(release))
		}
	}
	return framework.AllOf(checks...)
}

// hasRendered checks that a cluster has each object that render printed, and no other ConfigMap of the specs.
func hasRendered(t *testing.T, cluster framework.Client, output string) framework.Check {
	var list struct {
		Items []struct {
			Kind     string
			Metadata metav1.ObjectMeta
			Data     map[string]string
		}
	}
	framework.NoError(t, json.Unmarshal([]byte(output), &list))
	return func() error {
		var problems []error
		printed := map[string]bool{}
		for _, item := range list.Items {
			name := item.Metadata.Name
			printed[name] = true
			data, err := cluster.In(cmp.Or(item.Metadata.Namespace, cluster.NS)).ReadData(item.Kind, name)
			if err == nil && !maps.EqualFunc(item.Data, data, equalButForHidden) {
				err = fmt.Errorf("%s has %q, and render printed %q", cluster.Title(item.Kind, name), data, item.Data)
			}
			problems = append(problems, err)
		}
		for _, configMap := range framework.List[corev1.ConfigMap](cluster) {
			if strings.HasPrefix(configMap.Name, "spec-") && !printed[configMap.Name] {
				problems = append(problems, fmt.Errorf("render did not print %s", cluster.Title("ConfigMap", configMap.Name)))
			}
		}
		return errors.Join(problems...)
	}
}

func equalButForHidden(printed, stored string) bool {
	pattern := strings.ReplaceAll(regexp.QuoteMeta(printed), `\(hidden\)`, `[^"]*`)
	return regexp.MustCompile("^" + pattern + "$").MatchString(stored)
}
