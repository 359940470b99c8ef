package release

import (
	"fmt"
	"slices"
	"time"
)

// inventory lists the objects that a release may have made. Helm knows only one revision's, but failed ones leave
// objects too.
type inventory struct {
	*operation
	// declared holds the declarations of each object, oldest first.
	declared map[objectID][]item
	// running holds the objects that the running revision declares, if its record is verified.
	running map[objectID]bool
	// strays are the objects that only later revisions declare. The next record's stamp lists them.
	strays []objectID
}

func emptyInventory(op *operation) *inventory {
	return &inventory{operation: op, declared: map[objectID][]item{}, running: map[objectID]bool{}}
}

// readInventory gathers the objects of the running revision and of all after it.
func readInventory(op *operation) (*inventory, error) {
	inv, running := emptyInventory(op), op.history.running()
	for _, r := range op.history.sinceRunning() {
		items, err := op.resolver.parseStored(r.Manifest)
		if err != nil {
			return nil, fmt.Errorf("reading revision %d: %w", r.Version, err)
		}
		if r != running && r.Stamp != nil {
			var strays []item
			for _, id := range r.Stamp.Strays {
				strays = append(strays, namedItem(id.Group+"/", id.Kind, id.Namespace, id.Name))
			}
			if err := op.resolver.resolve(strays, op.history.ref.Namespace); err != nil {
				return nil, err
			}
			items = append(strays, items...)
		}
		for _, i := range items {
			id := i.id()
			if r != running && len(inv.declared[id]) == 0 {
				inv.strays = append(inv.strays, id)
			}
			inv.declared[id] = append(inv.declared[id], i)
			inv.running[id] = inv.running[id] || r == running && r.verified
		}
	}
	return inv, nil
}

// firstDeployed is when the release began to run. It is zero if it does not, and during a correction of drift.
func (inv *inventory) firstDeployed() time.Time {
	if running := inv.history.running(); running != nil {
		return running.Info.FirstDeployed.Time
	}
	return time.Time{}
}

// formerHook returns an object as the last revision that has it for a hook declares it.
func (inv *inventory) formerHook(id objectID) (item, bool) {
	for _, r := range slices.Backward(inv.history.records) {
		if hook, found := inv.hookIn(r, id); found {
			return hook, true
		}
	}
	return item{}, false
}

func (inv *inventory) hookIn(r *record, id objectID) (item, bool) {
	d := inv.desired
	for _, hook := range r.Hooks {
		// What cannot be parsed or resolved has made no object.
		items, err := parseManifest(hook.Manifest)
		if err != nil || inv.resolver.resolve(items, d.Namespace) != nil {
			continue
		}
		for _, i := range items {
			if d.ForceNamespace {
				i.SetNamespace(d.Namespace)
			}
			if i.id() == id {
				return i, true
			}
		}
	}
	return item{}, false
}

// keptBy returns the objects that must outlast the pruning for a new revision, which has made or declares the given
// ones. That always includes the namespace that holds the release.
func (inv *inventory) keptBy(items []item) map[objectID]bool {
	kept := map[objectID]bool{inv.history.ref.namespaceID(): true}
	for _, i := range items {
		kept[i.id()] = true
	}
	for id, declarations := range inv.declared {
		if !kept[id] && RecreationOf(declarations[0].kind()) == RecreateNever && id.Kind != kindCRD.Kind {
			// A claim that the chart now has for a hook is still wanted, whenever that hook runs.
			_, kept[id] = inv.hookIn(inv.history.latest(), id)
		}
	}
	return kept
}
