package bundle

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/rollout"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	engine "github.com/drover-io/drover/pkg/internal/release"
)

// apply carries out the sites' fates. A write that fails becomes its site's failure.
func (p *pass) apply() error {
	changes := func(s *site) bool { return s.fate > keep || (s.fate == keep && s.bd == nil) }
	if !p.thorough && !slices.ContainsFunc(p.sites, changes) {
		return nil
	}
	finished := p.waves.On && p.wavesFinished()
	var members []applyset.Member
	for _, s := range p.sites {
		members = append(members, p.members(s, finished)...)
	}
	result, err := p.Sets.Apply(p.ctx, p.set(), members)
	if err != nil {
		return err
	}
	failures := map[string]error{}
	for key, err := range result.Failed {
		// Of several errors the same one has to win each time, or the status would never rest.
		if other := failures[key.Namespace]; other == nil || err.Error() < other.Error() {
			failures[key.Namespace] = err
		}
	}
	for _, s := range p.sites {
		s.failure = cmp.Or(failures[s.namespace], s.failure)
		if s.fate == leave || s.fate == remove {
			continue
		}
		if bd, ok := result.Live[applyset.Key{Kind: "BundleDeployment", Namespace: s.namespace, Name: p.deploymentName(s)}].(*fleet.BundleDeployment); ok {
			s.bd = bd
		}
	}
	if len(result.Failed) > 0 {
		// Not wrapped: whatever its kind, nothing else would bring a retry.
		return errors.New(result.Err().Error())
	}
	return nil
}

func (p *pass) members(s *site, wavesFinished bool) []applyset.Member {
	var members []applyset.Member
	switch s.fate {
	case leave:
	case claim:
		members = append(members, p.claimed(s))
	case remove:
		// The deployer needs the Secrets until it has uninstalled.
		for _, obj := range s.members {
			if _, isSecret := obj.(*corev1.Secret); isSecret && s.bd != nil {
				members = append(members, applyset.Member{Object: obj, Hold: true})
			}
		}
		return members
	default:
		members = p.declared(s, p.waveRecord(s, wavesFinished))
	}
	for _, obj := range s.members {
		key := applyset.KeyOf(obj)
		declared := slices.ContainsFunc(members, func(m applyset.Member) bool { return applyset.KeyOf(m.Object) == key })
		if !declared && (s.fate == leave || s.fate == claim || s.needs(obj)) {
			members = append(members, applyset.Member{Object: obj, Hold: true})
		}
	}
	return members
}

// needs reports whether the stored deployment refers to obj. The write that ends that may fail, so obj goes a pass later.
func (s *site) needs(obj applyset.Object) bool {
	secret, isSecret := obj.(*corev1.Secret)
	if !isSecret || s.bd == nil {
		return !isSecret
	}
	if usesSecretFiles(s.bd, secret) {
		return true
	}
	if download := s.bd.Spec.HelmChartOptions; download != nil && download.SecretName == obj.GetName() {
		return true
	}
	return obj.GetName() == naming.ValuesSecret(s.bd.Name) && (s.bd.Spec.ValuesHash != "" || underWay(s))
}

// declared returns the deployment, after the Secrets that are to be written for it.
func (p *pass) declared(s *site, record waveRecord) (members []applyset.Member) {
	bd := &fleet.BundleDeployment{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: p.deploymentName(s), Finalizers: []string{fleet.Finalizer}}}
	if s.bd != nil {
		bd.Spec = s.bd.Spec
	}
	spec := &bd.Spec
	spec.Paused, spec.DependsOn = p.paused(s), p.bundle.Spec.DependsOn
	spec.OffSchedule, spec.WaitingForValues, spec.OCIContents, spec.Remove = false, false, false, false
	if want := s.want.revision; s.want.err == nil {
		spec.StagedOptions, spec.StagedDeploymentID, spec.CorrectDrift = want.Options, want.ID, want.Options.CorrectDrift
	}

	var back *fallback
	if s.fate == restore {
		back = decodeFallback(s)
	}
	var given *desired.Revision
	switch {
	case back != nil:
		given = &back.Revision
	case s.fate == release || s.current():
		given = &s.want.revision
	}
	if given != nil {
		spec.Options, spec.DeploymentID, spec.ValuesHash = given.Options, given.ID, given.ValuesHash
		members = appendSecret(members, s, naming.ValuesSecret(bd.Name), fleet.SecretTypeDeployment, valuesData(given, record.fallback))
		digest, files := secretFilesOf(s, given)
		members = appendSecret(members, s, naming.FilesSecret(bd.Name, digest), fleet.SecretTypeFiles, files)
	}

	// A login is for one source, so a deployment that still runs a chart from another keeps the one that it has.
	switch {
	case s.want.err == nil && p.accessErr == nil && spec.DeploymentID != "" && sameSource(&spec.Options, &s.want.revision.Options):
		members = appendAccess(members, s, bd, p.bundle.Spec.HelmOpOptions, p.access)
	case back != nil:
		members = appendAccess(members, s, bd, back.Download, back.Access)
	}
	if download := spec.HelmChartOptions; download != nil {
		bound := *download
		bound.AllowedRepoPatterns, spec.HelmChartOptions = p.memory.targeting.rules.ChartRepoPatterns(), &bound
	}

	bd.Labels, bd.Annotations = p.labels(s, spec.DeploymentID), p.annotations(s, record)
	member := applyset.Member{Object: bd, Adopt: p.isOurs, DropFinalizers: []string{fleet.FleetFinalizerBundleDeployment}}
	for _, secret := range members {
		member.After = append(member.After, applyset.KeyOf(secret.Object))
	}
	return append(members, member)
}

