---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
    controller-gen.kubebuilder.io/version: v0.23.0
  name: clusterregistrations.fleet.cattle.io
spec:
  group: fleet.cattle.io
  names:
    kind: ClusterRegistration
    listKind: ClusterRegistrationList
    plural: clusterregistrations
    singular: clusterregistration
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.clusterName
      name: Cluster-Name
      type: string
    - jsonPath: .spec.clusterLabels
      name: Labels
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: ClusterRegistration is an agent's request to join.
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
            description: Who asks.
            properties:
              clientID:
                description: The ID of the agent's cluster. Defaults to the UID of
                  its kube-system namespace.
                type: string
              clientRandom:
                description: Random text, from which the name of the credential's
                  Secret is derived.
                type: string
              clusterLabels:
                additionalProperties:
                  type: string
                description: Labels for the Cluster, if this request creates it.
                type: object
            type: object
          status:
            description: The answer.
            properties:
              clusterName:
                description: The Cluster that the agent joined as.
                type: string
              conditions:
                description: Ready, or why the request is refused.
                items:
                  description: Condition is one aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      type: string
                    lastUpdateTime:
                      description: When anything in this condition last changed.
                      type: string
                    message:
                      description: The cause and its remedy.
                      type: string
                    observedGeneration:
                      description: The generation of the object that this condition
                        describes.
                      format: int64
                      type: integer
                    reason:
                      description: One word for the cause.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: The aspect, such as Ready.
                      type: string
                  type: object
                type: array
              granted:
                description: The agent has a credential.
                type: boolean
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
