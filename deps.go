//go:build deps

package main

import (
	_ "github.com/Masterminds/semver/v3"
	_ "github.com/Masterminds/sprig/v3"
	_ "github.com/aymanbagabas/go-udiff"
	_ "github.com/evanphx/json-patch/v5"
	_ "github.com/gliderlabs/ssh"
	_ "github.com/go-git/go-git/v5"
	_ "github.com/google/go-containerregistry/pkg/registry"
	_ "github.com/google/go-cmp/cmp"
	_ "github.com/go-playground/webhooks/v6/github"
	_ "github.com/prometheus/client_golang/prometheus/promhttp"
	_ "github.com/rancher/lasso/pkg/controller"
	_ "github.com/rancher/wrangler/v3/pkg/apply"
	_ "github.com/rancher/wrangler/v3/pkg/crd"
	_ "github.com/rancher/wrangler/v3/pkg/generic"
	_ "github.com/rancher/wrangler/v3/pkg/leader"
	_ "github.com/rancher/wrangler/v3/pkg/summary"
	_ "github.com/sirupsen/logrus"
	_ "github.com/spf13/cobra"
	_ "go.yaml.in/yaml/v3"
	_ "golang.org/x/sync/singleflight"
	_ "golang.org/x/term"
	_ "helm.sh/helm/v3/pkg/action"
	_ "k8s.io/client-go/dynamic/dynamicinformer"
	_ "k8s.io/client-go/metadata/metadatainformer"
	_ "k8s.io/client-go/tools/record"
	_ "oras.land/oras-go/v2/registry/remote"
	_ "sigs.k8s.io/cli-utils/pkg/kstatus/status"
	_ "sigs.k8s.io/kustomize/api/krusty"
)
