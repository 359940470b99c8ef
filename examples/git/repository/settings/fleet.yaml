# Plain manifests. Production gets the patches in overlays/prod.
defaultNamespace: shop
targetCustomizations:
  - name: prod
    clusterSelector:
      matchLabels: {env: prod}
    yaml:
      overlays: [prod]
