package bundle

import (
	"fmt"
	"slices"
	"strings"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/controllers/cluster"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/rollout"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

// login is what a Bundle's chart is downloaded, or its files are pulled, with. err says why that cannot be read.
type login struct {
	access desired.ChartAccess
	err    error
}

func readLogin(m *clients.Management, b *fleet.Bundle) (l login) {
	if l.access.Download = b.Spec.HelmOpOptions; l.access.Download != nil {
		l.access.Login, l.err = desired.ReadChartLogin(m.Reader(), b.Namespace, l.access.Download.SecretName)
	} else if desired.InRegistry(&b.Spec) {
		l.access.Storage, l.err = desired.ReadBundleStorage(m.Reader(), b)
	}
	return l
}

// usable returns the access, or nil if it could not be read.
func (l *login) usable() *desired.ChartAccess {
	if l.err != nil {
		return nil
	}
	return &l.access
}

// checkInputs finds, for each targeted cluster, what holds it or keeps it from being Ready.
func checkInputs(m *clients.Management, b *fleet.Bundle, l login, targeted []*placement) {
	access, loginErr := l.access, l.err
	sources := sourceCheck{m: m, namespace: b.Namespace, checked: map[desired.CopySource]error{}}
	for _, p := range targeted {
		format, reported := cluster.DeployerFormat(p.cluster)
		tooOld := desired.HasShapedCopies(&p.want.Revision.Options) && format < fleet.AgentFormatCopies
		var unread []string
		if format < fleet.AgentFormatPatches {
			unread = desired.PatchFormatFields(&p.want.Revision.Options)
			if desired.DigestsOf(p.want.Revision.ID).Archive != "" {
				unread = append(unread, fleet.AnnotationVerifySecret)
			}
			if len(access.Login[fleet.KeyCredentialProvider]) > 0 {
				unread = append(unread, "a login's "+fleet.KeyCredentialProvider)
			}
		}
		switch {
		case p.want.Err != nil:
			p.held, p.failure = true, p.want.Err
		case loginErr != nil:
			p.held, p.failure = true, loginErr
		case access.Storage != nil && reported && format < fleet.AgentFormatRegistry:
			p.held, p.failure = true, errAgentCannotPull
		case needsNewerAgent(p):
			p.held, p.failure = true, errOldAgent
		case len(unread) > 0 && reported:
			p.held, p.failure = true, fmt.Errorf("this cluster's agent is too old for %s: upgrade the agent; "+
				"until then the cluster stays as it is", strings.Join(unread, " and "))
		case len(unread) > 0:
			p.held = true
			p.waiting = "waiting for the cluster's agent to report, since an old one ignores " + strings.Join(unread, " and ")
		case tooOld && reported:
			p.held, p.failure = true, errAgentIgnoresShapes
		case tooOld:
			// The agent that comes may be of Drover's first release, which refuses no format.
			p.held, p.waiting = true, "waiting for the cluster's agent to report, since downstreamResources uses as or keys"
		default:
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

// knownGroups returns the ClusterGroups for the status.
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
					rollout.List(lost, 10), missingGroupRemedy)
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
			message := fmt.Sprintf("ClusterGroup %s does not exist: %s", rollout.List(missing, 10), missingGroupRemedy)
			p.removalWaits = &fleet.Hold{Reason: fleet.HoldMissingGroup, Message: message}
		}
		return mayBeTargeted
	})
	if len(clusters) > 0 {
		slices.Sort(groups)
		out.notes[fleet.ConditionRemovalHeld] = status.Note{Reason: "ClusterGroupMissing", Message: fmt.Sprintf(
			"the targets name ClusterGroup %s, which does not exist, so the release stays on %s: %s",
			rollout.List(slices.Compact(groups), 10), rollout.List(clusters, listedClusters), missingGroupRemedy)}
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
