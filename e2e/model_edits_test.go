package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-io/drover/e2e/framework"
)

var (
	modelEnvs       = []string{"dev", "prod"}
	modelNamespaces = []string{"$NS-a", "$NS-b"}
	// A Secret and a ConfigMap share a name, to catch a key that leaves out the kind.
	modelWhole   = []string{"Secret/red", "Secret/green", "Secret/blue", "ConfigMap/red", "ConfigMap/grey"}
	modelSources = append(slices.Clone(modelWhole), "Secret/own-one", "Secret/own-two")
	modelCopies  = slices.Concat(modelWhole, slices.Sorted(maps.Keys(modelShaped)))
	modelTargets = []string{"clusterSelector: {}", "clusterName: one", "clusterGroup: group", "clusterSelector: {matchLabels: {env: dev}}"}
)

// modelTaken exists as a source, and as someone else's object in every release namespace.
const modelTaken = "Secret/taken"

func pickOne[T any](m *model, from []T) T { return from[m.random.IntN(len(from))] }

func (m *model) note(format string, args ...any) {
	m.story = append(m.story, fmt.Sprintf(format, args...))
}

func (m *model) edit() {
	slot, source, s := m.random.IntN(len(m.ops)), pickOne(m, modelSources), pickOne(m, m.clusters)
	pickOne(m, []func(){
		func() { m.writeSource(source, false) },
		func() { m.writeSource(source, false) },
		func() { m.writeSource(source, true) },
		func() { m.deleteSource(source) },
		func() { m.writeSource(pickOne(m, modelRotated), false) },
		func() { m.writeSource(pickOne(m, modelRotated), false) },
		func() { m.editRotation(pickOne(m, modelRotated)) },
		func() { m.editOp(slot, func(op *modelOp) { op.entries = m.someCopies() }) },
		func() { m.editOp(slot, func(op *modelOp) { op.targetEntries = m.someCopies() }) },
		func() { m.editOp(slot, func(op *modelOp) { op.entries = append(op.entries, modelTaken) }) },
		func() { m.editOp(slot, func(op *modelOp) { op.target = pickOne(m, modelTargets) }) },
		func() { m.editOp(slot, func(op *modelOp) { op.namespace = pickOne(m, modelNamespaces) }) },
		func() { m.editOp(slot, func(op *modelOp) { op.value = m.next() }) },
		func() { m.editOp(slot, func(op *modelOp) { op.paused = true }) },
		func() { m.editOp(slot, func(op *modelOp) { op.broken = true }) },
		func() { m.deleteOp(slot) },
		func() { m.relabel(s) },
		m.regroup,
		m.editChart,
		m.editConfig,
		m.commitPassword,
		m.breakDecryption,
		func() { m.tamper(s, pickOne(m, modelCopies)) },
		func() { m.disturb(s) },
		func() { m.disturb(s) },
		m.pause,
		m.pause,
	})()
}

func (m *model) next() int {
	m.counter++
	return m.counter
}

func (m *model) someCopies() []string {
	return slices.DeleteFunc(slices.Clone(modelCopies), func(string) bool { return m.random.IntN(3) > 0 })
}

// writeSource gives a source new content and, if reshaped, a new type and mutability.
func (m *model) writeSource(key string, reshape bool) {
	kind, name, _ := strings.Cut(key, "/")
	source, exists := m.sources[key]
	if exists && (reshape || source.Immutable) {
		m.deleteSource(key)
	}
	if reshape {
		source.Immutable = m.random.IntN(3) == 0
	}
	if kind == "Secret" && (reshape || source.Type == "") {
		source.Type = pickOne(m, []corev1.SecretType{corev1.SecretTypeOpaque, "example.com/custom"})
	}
	source.Data = map[string]string{"key": fmt.Sprint(name, m.next())}
	if m.random.IntN(2) == 0 {
		source.Data["extra"] = fmt.Sprint(name, m.next())
	}
	content := "data: " + framework.ToJSON(source.Data)
	if kind == "Secret" {
		content = fmt.Sprintf("type: %s, stringData: %s", source.Type, framework.ToJSON(source.Data))
	}
	m.note("write %s %s", key, framework.ToJSON(source))
	m.sources[key] = source
	m.w.Apply(fmt.Sprintf("{apiVersion: v1, kind: %s, metadata: {name: %s}, immutable: %t, %s}", kind, name, source.Immutable, content))
}

func (m *model) deleteSource(key string) {
	if _, exists := m.sources[key]; exists {
		m.note("delete %s", key)
		kind, name, _ := strings.Cut(key, "/")
		m.w.Delete(kind, name)
		delete(m.sources, key)
		m.touched[key] = true
	}
}

