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
// burst compares what exists with what a simple model says. Some bursts meet a freeze or a closed window.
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
			m.rollBack(0)
			for steps := 0; steps < *modelSteps; {
				stable, held, gated := m.stableChecks(), m.heldChecks(), m.gatedChecks()
				var hold modelHold
				if m.random.IntN(3) == 0 {
					// A hold also keeps a Rotation from getting as far as its approval.
					hold = m.placeHold(pickOne(m, m.ops[:]))
					held = m.frozenChecks(hold)
				}
				for burst := 1 + m.random.IntN(6); burst > 0; burst-- {
					m.edit()
					steps++
				}
				m.mend()
				if hold.lift == nil {
					m.w.Eventually(held()...)
				} else {
					m.w.Consistently(held()...)
					hold.lift()
				}
				m.w.Now(gated...)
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
