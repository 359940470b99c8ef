package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/drover-io/drover/e2e/framework"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// A model is what has been declared in one workspace.
type model struct {
	w        *framework.Workspace
	clusters []*framework.Cluster
	random   *rand.Rand

	sources                   map[string]modelObject   // by "Kind/name"
	rotations                 map[string]modelRotation // by their source
	ops                       [3]*modelOp
	envs                      map[*framework.Cluster]string
	group                     string
	chartValues, configValues string
	git                       modelGitRepo

	counter int
	story   []string
	// touched holds the sources, copies, Rotations, HelmOps and Clusters that this burst gave a reason to change.
	touched map[string]bool
	foreign []framework.Check
}

type modelObject struct {
	Type      corev1.SecretType `json:",omitempty"`
	Immutable bool              `json:",omitempty"`
	Data      map[string]string
}

type modelOp struct {
	name, target, namespace string
	entries, targetEntries  []string
	value                   int
	paused, broken, gated   bool
}

func newModel(w *framework.Workspace, random *rand.Rand) *model {
	m := &model{w: w, random: random, sources: map[string]modelObject{}, envs: map[*framework.Cluster]string{}, touched: map[string]bool{}}
	m.rotations = map[string]modelRotation{}
	m.clusters = []*framework.Cluster{w.Cluster("one", "name=one"), w.Cluster("two", "name=two")}
	w.Secret("taken", "key", "ours")
	for _, s := range m.clusters {
		m.relabel(s)
		w.ClusterGroup("only-"+s.Name, "{matchLabels: {name: "+s.Name+"}}")
		for _, namespace := range modelNamespaces {
			s.Namespace(namespace)
			at := s.In(namespace)
			at.Secret("taken", "key", "theirs")
			at.ConfigMap("taken", "key", "theirs")
			m.foreign = append(m.foreign, at.Untouched("Secret", "taken"), at.Untouched("ConfigMap", "taken"))
		}
	}
	m.regroup()
	m.editChart()
	m.startGitRepo()
	m.mend()
	m.ops[0] = &modelOp{name: "gated", target: modelTargets[0], namespace: modelNamespaces[0], entries: m.someCopies(),
		gated: true}
	for slot := range m.ops {
		m.editOp(slot, func(*modelOp) {})
	}
	m.writeRotation("Secret/red", modelRotation{approval: true})
	m.converge(nil)
	return m
}

// opsOn is the model's targeting.
func (m *model) opsOn(s *framework.Cluster) []*modelOp {
	matching := []bool{true, s.Name == "one", m.envs[s] == m.group, m.envs[s] == "dev"}
	return slices.DeleteFunc(slices.Clone(m.ops[:]), func(op *modelOp) bool {
		return op == nil || !matching[slices.Index(modelTargets, op.target)]
	})
}

func (op *modelOp) copies() []string { return slices.Concat(op.entries, op.targetEntries) }

// converge waits until what exists is what the model says, and then checks what was to stay as it was.
func (m *model) converge(stable func() []framework.Check) {
	m.w.T.Helper()
	checks := []framework.Check{m.approveOps, m.approveAll, m.oldContentIsPruned, m.chartAsDeclared, m.opsAsDeclared,
		m.gitRepoAsDeclared}
	for _, s := range m.clusters {
		checks = append(checks, func() error { return m.stagedAsDeclared(s) })
		for _, namespace := range modelNamespaces {
			checks = append(checks, func() error { return m.deliveredAsDeclared(s, namespace) })
		}
	}
	// Eventually would repeat only a check that fails, and approvals must go on meanwhile.
	m.w.Eventually(framework.AllOf(checks...))
	m.w.Now(m.foreign...)
	if stable != nil {
		m.w.Now(stable()...)
	}
	clear(m.touched)
	m.note("converged")
}

// stableChecks notes the present releases and copies. What it returns checks those that the burst has no business with.
func (m *model) stableChecks() func() []framework.Check {
	type candidate struct {
		unless []string
		check  framework.Check
	}
	var candidates []candidate
	for _, s := range m.clusters {
		sealed := s.In(modelSOPSNamespace)
		candidates = append(candidates, candidate{nil, sealed.Survives("Secret", "sealed")},
			candidate{[]string{modelSOPSRelease}, sealed.Deployed(modelSOPSRelease, sealed.Revision(modelSOPSRelease))})
		for _, op := range m.opsOn(s) {
			at, reasons := s.In(op.namespace), []string{op.name, s.Name, "group"}
			candidates = append(candidates,
				candidate{reasons, at.Deployed(op.name, at.Revision(op.name))}, candidate{reasons, at.Untouched("ConfigMap", op.name)})
			for _, key := range op.copies() {
				kind, name, _ := strings.Cut(key, "/")
				candidates = append(candidates, candidate{append(slices.Clone(reasons), key, entryOf(key).sourceOn(s)), at.SameUID(kind, name, at.UID(kind, name))})
			}
		}
	}
	return func() (checks []framework.Check) {
		for _, c := range candidates {
			if !slices.ContainsFunc(c.unless, func(reason string) bool { return m.touched[reason] }) {
				checks = append(checks, c.check)
			}
		}
		return checks
	}
}

