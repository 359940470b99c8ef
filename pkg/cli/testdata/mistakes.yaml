apiVersion: fleet.cattle.io/v1alpha1
kind: HelmOp
metadata:
  name: web
  annotations:
    drover.io/max-removal: "2"
spec:
  defaultNamspace: web
  values:
    replicas: 2
  pollingInterval: 5 min
  helm:
    repo: https://charts.example.com
    chart: web
    valuesFiles: [prod.yaml]
    values:
      home: ${HOME}
  downstreamResources:
    - {kind: Service, name: db}
  targets:
    - name: nobody
    - name: torn
      clusterSelector:
        matchLabels: {env: dev}
        matchExpressions: [{key: env, operator: DoesNotExist}]
    - name: prod
      clusterSelector:
        matchLabels: {env: prod}
    - name: prod-eu
      clusterSelector:
        matchLabels: {env: prod, region: eu}
    - clusterName: edge-*
---
apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata: {name: traefik}
spec:
  chart: traefik
  repo: https://charts.example.com
  failurePolicy: abrot
  bootstrap: true
  valuesContent: |
    logs:
      level: a: b
---
apiVersion: fleet.cattle.io/v1alpha1
kind: GitRepo
metadata: {name: apps}
spec:
  repo: https://git.example.com/apps
  imageScanInterval: 1h
---
apiVersion: fleet.cattle.io/v1alpha1
kind: Schedule
metadata: {name: nights}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: not-ours}
---
helm:
  releasename: web
targetCustomizations:
  - {name: all, clusterSelector: {}}
  - name: late
    clusterGroup: edge
    helm: {waitForJobs: true}
imageScans: [{image: a}]
