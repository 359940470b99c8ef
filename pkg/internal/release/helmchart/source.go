package helmchart

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chart"
	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/chartref"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/source"
)

const (
	apiPlaceholder = "%{KUBERNETES_API}%"
	stableRepo     = "https://charts.helm.sh/stable/"
)

// Source is where a HelmChart's chart comes from: Content, or else Ref.
type Source struct {
	// ID changes when the HelmChart asks for another chart. It does not change with
	// credentials, with the API server's address, or when a newer version is published.
	ID      string
	Content []byte
	Ref     source.Ref
	Access  source.Access
}

// Load returns a private copy of the chart.
func (s Source) Load(ctx context.Context, charts *source.Charts) (*chart.Chart, error) {
	if s.Content == nil {
		return charts.Load(ctx, s.Ref, s.Access)
	}
	loaded, err := source.LoadArchive(s.Content)
	if err != nil {
		return nil, fmt.Errorf("chartContent: %w", err)
	}
	return loaded, nil
}

// Source checks the chart's address and reads the credentials for it.
func (in Inputs) Source() (Source, error) {
	spec := in.Chart.Spec
	if spec.ChartContent != "" && desired.VerifySecretOf(in.Chart)+in.Rules.SignaturesRequiredBy() != "" {
		return Source{}, fault.Permanent("chartContent is unsigned, and %s requires a signature: "+
			"publish the chart in a repository or a registry, and name it in chart",
			cmp.Or(in.Rules.SignaturesRequiredBy(), "the annotation "+fleet.AnnotationVerifySecret))
	}
	if err := cmp.Or(in.Rules.Signatures(in.Chart.Annotations), in.Verification.Err); err != nil {
		return Source{}, err
	}
	if spec.ChartContent != "" {
		// Line breaks, folding and padding depend on the tool that wrote it.
		lines := strings.Fields(string(values.DecodeText([]byte(spec.ChartContent))))
		text := strings.TrimRight(strings.Join(lines, ""), "=")
		content, err := base64.RawStdEncoding.DecodeString(text)
		if err != nil {
			return Source{}, fault.Permanent("chartContent is not base64 (%w): fill it with the output of base64 chart.tgz", err)
		}
		return Source{ID: naming.Hash("content", text), Content: content}, nil
	}

	if chartref.IsOCI(spec.Repo) {
		return Source{}, fault.Permanent(
			"repo cannot be an oci:// reference: leave it empty, and put oci://host/path/chart in chart")
	}
	declared := refOf(spec)
	ref := declared
	if strings.Contains(spec.Chart, apiPlaceholder) {
		if in.Cluster.APIServer == "" {
			return Source{}, fault.Permanent("chart uses %s, but the API server's address is not known here", apiPlaceholder)
		}
		ref.Repo = strings.ReplaceAll(ref.Repo, apiPlaceholder, in.Cluster.APIServer)
		ref.Chart = strings.ReplaceAll(ref.Chart, apiPlaceholder, in.Cluster.APIServer)
	}
	if err := ref.Validate(); err != nil {
		return Source{}, err
	}
	access, err := in.access(ref)
	if err != nil {
		return Source{}, err
	}
	id := naming.Hash(strings.TrimRight(declared.Repo, "/"), declared.Chart, declared.Version)
	if access.Keys = in.Verification.Keys; access.Keys != nil {
		// A release from before the annotation is upgraded, since nobody has checked what it was made from.
		id = naming.Hash(id, "signed")
	}
	return Source{ID: id, Ref: ref, Access: access}, nil
}

func refOf(spec helmv1.HelmChartSpec) source.Ref {
	repo, name, version := strings.TrimSpace(spec.Repo), strings.TrimSpace(spec.Chart), strings.TrimSpace(spec.Version)
	stable, isStable := strings.CutPrefix(name, "stable/")
	switch {
	case chartref.IsOCI(name):
		return source.Ref{Repo: name, Version: version}
	case strings.Contains(name, "://"):
		return source.Ref{Chart: name}
	case repo != "":
		return source.Ref{Repo: repo, Chart: name, Version: version}
	case isStable:
		return source.Ref{Repo: stableRepo, Chart: stable, Version: version}
	}
	return source.Ref{Chart: name}
}

// usesAuthSecret is true for a chart from repo: by name, or by a URL that repo's login may go to.
func usesAuthSecret(spec helmv1.HelmChartSpec) bool {
	repo, name := strings.TrimSpace(spec.Repo), strings.TrimSpace(spec.Chart)
	switch {
	case spec.ChartContent != "" || repo == "" || chartref.IsOCI(name):
		return false
	case !strings.Contains(name, "://") || spec.AuthPassCredentials:
		return true
	}
	u, err := url.Parse(repo)
	return err == nil && strings.HasPrefix(name, u.Scheme+"://"+u.Host+"/")
}

