apiVersion: v2
name: drover-crd
description: The definitions of fleet.cattle.io, helm.cattle.io and drover.io, as Drover serves them. Uninstalling keeps them.
type: application
# scripts/package sets both versions.
version: 0.0.0-dev
appVersion: dev
keywords: [helm, fleet, crds]