func sameSource(a, b *fleet.BundleDeploymentOptions) bool {
	x, y := target.ChartOf(a), target.ChartOf(b)
	return x.Repo == y.Repo && (x.Repo != "" || x.Chart == y.Chart)
}

func valuesData(r *desired.Revision, fallback []byte) map[string][]byte {
	data := map[string][]byte{}
	for key, value := range map[string][]byte{fleet.KeyValues: r.Values, fleet.KeySalt: r.Salt, fleet.KeyLastReady: fallback} {
		if len(value) > 0 {
			data[key] = value
		}
	}
	return data
}

func appendAccess(members []applyset.Member, s *site, bd *fleet.BundleDeployment, download *fleet.BundleHelmOptions, data map[string][]byte) []applyset.Member {
	if bd.Spec.HelmChartOptions = nil; download == nil {
		return members
	}
	bd.Spec.HelmChartOptions = &fleet.BundleHelmOptions{InsecureSkipTLSVerify: download.InsecureSkipTLSVerify, CABundle: download.CABundle}
	if len(data) > 0 {
		bd.Spec.HelmChartOptions.SecretName = naming.AccessSecret(bd.Name)
	}
	return appendSecret(members, s, naming.AccessSecret(bd.Name), fleet.SecretTypeAccess, data)
}

func appendSecret(members []applyset.Member, s *site, name string, secretType corev1.SecretType, data map[string][]byte) []applyset.Member {
	if len(data) == 0 {
		return members
	}
	meta := metav1.ObjectMeta{Namespace: s.namespace, Name: name, Annotations: map[string]string{fleet.AnnotationClusterIdentity: s.identity}}
	if secretType == fleet.SecretTypeAccess {
		meta.Labels = map[string]string{labelFleetInternalSecret: "true"}
	}
	return append(members, applyset.Member{Object: &corev1.Secret{ObjectMeta: meta, Type: secretType, Data: data}})
}

func (p *pass) claimed(s *site) applyset.Member {
	bd := &fleet.BundleDeployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: s.bd.Name, Labels: s.bd.Labels, Finalizers: []string{fleet.Finalizer}},
		Spec:       s.bd.Spec,
	}
	return applyset.Member{Object: bd, Adopt: p.isOurs, DropFinalizers: []string{fleet.FleetFinalizerBundleDeployment}}
}

func (p *pass) labels(s *site, deploymentID string) map[string]string {
	labels := make(map[string]string, len(p.bundle.Labels)+6)
	for key, value := range p.bundle.Labels {
		foreign := strings.Contains(key, "cattle.io/") && !strings.HasPrefix(key, "fleet.cattle.io/")
		if !foreign && !strings.HasPrefix(key, "kubectl.kubernetes.io/") && !applyset.IsMark(key, value) {
			labels[key] = value
		}
	}
	labels[fleet.LabelBundleName], labels[fleet.LabelBundleNamespace] = p.key.Name, p.key.Namespace
	labels[fleet.LabelCluster], labels[fleet.LabelClusterNamespace] = s.cluster.Name, s.cluster.Namespace
	labels[fleet.LabelManaged] = "true"
	if content := desired.ContentOf(deploymentID); content != "" {
		labels[fleet.LabelContent] = content
	}
	return labels
}

func (p *pass) annotations(s *site, record waveRecord) map[string]string {
	annotations := map[string]string{}
	for key, value := range map[string]string{
		fleet.AnnotationClusterIdentity: s.identity,
		fleet.AnnotationRecreate:        p.bundle.Annotations[fleet.AnnotationRecreate],
		engine.AnnotationCRDs:           p.bundle.Annotations[engine.AnnotationCRDs],
		fleet.AnnotationRetiring:        p.bundle.Annotations[fleet.AnnotationRetiring],
		fleet.AnnotationSuccessors:      p.bundle.Annotations[fleet.AnnotationSuccessors],
		fleet.AnnotationLastReady:       record.lastReady,
		fleet.AnnotationReleasedAt:      record.releasedAt,
		rollout.AnnotationStandingError: record.standingError,
	} {
		if value != "" {
			annotations[key] = value
		}
	}
	if p.braking && (s.bd == nil || rollout.AddedWhileBraking(s.bd.Annotations)) {
		annotations[rollout.AnnotationAddedWhileBraking] = "true"
	}
	return annotations
}
