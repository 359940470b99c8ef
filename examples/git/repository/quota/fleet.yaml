# Kustomize. Production builds another directory.
defaultNamespace: shop
kustomize:
  dir: base
targetCustomizations:
  - name: prod
    clusterSelector:
      matchLabels: {env: prod}
    kustomize:
      dir: prod