func modelDiff[T any](what string, want, got T) error {
	diff := cmp.Diff(want, got)
	return framework.Expect(diff == "", "%s (-model +live):\n%s", what, diff)
}

func (m *model) deliveredAsDeclared(s *framework.Cluster, namespace string) error {
	at := s.In(namespace)
	want, got := map[string]modelObject{}, map[string]modelObject{}
	for _, op := range m.opsOn(s) {
		if op.namespace != namespace {
			continue
		}
		if err := at.Deployed(op.name, 0)(); err != nil {
			return err
		}
		want["release/"+op.name] = modelObject{}
		want["ConfigMap/"+op.name] = modelObject{Data: map[string]string{"version": "1.0.0", "values": fmt.Sprintf(`{"value":%d}`, op.value)}}
		for _, key := range op.copies() {
			want[key] = entryOf(key).copyOf(m.sources[entryOf(key).sourceOn(s)])
		}
	}
	for _, secret := range framework.List[corev1.Secret](at) {
		if secret.Type == "helm.sh/release.v1" {
			got["release/"+secret.Labels["name"]] = modelObject{}
			continue
		}
		data := map[string]string{}
		for key, value := range secret.Data {
			data[key] = string(value)
		}
		got["Secret/"+secret.Name] = modelObject{secret.Type, ptr.Deref(secret.Immutable, false), data}
	}
	for _, configMap := range framework.List[corev1.ConfigMap](at) {
		got["ConfigMap/"+configMap.Name] = modelObject{"", ptr.Deref(configMap.Immutable, false), configMap.Data}
	}
	delete(got, "Secret/taken")
	delete(got, "ConfigMap/taken")
	return modelDiff(at.NS+" on "+s.Name, want, got)
}

// stagedAsDeclared counts the cluster namespace: a deployment and its values for each HelmOp, a deployment and its
// decrypted files for the GitRepo, and one object for each source and set of keys.
func (m *model) stagedAsDeclared(s *framework.Cluster) error {
	at := m.w.In(s.ClusterNS)
	want, got, sources := map[string]bool{modelSOPSRelease: true}, map[string]bool{}, map[string]bool{}
	for _, op := range m.opsOn(s) {
		want[op.name] = true
		for _, key := range op.copies() {
			sources[fmt.Sprint(entryOf(key).sourceOn(s), entryOf(key).Keys)] = true
		}
	}
	for _, deployment := range framework.List[fleet.BundleDeployment](at) {
		got[deployment.Name] = true
	}
	if err := modelDiff("deployments of "+s.Name, want, got); err != nil {
		return err
	}
	var names []string
	for _, object := range backUp(at, "Secret", "ConfigMap") {
		names = append(names, object.GetName())
	}
	return framework.Expect(len(names) == len(want)+len(sources), "%s holds %v, want the values of %v and copies of %v",
		at.NS, names, slices.Sorted(maps.Keys(want)), slices.Sorted(maps.Keys(sources)))
}

func (m *model) opsAsDeclared() error {
	want, got := map[string]bool{"Bundle/" + modelSOPSRelease: true}, map[string]bool{}
	for _, op := range m.ops {
		if op != nil {
			if err := m.w.Ready("HelmOp", op.name)(); err != nil {
				return err
			}
			want["HelmOp/"+op.name], want["Bundle/"+op.name] = true, true
		}
	}
	for _, object := range backUp(m.w.Client, "HelmOp", "Bundle") {
		got[object.GetKind()+"/"+object.GetName()] = true
	}
	return modelDiff("the workspace", want, got)
}

func (m *model) chartAsDeclared() error {
	var layers []string
	if m.chartValues != "" {
		layers = append(layers, "HelmChartValuesContent", m.chartValues)
	}
	values := m.chartValues
	if m.configValues != "" {
		layers = append(layers, "HelmChartConfigValuesContent", m.configValues)
		values = strings.TrimSuffix(values, "shared: chart\n") + m.configValues
	}
	if values == "" {
		values = "{}"
	}
	for _, c := range []framework.Check{m.w.Values("chart", values), m.w.Data("Secret", "chart-values-chart", layers...), m.w.Ready("HelmChart", "chart")} {
		if err := c(); err != nil {
			return err
		}
	}
	return nil
}
