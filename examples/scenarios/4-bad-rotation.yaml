# A mistyped password must not reach every cluster.
#
# The Rotation makes each new content of the Secret a rollout. The canary gets it first, and its pods
# restart. If they do not become Ready, the canary returns to the old password, and no other cluster changes.
#
# ./scripts/demo walks through this file, with a local chart that reads the Secret through envFrom.
apiVersion: v1
kind: Secret
metadata: {name: orders-db, namespace: fleet-default}
stringData: {PASSWORD: first-password}
---
apiVersion: fleet.cattle.io/v1alpha1
kind: HelmOp
metadata: {name: orders, namespace: fleet-default}
spec:
  defaultNamespace: orders
  helm: {repo: "https://charts.example.com", chart: orders, version: 1.0.0}
  downstreamResources:
    - {kind: Secret, name: orders-db}
  targets:
    - clusterSelector: {}
---
apiVersion: drover.io/v1alpha1
kind: Rotation
metadata: {name: orders-db, namespace: fleet-default}
spec:
  source: {kind: Secret, name: orders-db}
  waves:    # the other clusters come last
    - {name: canary, clusterName: downstream1, soak: 2s}
  restart: true
  onFailure: Rollback
