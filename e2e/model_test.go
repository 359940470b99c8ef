package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/drover-io/drover/e2e/framework"
)

var (
	modelSeed  = flag.Uint64("model.seed", 1, "first seed of TestModel")
	modelSeeds = flag.Uint64("model.seeds", 3, "how many seeds TestModel runs")
	modelSteps = flag.Int("model.steps", 25, "how many edits TestModel makes for each seed")
)

// TestModel makes random edits in bursts that race each other, and after each
// burst compares what exists with what a simple model says.
func TestModel(t *testing.T) {
	t.Parallel()
	in := framework.NewInstallation(t, framework.NewCluster(t))
	for seed := *modelSeed; seed < *modelSeed+*modelSeeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := newModel(in.Workspace(t), rand.New(rand.NewPCG(seed, 0)))
			defer func() {
				if t.Failed() {
					t.Logf("repeat with -model.seed=%d -model.seeds=1; the last edits were:\n%s", seed, strings.Join(m.story[max(0, len(m.story)-40):], "\n"))
				}
				m.reconnect()
			}()
			for steps := 0; steps < *modelSteps; {
				stable, held := m.stableChecks(), m.heldChecks()
				for burst := 1 + m.random.IntN(6); burst > 0; burst-- {
					m.edit()
					steps++
				}
				m.mend()
				m.w.Eventually(held()...)
				m.converge(stable)
			}

			for slot := range m.ops {
				m.deleteOp(slot)
			}
			for _, source := range modelRotated {
				m.deleteRotation(source)
			}
			m.converge(nil)
		})
	}
}
