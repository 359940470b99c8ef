package bundle

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

// readAccess returns what a Bundle's chart is downloaded, or its files are pulled, with. It is nil after an error.
func readAccess(r desired.Reader, b *fleet.Bundle) (_ *desired.ChartAccess, err error) {
	access := &desired.ChartAccess{Download: b.Spec.HelmOpOptions}
	if access.Download != nil {
		access.Login, err = desired.ReadChartLogin(r, b.Namespace, access.Download.SecretName)
	} else if desired.InRegistry(&b.Spec) {
		access.Storage, err = desired.ReadBundleStorage(r, b)
	}
	if err != nil {
		return nil, err
	}
	return access, nil
}

// checkInputs finds, for each targeted cluster, what holds it or keeps it from being Ready.
func checkInputs(m *clients.Management, b *fleet.Bundle, access *desired.ChartAccess, accessErr error,
	targeted []*placement,
) {
	sources := sourceCheck{m: m, namespace: b.Namespace, checked: map[desired.CopySource]error{}}
	for _, p := range targeted {
		if p.failure = cmp.Or(p.want.Err, accessErr); p.failure == nil {
			p.waiting, p.failure = checkAgent(p, access)
		}
		if p.held = p.failure != nil || p.waiting != ""; !p.held {
			// The deployer waits for a source by itself, so the deployment is written regardless.
			p.failure = sources.check(p.want.Revision.Options.DownstreamResources)
			if p.failure == nil && p.bd != nil {
				p.failure = m.Unstaged.Of(p.bd)
			}
		}
		switch {
		case p.identity == "":
			p.held, p.waiting = true, "waiting for the Cluster to be set up"
		case p.deleting():
			p.held, p.waiting = true, "waiting for the removal of its earlier deployment to finish"
		case p.bd != nil && p.fromBackup() && !p.current():
			if missing := missingGroups(m, b, p.cluster.Namespace); len(missing) > 0 {
				// The group may be on its way from the backup, and would change what the cluster gets.
				p.held, p.failure = true, fmt.Errorf("its deployment was restored from a backup, and stays as it is "+
					"while the targets name a ClusterGroup that does not exist (%s): "+
					"create the group, or remove the target", strings.Join(missing, ", "))
			}
		}
	}
}

// maxKnownGroups bounds the status of a Bundle that is mapped to many namespaces.
const maxKnownGroups = 500

const missingGroupRemedy = "create the group, or take it out of the targets"

func knownGroups(m *clients.Management, b *fleet.Bundle, namespaces []string) (known []fleet.KnownClusterGroup) {
	for _, namespace := range namespaces {
		known = append(known, target.KnownGroups(b, namespace, m.Groups.In(namespace))...)
	}
	return known[:min(len(known), maxKnownGroups)]
}

// checkGroups holds the clusters whose ClusterGroup has gone.
func checkGroups(m *clients.Management, b *fleet.Bundle, namespaces []string, targeted []*placement) {
	if len(target.NamedGroups(&b.Spec)) == 0 {
		return
	}
	for _, namespace := range namespaces {
		groups := m.Groups.In(namespace)
		version := desired.VersionOf(groups)
		for _, p := range targeted {
			if p.cluster.Namespace != namespace || p.current() {
				continue
			}
			if lost := target.LostGroups(b, p.cluster, groups); len(lost) > 0 {
				p.held = true
				p.failure = fmt.Errorf("it stays as it is, since its ClusterGroup %s no longer exists: %s",
					status.List(lost, 10), missingGroupRemedy)
			} else if p.want.groupsVersion != version {
				// The groups have changed since the cluster was targeted, perhaps while one was being made again.
				// Another reconcile follows.
				p.held = true
			}
		}
	}
}

// certainlyUntargeted leaves out, and reports, the placements that a missing ClusterGroup might still target.
func certainlyUntargeted(m *clients.Management, b *fleet.Bundle, namespaces []string, untargeted []*placement,
	out *report,
) []*placement {
	var clusters, groups []string
	certain := slices.DeleteFunc(untargeted, func(p *placement) bool {
		if p.clusterGone() || !slices.Contains(namespaces, p.cluster.Namespace) {
			return false
		}
		// If no group is missing, it is targeted by a change that has just reached the cache.
		// Another reconcile follows.
		missing, mayBeTargeted := target.RemovalAwaits(b, p.cluster, m.Groups.In(p.cluster.Namespace))
		if len(missing) > 0 {
			clusters, groups = append(clusters, p.id()), append(groups, missing...)
			message := fmt.Sprintf("ClusterGroup %s does not exist: %s", status.List(missing, 10), missingGroupRemedy)
			p.removalWaits = &fleet.Hold{Reason: fleet.HoldMissingGroup, Message: message}
		}
		return mayBeTargeted
	})
	if len(clusters) > 0 {
		slices.Sort(groups)
		out.notes[fleet.ConditionRemovalHeld] = status.Note{Reason: "ClusterGroupMissing", Message: fmt.Sprintf(
			"the targets name ClusterGroup %s, which does not exist, so the release stays on %s: %s",
			status.List(slices.Compact(groups), 10), status.List(clusters, listedClusters), missingGroupRemedy)}
	}
	return certain
}

// missingGroups lists the ClusterGroups that the targets name and the namespace lacks.
func missingGroups(m *clients.Management, b *fleet.Bundle, namespace string) (names []string) {
	for i := range b.Spec.Targets {
		name := b.Spec.Targets[i].ClusterGroup
		if name != "" && m.Groups.Cached(namespace, name) == nil && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}
