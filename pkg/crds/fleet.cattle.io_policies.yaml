---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: policies.fleet.cattle.io
spec:
  group: fleet.cattle.io
  names:
    kind: Policy
    listKind: PolicyList
    plural: policies
    singular: policy
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Policy limits the HelmOps, GitRepos and Bundles of its namespace.
          Several Policies add up.
        properties:
          allowNamespaceCreation:
            description: Release namespaces may be created although an account is
              required.
            type: boolean
          allowedServiceAccounts:
            description: The accounts that may be named. Empty allows any.
            items:
              type: string
            type: array
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          gitRepo:
            description: Defaults and limits for GitRepos.
            properties:
              allowedClientSecretNames:
                description: The Git logins that may be named. Empty allows any.
                items:
                  type: string
                type: array
              allowedRepoPatterns:
                description: Regular expressions, one of which the repository must
                  match. Empty allows any.
                items:
                  type: string
                type: array
              defaultClientSecretName:
                description: The clientSecretName of a GitRepo that names none.
                type: string
              defaultServiceAccount:
                description: The serviceAccount of a GitRepo that names none.
                type: string
            type: object
          helmOp:
            description: Defaults and limits for HelmOps.
            properties:
              allowedChartPatterns:
                description: Regular expressions, one of which helm.chart must match
                  whole. Empty allows any.
                items:
                  type: string
                type: array
              allowedHelmRepoPatterns:
                description: Regular expressions, one of which helm.repo must match
                  whole. Empty allows any.
                items:
                  type: string
                type: array
              allowedHelmSecretNames:
                description: The chart logins that may be named. Empty allows any.
                items:
                  type: string
                type: array
              defaultHelmSecretName:
                description: The helmSecretName of a HelmOp that names none.
                type: string
              defaultServiceAccount:
                description: The serviceAccount of a HelmOp that names none.
                type: string
            type: object
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          notifier:
            description: Limits for Notifiers.
            properties:
              allowedURLPatterns:
                description: Regular expressions, one of which the url in a Notifier's
                  Secret must match whole, without its query. Empty allows any.
                items:
                  type: string
                type: array
            type: object
          requireServiceAccount:
            description: Every deployment must name a serviceAccount.
            type: boolean
          requireSignatures:
            description: Every HelmOp, GitRepo and HelmChart must have drover.io/verify-secret,
              and no other Bundle is deployed.
            type: boolean
        type: object
    served: true
    storage: true
