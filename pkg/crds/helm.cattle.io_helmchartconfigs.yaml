---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: helmchartconfigs.helm.cattle.io
spec:
  group: helm.cattle.io
  names:
    kind: HelmChartConfig
    listKind: HelmChartConfigList
    plural: helmchartconfigs
    shortNames:
    - hcc
    singular: helmchartconfig
  scope: Namespaced
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        description: HelmChartConfig adds values to the HelmChart of the same name
          and namespace. Deleting it takes them away.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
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
          spec:
            description: What to add to the HelmChart.
            properties:
              failurePolicy:
                description: Replaces the HelmChart's failurePolicy, if it is set.
                enum:
                - reinstall
                - abort
                - retry
                type: string
              forceConflicts:
                description: Replaces the HelmChart's forceConflicts, if it is set.
                nullable: true
                type: boolean
              patches:
                description: Patches that are applied after the HelmChart's.
                items:
                  description: Patch changes objects after the chart has rendered
                    them. It has the form of an entry of kustomize's patches.
                  properties:
                    patch:
                      description: A strategic merge patch or a JSON patch, as YAML
                        or JSON text.
                      type: string
                    target:
                      description: The objects to patch. A JSON patch needs it. Without
                        it, a strategic merge patch goes to the object that it names.
                      properties:
                        annotationSelector:
                          description: A selector of annotations, in the same form.
                          type: string
                        group:
                          description: The API group, as a regular expression that
                            must match all of it.
                          type: string
                        kind:
                          description: The kind, likewise.
                          type: string
                        labelSelector:
                          description: A selector of labels, such as app=web,tier!=cache.
                          type: string
                        name:
                          description: The name, likewise.
                          type: string
                        namespace:
                          description: The namespace, likewise.
                          type: string
                        version:
                          description: The version within the API group, likewise.
                          type: string
                      type: object
                  type: object
                type: array
              serverSide:
                description: Replaces the HelmChart's serverSide, if it is set.
                enum:
                - "true"
                - "false"
                - auto
                type: string
              values:
                description: Values as an object, merged over valuesContent.
                x-kubernetes-preserve-unknown-fields: true
              valuesContent:
                description: Values as YAML text.
                type: string
              valuesSecrets:
                description: Secrets that hold values as YAML, merged over both, in
                  order.
                items:
                  description: SecretSpec points at values in a Secret of the same
                    namespace.
                  properties:
                    ignoreUpdates:
                      description: The Secret and its keys are optional, and a change
                        to them alone starts no upgrade.
                      type: boolean
                    keys:
                      description: The keys to read, in order.
                      items:
                        type: string
                      type: array
                    name:
                      description: The Secret's name.
                      type: string
                  type: object
                type: array
            type: object
        type: object
    served: true
    storage: true
