apiVersion: fleet.cattle.io/v1alpha1
kind: HelmOp
metadata:
  name: web
  annotations: {drover.io/restart-on-change: "yes"}
spec:
  helm: {repo: https://charts.example.com, chart: web}
  downstreamResources:
    - {kind: Secret, name: "db-${ .ClusterName }", as: db, keys: [password]}
    - {kind: Secret, name: other, as: db}
    - {kind: Secret, name: "tls-${ .ClusterName"}
    - {kind: ConfigMap, name: settings, as: "${ .ClusterName }"}
    - {kind: ConfigMap, name: flags, keys: []}
---
apiVersion: drover.io/v1alpha1
kind: Rotation
metadata: {name: db}
spec:
  source: {kind: Secret, name: db-edge}
  waves:
    - {name: all, clusterSelector: {}}
    - {name: canary, clusterName: edge}
    - {name: nobody}
---
apiVersion: drover.io/v1alpha1
kind: Rotation
metadata: {name: again}
spec:
  source: {kind: Secret, name: db-edge}
  onFailure: Retry
  waves:
    - name: canary
      clusterGroup: canary
      aproval: true
      soak: soon
---
apiVersion: drover.io/v1alpha1
kind: Rotation
metadata: {name: unused}
spec:
  source: {kind: Secret, name: unused}
---
apiVersion: v1
kind: Secret
metadata:
  name: other
  annotations: {drover.io/restart-on-change: "true"}
