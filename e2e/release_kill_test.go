package e2e

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

// An interruption stops all of Drover's writes to one release after a given number, which leaves what a kill at that point would.
type interruption struct {
	*framework.Releaser
	operation string
	// allowed is negative for one that only counts.
	allowed int32
	name    string
	before  framework.Check
	writes  atomic.Int32
}

func (i *interruption) declare(a int, atomic bool, objects ...string) {
	objects = append(objects, hookYAML("before", "pre-install,pre-upgrade,pre-delete", sandbox.Ready), configMapYAML(fmt.Sprintf("only-%d", a), "a"))
	i.Declare(i.name, framework.ReleaseSpec{Namespace: "$NS-" + i.name, Values: fmt.Sprintf("a: %d", a), Atomic: atomic, Objects: objects})
}

func (i *interruption) at() framework.Client { return i.At.In("$NS-" + i.name) }

// begin starts the operation, and returns what lifts the interruption.
func (i *interruption) begin() func() {
	lift := i.Proxy.Inject(sandbox.Fault{Path: "/namespaces/" + i.at().NS + "/", Status: 500, Match: func(r sandbox.Request) bool {
		return r.IsWrite() && i.writes.Add(1) > i.allowed && i.allowed >= 0
	}})
	i.before = framework.AllOf()
	if i.operation == "upgrade" || i.operation == "rollback" {
		i.before = i.at().Survives("ConfigMap", i.name)
	}
	switch i.operation {
	case "install":
		i.declare(1, false)
	case "upgrade":
		i.declare(2, false)
	case "rollback":
		i.declare(2, true, invalidService)
	default:
		i.Workspace.Delete(i.Kind, i.name)
	}
	return lift
}

func (i *interruption) finished() framework.Check {
	at, ready := i.at(), i.Workspace.Ready(i.Kind, i.name)
	first := framework.AllOf(at.Exists("ConfigMap", "only-1"), at.Absent("ConfigMap", "only-2"))
	return framework.AllOf(i.before, map[string]framework.Check{
		"install":  framework.AllOf(ready, at.Revisions(i.name, "1:deployed"), first),
		"upgrade":  framework.AllOf(ready, at.Revisions(i.name, "1:superseded 2:deployed"), at.Absent("ConfigMap", "only-1"), at.Exists("ConfigMap", "only-2")),
		"rollback": framework.AllOf(i.Fails(i.name, "rolled back to revision 1"), at.Revisions(i.name, "2:failed 3:deployed"), first),
		"removal":  framework.AllOf(i.Workspace.Absent(i.Kind, i.name), at.NoRelease(i.name), at.Absent("ConfigMap", i.name), at.Absent("ConfigMap", "only-1")),
	}[i.operation])
}

// interrupt takes each release up to its operation, starts that, and waits until it has ended or met its interruption.
func interrupt(w *framework.Workspace, all []*interruption) (lift func()) {
	for _, i := range all {
		i.name = fmt.Sprintf("%s-%s-%d", strings.ToLower(i.Kind[4:]), i.operation, i.allowed+1)
		if i.operation != "install" {
			i.declare(1, i.operation == "rollback")
		}
	}
	var lifts []func()
	for _, i := range all {
		if i.operation != "install" {
			w.Eventually(w.Ready(i.Kind, i.name))
		}
	}
	for _, i := range all {
		lifts = append(lifts, i.begin())
	}
	for _, i := range all {
		if i.allowed < 0 {
			w.Eventually(i.finished())
		} else {
			w.Eventually(func() error {
				return framework.Expect(i.writes.Load() > i.allowed, "%s has not come to its interruption", i.name)
			})
		}
	}
	return func() {
		for _, lift := range lifts {
			lift()
		}
	}
}

func TestKillAtEachPointOfAnOperation(t *testing.T) {
	w := framework.SerialWorkspace(t)
	op, chart := framework.ViaHelmOp(w), framework.ViaHelmChart(w)
	var counted, all []*interruption
	for _, operation := range []string{"install", "upgrade", "rollback", "removal"} {
		counted = append(counted, &interruption{Releaser: op, operation: operation, allowed: -1})
	}
	interrupt(w, counted)()
	for _, whole := range counted {
		w.Now(func() error {
			return framework.Expect(whole.writes.Load() > 4, "the %s took %d writes", whole.operation, whole.writes.Load())
		})
		for allowed := int32(1); allowed < whole.writes.Load(); allowed++ {
			all = append(all, &interruption{Releaser: op, operation: whole.operation, allowed: allowed})
			// The engine is the same, and a HelmChart never rolls back.
			if whole.operation != "rollback" && allowed%2 == 1 {
				all = append(all, &interruption{Releaser: chart, operation: whole.operation, allowed: allowed})
			}
		}
	}
	t.Logf("interrupting %d operations", len(all))

	w.WhileDown(interrupt(w, all))
	for _, i := range all {
		w.Eventually(i.finished())
	}
}

// The engine is the server's, so one point of each operation is enough.
func TestAgentIsKilledInEachOperation(t *testing.T) {
	w := pulledWorkspace(t)
	op := framework.ViaHelmOp(w)
	var all []*interruption
	for _, operation := range []string{"install", "upgrade", "rollback", "removal"} {
		all = append(all, &interruption{Releaser: op, operation: operation, allowed: 3})
	}
	lift, agent := interrupt(w, all), w.Clusters[0].Agent
	agent.Kill()
	lift()
	agent.Launch()
	for _, i := range all {
		w.Eventually(i.finished())
	}
}
