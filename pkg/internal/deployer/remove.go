package deployer

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/release"
)

// remove is the deployer's half of the handshake: it uninstalls, prunes, and says so.
func (p *pass) remove() error {
	if p.status.Removed {
		return nil
	}
	err := p.uninstall()
	p.status.Removed = err == nil
	if err != nil {
		err = fmt.Errorf("removing the release: %s", err.Error())
	} else {
		// Until now it told a retry that the deployment has used its namespace.
		p.status.Release = ""
	}
	p.setCondition(fleet.ConditionDeployed, err)
	return err
}

func (p *pass) uninstall() error {
	if status.IsFleetAgent(bundleOf(p.bd).Name, p.bd.Labels) {
		return nil
	}
	if err := p.chooseAccount(); err != nil {
		return err
	}
	if err := p.noteOccupancy(); err != nil {
		return err
	}
	p.desired.Removal.User = p.desired.User
	p.desired.Complete = p.completeRelease
	p.desired.Deployed, _ = deployedRef(p.bd)
	p.state.watcher.Close()
	refs := []release.Ref{p.desired.Ref}
	if ref, deployed := deployedRef(p.bd); deployed && ref != p.desired.Ref {
		refs = append(refs, ref)
	}
	for _, ref := range refs {
		desired := p.desired
		desired.Ref = ref
		if err := p.state.handle.Remove(p.ctx, desired); err != nil {
			return err
		}
	}

	if err := p.copies.leave(p.ctx, p.bd); err != nil {
		return err
	}
	options := p.bd.Spec.Options
	if options.KeepResources || validation.IsDNS1123Label(p.desired.Namespace) != nil {
		return nil
	}
	if err := p.pruneFleetCopies(); err != nil {
		return err
	}
	if err := p.unmarkNamespace(); err != nil || !options.DeleteNamespace {
		return err
	}
	return p.deleteNamespace()
}
