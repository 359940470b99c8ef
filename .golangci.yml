version: "2"

run:
  build-tags: [node]

linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - durationcheck
    - misspell
    - nolintlint
    - unconvert
    - usestdlibvars
  settings:
    # Imports run one way. Each rule lists the folders that one folder may import.
    depguard:
      rules:
        apis:
          list-mode: lax
          files: ["**/pkg/apis/**"]
          allow:
            - github.com/drover-io/drover/pkg/apis
          deny:
            - pkg: github.com/drover-io/drover/pkg/
              desc: imports run one way, as docs/architecture.md shows
        base:
          list-mode: lax
          files: ["**/pkg/internal/base/**", "!$test"]
          allow:
            - github.com/drover-io/drover/pkg/apis
            - github.com/drover-io/drover/pkg/internal/base
          deny:
            - pkg: github.com/drover-io/drover/pkg/
              desc: imports run one way, as docs/architecture.md shows
        desired:
          list-mode: lax
          files: ["**/pkg/internal/desired/**", "!$test"]
          allow:
            - github.com/drover-io/drover/pkg/apis
            - github.com/drover-io/drover/pkg/internal/base
            - github.com/drover-io/drover/pkg/internal/desired
          deny:
            - pkg: github.com/drover-io/drover/pkg/
              desc: imports run one way, as docs/architecture.md shows
            - pkg: k8s.io/client-go
              desc: deciding what should exist needs no client
            - pkg: github.com/rancher/
              desc: deciding what should exist needs no client
        kube:
          list-mode: lax
          files: ["**/pkg/internal/kube/**", "!$test"]
          allow:
            - github.com/drover-io/drover/pkg/apis
            - github.com/drover-io/drover/pkg/internal/base
            - github.com/drover-io/drover/pkg/internal/desired
            - github.com/drover-io/drover/pkg/internal/kube
          deny:
            - pkg: github.com/drover-io/drover/pkg/
              desc: imports run one way, as docs/architecture.md shows
        source:
          list-mode: lax
          files: ["**/pkg/internal/source/**", "!$test"]
          allow:
            - github.com/drover-io/drover/pkg/apis
            - github.com/drover-io/drover/pkg/internal/base
            - github.com/drover-io/drover/pkg/internal/desired
            - github.com/drover-io/drover/pkg/internal/kube
            - github.com/drover-io/drover/pkg/internal/source
          deny:
            - pkg: github.com/drover-io/drover/pkg/
              desc: imports run one way, as docs/architecture.md shows
        release:
          list-mode: lax
          files: ["**/pkg/internal/release/**", "!$test"]
          allow:
            - github.com/drover-io/drover/pkg/apis
            - github.com/drover-io/drover/pkg/internal/base
            - github.com/drover-io/drover/pkg/internal/desired
            - github.com/drover-io/drover/pkg/internal/kube
            - github.com/drover-io/drover/pkg/internal/source
            - github.com/drover-io/drover/pkg/internal/release
          deny:
            - pkg: github.com/drover-io/drover/pkg/
              desc: imports run one way, as docs/architecture.md shows
        deployer:
          list-mode: lax
          files: ["**/pkg/internal/deployer/**", "!$test"]
          allow:
            - github.com/drover-io/drover/pkg/apis
            - github.com/drover-io/drover/pkg/internal/base
            - github.com/drover-io/drover/pkg/internal/desired
            - github.com/drover-io/drover/pkg/internal/kube
            - github.com/drover-io/drover/pkg/internal/source
            - github.com/drover-io/drover/pkg/internal/release
            - github.com/drover-io/drover/pkg/internal/deployer
          deny:
            - pkg: github.com/drover-io/drover/pkg/
              desc: imports run one way, as docs/architecture.md shows
        controllers:
          list-mode: lax
          files: ["**/pkg/internal/controllers/**", "!$test"]
          allow:
            - github.com/drover-io/drover/pkg/apis
            - github.com/drover-io/drover/pkg/internal/base
            - github.com/drover-io/drover/pkg/internal/desired
            - github.com/drover-io/drover/pkg/internal/kube
            - github.com/drover-io/drover/pkg/internal/source
            - github.com/drover-io/drover/pkg/internal/release
            - github.com/drover-io/drover/pkg/internal/deployer
            - github.com/drover-io/drover/pkg/internal/controllers
          deny:
            - pkg: github.com/drover-io/drover/pkg/
              desc: imports run one way, as docs/architecture.md shows
        inspect:
          list-mode: lax
          files: ["**/pkg/internal/inspect/**", "!$test"]
          allow:
            - github.com/drover-io/drover/pkg/apis
            - github.com/drover-io/drover/pkg/internal/base
            - github.com/drover-io/drover/pkg/internal/desired
            - github.com/drover-io/drover/pkg/internal/kube
            - github.com/drover-io/drover/pkg/internal/source
            - github.com/drover-io/drover/pkg/internal/release
            - github.com/drover-io/drover/pkg/internal/deployer
            - github.com/drover-io/drover/pkg/internal/controllers
            - github.com/drover-io/drover/pkg/internal/inspect
            - github.com/drover-io/drover/pkg/crds
          deny:
            - pkg: github.com/drover-io/drover/pkg/
              desc: imports run one way, as docs/architecture.md shows
        migrate:
          list-mode: lax
          files: ["**/pkg/internal/migrate/**", "!$test"]
          allow:
            - github.com/drover-io/drover/pkg/apis
            - github.com/drover-io/drover/pkg/internal/base
            - github.com/drover-io/drover/pkg/internal/desired
            - github.com/drover-io/drover/pkg/internal/kube
            - github.com/drover-io/drover/pkg/internal/source
            - github.com/drover-io/drover/pkg/internal/release
            - github.com/drover-io/drover/pkg/internal/deployer
            - github.com/drover-io/drover/pkg/internal/controllers
            - github.com/drover-io/drover/pkg/internal/inspect
            - github.com/drover-io/drover/pkg/internal/migrate
            - github.com/drover-io/drover/pkg/crds
          deny:
            - pkg: github.com/drover-io/drover/pkg/
              desc: imports run one way, as docs/architecture.md shows
        daemon:
          list-mode: lax
          files: ["**/pkg/internal/daemon/**", "!$test"]
          allow:
            - github.com/drover-io/drover/pkg/apis
            - github.com/drover-io/drover/pkg/internal/base
            - github.com/drover-io/drover/pkg/internal/desired
            - github.com/drover-io/drover/pkg/internal/kube
            - github.com/drover-io/drover/pkg/internal/source
            - github.com/drover-io/drover/pkg/internal/release
            - github.com/drover-io/drover/pkg/internal/deployer
            - github.com/drover-io/drover/pkg/internal/controllers
            - github.com/drover-io/drover/pkg/internal/inspect
            - github.com/drover-io/drover/pkg/internal/daemon
            - github.com/drover-io/drover/pkg/crds
            - github.com/drover-io/drover/pkg/controllers
          deny:
            - pkg: github.com/drover-io/drover/pkg/
              desc: imports run one way, as docs/architecture.md shows
        helm-actions:
          list-mode: lax
          files: ["**/pkg/**", "!**/pkg/internal/release/**", "!$test"]
          deny:
            - pkg: helm.sh/helm/v3/pkg/action
              desc: only the release engine runs Helm's actions
        wrangler-apply:
          list-mode: lax
          files: ["**/pkg/**", "!**/pkg/internal/kube/applyset/**", "!$test"]
          deny:
            - pkg: github.com/rancher/wrangler/v3/pkg/apply
              desc: use applyset, which keeps Secret data away from Wrangler
        controller-runtime:
          list-mode: lax
          deny:
            - pkg: sigs.k8s.io/controller-runtime
              desc: the controllers are built on Wrangler

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
