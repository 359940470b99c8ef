package deployer

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/base/redact"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/chartref"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/kube/downstream"
	"github.com/drover-io/drover/pkg/internal/release"
	"github.com/drover-io/drover/pkg/internal/source"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
)

// An input and its deployment are written one after the other, and arrive by different watches. These say
// how long a staged copy, and the values or login, may be out of step before that is worth a word.
const (
	stagingLag = 5 * time.Second
	// The Bundle reports a write that fails, so this one only has to outlast a busy server.
	valuesLag = 30 * time.Second
)

// stillEarly reports whether less than limit has passed since a wait began, and then has the deployment looked at again.
func (p *pass) stillEarly(since *time.Time, limit time.Duration) bool {
	if since.IsZero() {
		*since = time.Now()
	}
	left := limit - time.Since(*since)
	if left > 0 {
		p.releases.AddAfter(p.bd.Name, left)
	}
	return left > 0
}

// readValues takes the values from the inbox, once they, the secret files and the chart's login are those that the deployment names.
func (p *pass) readValues() error {
	spec := p.bd.Spec
	if err := desired.CheckDeploymentFormat(&spec); err != nil {
		return err
	}
	_, lacking := readSecretFiles(p.Inbox, p.bd)
	if access := spec.HelmChartOptions; access != nil && access.SecretName != "" && p.Inbox.Secret(access.SecretName) == nil {
		lacking = access.SecretName
	}
	var data []byte
	if spec.ValuesHash != "" {
		name := naming.ValuesSecret(p.bd.Name)
		if secret := p.Inbox.Secret(name); secret != nil && naming.KeyedDigest(secret.Data[fleet.KeySalt], secret.Data[fleet.KeyValues]) == spec.ValuesHash {
			data = secret.Data[fleet.KeyValues]
		} else {
			lacking = name
		}
	}
	if lacking != "" {
		if p.stillEarly(&p.state.mismatchSince, valuesLag) {
			return errNotYet
		}
		return fault.Waiting("waiting for the server to write Secret %s/%s", p.bd.Namespace, lacking)
	}
	p.state.mismatchSince = time.Time{}
	if data == nil {
		return nil
	}
	var err error
	p.desired.Values, err = values.FromJSON(&apiextensionsv1.JSON{Raw: data})
	return err
}