func (m *model) editOp(slot int, change func(*modelOp)) {
	op := m.ops[slot]
	if op == nil {
		// A new name each time, since the last HelmOp in this slot may still be deleting.
		op = &modelOp{name: fmt.Sprint("op", m.next()), target: pickOne(m, modelTargets), namespace: pickOne(m, modelNamespaces), entries: m.someCopies()}
		op.gated = m.random.IntN(3) == 0
		m.ops[slot] = op
	}
	change(op)
	objects := ""
	if op.broken {
		objects = ", objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: Not_Valid}}]"
	}
	m.note("apply HelmOp %+v", *op)
	m.touched[op.name] = true
	m.w.HelmOp(op.name, fmt.Sprintf("%s\n%s\ndefaultNamespace: %s\npaused: %t\nhelm: {values: {value: %d%s}}\ntargets: [{%s, %s}]",
		op.gatesYAML(), entriesYAML(op.entries), op.namespace, op.paused, op.value, objects, op.target,
		entriesYAML(op.targetEntries)))
}

func (m *model) deleteOp(slot int) {
	if op := m.ops[slot]; op != nil {
		m.note("delete HelmOp %s", op.name)
		m.w.Delete("HelmOp", op.name)
		m.ops[slot], m.touched[op.name] = nil, true
	}
}

func (m *model) relabel(s *framework.Cluster) {
	m.envs[s], m.touched[s.Name] = pickOne(m, modelEnvs), true
	m.note("label %s env=%s", s.Name, m.envs[s])
	m.w.Label(s, "env="+m.envs[s])
}

func (m *model) regroup() {
	m.group, m.touched["group"] = pickOne(m, modelEnvs), true
	m.note("the group selects env=%s", m.group)
	devGroup(m.w, m.group)
}

func (m *model) editChart() {
	m.chartValues = pickOne(m, []string{"", fmt.Sprintf("chart: %d\nshared: chart\n", m.next())})
	m.note("HelmChart values %q", m.chartValues)
	m.w.HelmChart("chart", "valuesContent: "+framework.ToJSON(m.chartValues))
}

func (m *model) editConfig() {
	if m.configValues != "" && m.random.IntN(3) > 0 {
		m.configValues = ""
		m.w.Delete("HelmChartConfig", "chart")
	} else {
		m.configValues = fmt.Sprintf("config: %d\nshared: config\n", m.next())
		m.w.Apply("{apiVersion: helm.cattle.io/v1, kind: HelmChartConfig, metadata: {name: chart}, spec: {valuesContent: " + framework.ToJSON(m.configValues) + "}}")
	}
	m.note("HelmChartConfig values %q", m.configValues)
}

// tamper edits or deletes a copy. Errors are expected: it may be absent or immutable.
func (m *model) tamper(s *framework.Cluster, key string) {
	kind, name, _ := strings.Cut(key, "/")
	namespace, ctx := m.w.Expand(pickOne(m, modelNamespaces)), m.w.T.Context()
	m.touched["tampered "+key] = true
	if m.random.IntN(2) == 0 {
		m.touched[key] = true
		m.note("delete copy %s in %s on %s: %v", key, namespace, s.Name, s.API.Delete(ctx, kind, namespace, name))
	} else {
		m.note("edit copy %s in %s on %s: %v", key, namespace, s.Name, s.API.Patch(ctx, kind, namespace, name, "data: {added: ZWRpdA==}"))
	}
}

// disturb makes trouble that lasts until the end of the burst.
func (m *model) disturb(s *framework.Cluster) {
	switch m.random.IntN(4) {
	case 0:
		m.note("kill the server")
		m.w.KillServer()
	case 1:
		m.note("kill and start the server")
		m.w.KillServer()
		m.w.StartServer()
	case 2:
		m.note("cut off %s", s.Name)
		s.Link.Cut()
	default:
		m.note("drop every watch")
		s.Link.DropConnections()
		m.w.Server.API.DropConnections()
	}
}

// pause lets the server act on a state that would otherwise pass before it is seen.
func (m *model) pause() {
	if !m.w.Server.IsDown() {
		m.note("let the server catch up")
		m.w.Barrier()
	}
}

// mend undoes what keeps a deployment waiting, since the model says nothing of what exists meanwhile.
func (m *model) mend() {
	for _, key := range modelSources {
		if _, exists := m.sources[key]; !exists {
			m.writeSource(key, true)
		}
	}
	for slot, op := range m.ops {
		if op != nil && (op.paused || op.broken || slices.Contains(op.entries, modelTaken)) {
			m.editOp(slot, func(op *modelOp) {
				op.paused, op.broken = false, false
				op.entries = slices.DeleteFunc(op.entries, func(key string) bool { return key == modelTaken })
			})
		}
	}
	m.mendDecryption()
	m.reconnect()
}

func (m *model) reconnect() {
	for _, s := range m.clusters {
		s.Link.Restore()
	}
	m.w.StartServer()
}
