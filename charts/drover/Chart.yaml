apiVersion: v2
name: drover
description: Deploys Helm releases, and the Secrets they need, to one cluster or a thousand. Serves the APIs of Fleet and helm-controller.
type: application
# scripts/package sets both versions.
version: 0.0.0-dev
appVersion: dev
keywords: [helm, fleet, gitops]