// readValuesFrom merges the values that are kept on the downstream cluster, read as the deployment's account.
func (p *pass) readValuesFrom() error {
	helm := p.bd.Spec.Options.Helm
	if helm == nil || len(helm.ValuesFrom) == 0 {
		return nil
	}
	caller, err := p.caller()
	if err != nil {
		return err
	}
	for _, from := range helm.ValuesFrom {
		if err := p.mergeFrom(caller, "ConfigMap", from.ConfigMapKeyRef); err != nil {
			return err
		}
		if err := p.mergeFrom(caller, "Secret", from.SecretKeyRef); err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) mergeFrom(caller *downstream.Caller, kind string, ref *fleet.KeyReference) error {
	if ref == nil {
		return nil
	}
	namespace, key := cmp.Or(ref.Namespace, p.desired.Namespace), cmp.Or(ref.Key, "values.yaml")
	if slices.ContainsFunc(p.bd.Spec.Options.DownstreamResources, func(entry fleet.DownstreamResource) bool {
		return strings.EqualFold(entry.Kind, kind) && entry.Name == ref.Name
	}) {
		namespace = p.desired.Namespace
	}
	what := fmt.Sprintf("%s %s/%s", kind, namespace, ref.Name)
	if ref.Name == "" {
		return fault.Permanent("valuesFrom has a %s reference without a name", kind)
	}
	p.watch(coreRef(kind, namespace, ref.Name))

	data, err := readKeys(p.ctx, caller, kind, namespace, ref.Name)
	switch {
	case apierrors.IsNotFound(err):
		return fault.Waiting("valuesFrom: %s not found on the downstream cluster: create it there, or list it in downstreamResources", what)
	case err != nil:
		return fmt.Errorf("valuesFrom: reading %s: %w", what, err)
	}
	content, found := data[key]
	if !found {
		return fault.Waiting("valuesFrom: %s has no key %q", what, key)
	}
	layer, err := values.Parse(fmt.Sprintf("key %s of %s", key, what), content)
	if err != nil {
		return fault.Waiting("valuesFrom: %w", err)
	}
	if kind == "Secret" {
		p.desired.Secrets = append(p.desired.Secrets, redact.FromTree(layer)...)
		slices.Sort(p.desired.Secrets)
	}
	p.desired.Values = values.Merge(p.desired.Values, layer)
	return nil
}

func readKeys(ctx context.Context, caller *downstream.Caller, kind, namespace, name string) (map[string][]byte, error) {
	if kind == "Secret" {
		secret, err := caller.Core.Secrets(namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		return secret.Data, nil
	}
	configMap, err := caller.Core.ConfigMaps(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return dataOf(configMap), nil
}

func resourceOf(kind string) string { return strings.ToLower(kind) + "s" }

func coreRef(kind, namespace, name string) downstream.ObjectRef {
	return downstream.ObjectRef{Resource: corev1.SchemeGroupVersion.WithResource(resourceOf(kind)), Namespace: namespace, Name: name}
}

// chooseChart says where the chart comes from. Nothing is fetched unless the release has to change.
func (p *pass) chooseChart() error {
	spec := p.bd.Spec
	helm := *cmp.Or(spec.Options.Helm, &fleet.HelmOptions{})
	files := desired.FilesOf(spec.DeploymentID)
	secret, lacking := readSecretFiles(p.Inbox, p.bd)
	switch {
	case spec.OCIContents:
		return fault.Permanent("content in an OCI registry is unsupported")
	case lacking != "":
		// It was there when the values were read, and its going starts the next reconcile.
		return errNotYet
	case files.Content == "":
		ref, err := chartref.FleetRef(helm.Repo, helm.Chart, helm.Version)
		p.desired.ChartID = naming.Hash(strings.TrimRight(ref.Repo, "/"), ref.Chart, ref.Version)
		p.desired.Load = func(ctx context.Context) (release.Chart, error) { return p.download(ctx, ref) }
		return err
	}
	p.desired.Secrets = append(p.desired.Secrets, bundledir.SecretValues(secret.packed)...)
	slices.Sort(p.desired.Secrets)
	style, err := json.Marshal(struct {
		Kustomize *fleet.KustomizeOptions `json:"kustomize,omitempty"`
		YAML      *fleet.YAMLOptions      `json:"yaml,omitempty"`
	}{spec.Options.Kustomize, spec.Options.YAML})
	p.desired.ChartID = naming.Hash(filesID(files, secret), helm.Repo, helm.Chart, helm.Version, string(style))
	p.desired.Load = func(ctx context.Context) (release.Chart, error) { return p.unpack(ctx, secret) }
	return err
}

func (p *pass) download(ctx context.Context, ref source.Ref) (release.Chart, error) {
	options := *cmp.Or(p.bd.Spec.HelmChartOptions, &fleet.BundleHelmOptions{})
	var data map[string][]byte
	if secret := p.Inbox.Secret(options.SecretName); secret != nil {
		data = secret.Data
	}
	access, err := source.AccessFromSecret(data)
	if err != nil {
		return release.Chart{}, fmt.Errorf("helmSecretName: %w", err)
	}
	access.InsecureSkipTLSVerify = options.InsecureSkipTLSVerify
	access.CA = source.JoinPEM(access.CA, options.CABundle)
	access.Addresses = source.ChartRule(options.AllowedRepoPatterns, ref)
	chart, err := p.Charts.Load(ctx, ref, access)
	return release.Chart{Chart: chart}, err
}

func (p *pass) unpack(ctx context.Context, secret secretFiles) (release.Chart, error) {
	resources, err := readFiles(ctx, p.Inbox, p.bd.Spec.DeploymentID, secret)
	if err != nil {
		return release.Chart{}, err
	}
	rendering, err := bundledir.Load(ctx, bundleOf(p.bd).Name, p.bd.Labels[fleet.LabelCommit], resources, p.bd.Spec.Options)
	return release.Chart{Chart: rendering.Chart, PostRender: rendering.PostRender, PostRenderHooks: rendering.PostRenderHooks}, err
}
