apiVersion: v2
name: drover-agent
description: Joins a cluster to a Drover management cluster, and deploys to it from within.
type: application
# scripts/package sets both versions.
version: 0.0.0-dev
appVersion: dev
keywords: [helm, fleet, gitops]