// usesRegistrySecret is true for an oci:// chart, and for one from an index, which may name a registry.
func usesRegistrySecret(spec helmv1.HelmChartSpec) bool {
	return spec.ChartContent == "" && refOf(spec).Repo != ""
}

func (in Inputs) access(ref source.Ref) (access source.Access, err error) {
	spec := in.Chart.Spec
	if name := nameOf(spec.AuthSecret); name != "" && usesAuthSecret(spec) {
		if access, err = in.repositoryLogin(name); err != nil {
			return source.Access{}, err
		}
	}
	if name := nameOf(spec.DockerRegistrySecret); name != "" && usesRegistrySecret(spec) {
		config, provider, err := in.dockerConfig(name)
		switch {
		case err != nil:
			return source.Access{}, err
		case provider != "" && access.Provider != "" && provider != access.Provider:
			return source.Access{}, fault.Permanent("authSecret and dockerRegistrySecret name different " +
				"credential providers: name one that lists both addresses")
		case provider != "":
			access.Provider = provider
		case chartref.IsOCI(ref.Repo):
			access.DockerConfig = config
		default:
			access.LinkedDockerConfig = config
		}
	}
	if access.Provider != "" {
		access.Workspace = in.Chart.Namespace
	}
	access.InsecureSkipTLSVerify = spec.InsecureSkipTLSVerify
	access.PlainHTTP = spec.PlainHTTP
	access.PassCredentials = spec.AuthPassCredentials && !chartref.IsOCI(ref.Repo)

	if access.CA, err = in.suppliedCA(); err != nil {
		return source.Access{}, err
	}
	if access.OnlyCA = access.CA != nil; !access.OnlyCA {
		access.CA = in.Cluster.CA
	}
	return access, nil
}

func (in Inputs) repositoryLogin(name string) (source.Access, error) {
	secret, err := in.secret("authSecret", name)
	if err != nil {
		return source.Access{}, err
	}
	access := source.Access{
		Username:   values.Line(secret.Data[corev1.BasicAuthUsernameKey]),
		Password:   values.Line(secret.Data[corev1.BasicAuthPasswordKey]),
		Provider:   source.ProviderIn(secret.Data),
		ClientCert: secret.Data[corev1.TLSCertKey],
		ClientKey:  secret.Data[corev1.TLSPrivateKeyKey],
	}
	if access.Username != "" || access.Password != "" {
		access.ClientCert, access.ClientKey = nil, nil
	} else if len(access.ClientCert) == 0 && access.Provider == "" {
		return source.Access{}, fault.Waiting(
			"authSecret: Secret %q holds no login; give it the keys username and password, or tls.crt and tls.key", name)
	}
	if err := access.Validate(); err != nil {
		return source.Access{}, fmt.Errorf("authSecret: Secret %q: %w", name, err)
	}
	return access, nil
}

// dockerConfig returns either a Docker configuration, or the credential provider that takes its place.
func (in Inputs) dockerConfig(name string) (config []byte, provider string, _ error) {
	secret, err := in.secret("dockerRegistrySecret", name)
	if err != nil {
		return nil, "", err
	}
	if provider = source.ProviderIn(secret.Data); provider != "" {
		return nil, provider, nil
	}
	config = secret.Data[corev1.DockerConfigJsonKey]
	if len(config) == 0 {
		return nil, "", fault.Waiting("dockerRegistrySecret: Secret %q has no key %s; "+
			"make it with kubectl create secret docker-registry",
			name, corev1.DockerConfigJsonKey)
	}
	if err := (source.Access{DockerConfig: config}).Validate(); err != nil {
		return nil, "", fmt.Errorf("dockerRegistrySecret: Secret %q: %w", name, err)
	}
	return config, "", nil
}

func (in Inputs) suppliedCA() ([]byte, error) {
	bundle := values.JoinPEM([]byte(in.Chart.Spec.RepoCA))
	if err := (source.Access{CA: bundle}).Validate(); err != nil {
		return nil, fmt.Errorf("repoCA: %w", err)
	}
	name := nameOf(in.Chart.Spec.RepoCAConfigMap)
	if name == "" {
		return bundle, nil
	}
	configMap := in.CAConfigMap
	if configMap == nil {
		return nil, in.notFound("repoCAConfigMap", "ConfigMap", name)
	}
	var parts [][]byte
	for _, key := range slices.Sorted(maps.Keys(configMap.Data)) {
		parts = append(parts, []byte(configMap.Data[key]))
	}
	for _, key := range slices.Sorted(maps.Keys(configMap.BinaryData)) {
		parts = append(parts, configMap.BinaryData[key])
	}
	more := values.JoinPEM(parts...)
	if err := (source.Access{CA: more}).Validate(); err != nil {
		return nil, fmt.Errorf("repoCAConfigMap: ConfigMap %q: %w", name, err)
	}
	return append(bundle, more...), nil
}
