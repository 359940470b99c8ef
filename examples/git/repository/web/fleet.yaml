# A Helm chart. Production gets other values, and a Secret from the management cluster.
defaultNamespace: shop
helm:
  chart: chart
  releaseName: web
  values:
    cluster: ${ .ClusterName }
targetCustomizations:
  - name: prod
    clusterSelector:
      matchLabels: {env: prod}
    helm:
      valuesFiles: [prod-values.yaml]
    downstreamResources:
      - {kind: Secret, name: payment-key}
