defaultNamespace: web
helm:
  releaseName: web
  values:
    env: global.fleet.clusterLabels.env
targetCustomizations:
  - name: prod
    clusterSelector:
      matchLabels: {env: prod}
    helm:
      values: {replicas: 5}
  - {name: lab, clusterGroup: lab, doNotDeploy: true}
