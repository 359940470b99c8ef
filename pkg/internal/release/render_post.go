package release

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	helm "helm.sh/helm/v3/pkg/release"
	"helm.sh/helm/v3/pkg/releaseutil"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/isolate"
	"github.com/drover-io/drover/pkg/internal/base/redact"
)

// postRender passes Helm's output through the chart's PostRender. secret says whether the output may hold text from a
// Secret.
func postRender(chart Chart, manifest string, hooks []*helm.Hook, secret func() bool) (string, []*helm.Hook, error) {
	var input strings.Builder
	input.WriteString(manifest)
	if chart.PostRenderHooks {
		for _, hook := range hooks {
			writeDocument(&input, hook.Path, hook.Manifest)
		}
	}
	output, err := chart.PostRender([]byte(input.String()))
	if fault.IsPermanent(err) && !isolate.IsStopped(err) && !redact.IsSafe(err) && input.Len() > 0 && secret() {
		// Kustomize quotes whole objects. Only what it also says without any is sure not to be about them.
		if _, without := chart.PostRender(nil); without == nil || without.Error() != err.Error() {
			file := cmp.Or(chart.Kustomization, "the post-renderer")
			err = fault.Permanent("%s does not apply to what the chart renders: %s", file, redact.Withheld)
		}
	}
	if err != nil || !chart.PostRenderHooks {
		return string(output), hooks, err
	}
	return takeHooks(string(output), chart.Name())
}

var separator = regexp.MustCompile(`(?m)^---[ \t]*\n`)

// takeHooks takes the hooks out of a manifest, and leaves the other documents as they are.
func takeHooks(manifest, chartName string) (string, []*helm.Hook, error) {
	if !strings.Contains(manifest, annotationHook) {
		return manifest, nil, nil
	}
	var rest strings.Builder
	var hooks []*helm.Hook
	for _, document := range separator.Split(manifest, -1) {
		if strings.TrimSpace(document) == "" {
			continue
		}
		if strings.Contains(document, annotationHook) {
			source, content := sourceOf(document), document
			if source != "" {
				_, content, _ = strings.Cut(document, "\n")
			}
			files := map[string]string{"document": content}
			found, plain, err := releaseutil.SortManifests(files, nil, releaseutil.InstallOrder)
			if err != nil {
				return "", nil, fault.Permanent("%s has a kind, name or annotations that are not strings: quote them",
					describeSource(source))
			}
			if len(plain) == 0 {
				for _, hook := range found {
					hook.Path, hooks = cmp.Or(source, chartName), append(hooks, hook)
				}
				continue
			}
		}
		rest.WriteString("---\n" + document)
	}
	rank := func(hook *helm.Hook) int {
		if n := slices.Index(releaseutil.InstallOrder, hook.Kind); n >= 0 {
			return n
		}
		return len(releaseutil.InstallOrder)
	}
	slices.SortStableFunc(hooks, func(a, b *helm.Hook) int { return rank(a) - rank(b) })
	return rest.String(), hooks, nil
}
