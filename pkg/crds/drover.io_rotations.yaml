---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: rotations.drover.io
spec:
  group: drover.io
  names:
    kind: Rotation
    listKind: RotationList
    plural: rotations
    singular: rotation
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.source.name
      name: Source
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.wave
      name: Wave
      type: string
    - jsonPath: .status.updatedClusters
      name: Updated
      type: integer
    - jsonPath: .status.outdatedClusters
      name: Outdated
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Rotation rolls out new content of a Secret or ConfigMap in waves,
          and checks the health of the workloads that use it.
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
            description: What is rotated, and how.
            properties:
              onFailure:
                description: Halt, the default, leaves the updated clusters as they
                  are. Rollback returns them to the last complete content.
                enum:
                - Halt
                - Rollback
                type: string
              progressDeadline:
                description: How long a cluster may take to become Ready with new
                  content. Defaults to 10m.
                maxLength: 64
                pattern: ^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|ms|s|m|h))+)$
                type: string
              restart:
                description: Restart the workloads that use a copy, in every release
                  that lists the source.
                type: boolean
              source:
                description: The Secret or ConfigMap beside this object that releases
                  list in downstreamResources.
                properties:
                  kind:
                    description: Secret or ConfigMap.
                    enum:
                    - Secret
                    - ConfigMap
                    type: string
                  name:
                    description: Its name, which is not a template.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                required:
                - kind
                - name
                type: object
              waves:
                description: The order in which clusters get new content. A cluster
                  is in the first wave that matches; the others come last.
                items:
                  description: Wave is a set of clusters that gets new content before
                    the next set does.
                  properties:
                    approval:
                      description: Start only after "drover approve".
                      type: boolean
                    clusterGroup:
                      description: The name of a ClusterGroup that holds the cluster.
                      type: string
                    clusterGroupSelector:
                      description: Labels of a ClusterGroup that holds the cluster.
                      properties:
                        matchExpressions:
                          description: matchExpressions is a list of label selector
                            requirements. The requirements are ANDed.
                          items:
                            description: |-
                              A label selector requirement is a selector that contains values, a key, and an operator that
                              relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector
                                  applies to.
                                type: string
                              operator:
                                description: |-
                                  operator represents a key's relationship to a set of values.
                                  Valid operators are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: |-
                                  values is an array of string values. If the operator is In or NotIn,
                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                  the values array must be empty. This array is replaced during a strategic
                                  merge patch.
                                items:
                                  type: string
                                type: array
                                x-kubernetes-list-type: atomic
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: |-
                            matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                            map is equivalent to an element of matchExpressions, whose key field is "key", the
                            operator is "In", and the values array contains only "value". The requirements are ANDed.
                          type: object
                      type: object
                      x-kubernetes-map-type: atomic
                    clusterName:
                      description: A Cluster's name, or its display name in Rancher.
                      type: string
                    clusterSelector:
                      description: Labels of the Cluster. An empty selector matches
                        every cluster.
                      properties:
                        matchExpressions:
                          description: matchExpressions is a list of label selector
                            requirements. The requirements are ANDed.
                          items:
                            description: |-
                              A label selector requirement is a selector that contains values, a key, and an operator that
                              relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector
                                  applies to.
                                type: string
                              operator:
                                description: |-
                                  operator represents a key's relationship to a set of values.
                                  Valid operators are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: |-
                                  values is an array of string values. If the operator is In or NotIn,
                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                  the values array must be empty. This array is replaced during a strategic
                                  merge patch.
                                items:
                                  type: string
                                type: array
                                x-kubernetes-list-type: atomic
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: |-
                            matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                            map is equivalent to an element of matchExpressions, whose key field is "key", the
                            operator is "In", and the values array contains only "value". The requirements are ANDed.
                          type: object
                      type: object
                      x-kubernetes-map-type: atomic
                    maxUnavailable:
                      anyOf:
                      - type: integer
                      - type: string
                      description: How many of these clusters may be updating at once,
                        as a count or a percentage. Defaults to all.
                      maximum: 2147483647
                      minimum: -2147483648
                      x-kubernetes-int-or-string: true
                    name:
                      description: A name for status.
                      maxLength: 253
                      type: string
                    soak:
                      description: How long all of these clusters must stay Ready
                        before the wave is done.
                      maxLength: 64
                      pattern: ^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|ms|s|m|h))+)$
                      type: string
                  type: object
                maxItems: 100
                type: array
            required:
            - source
            type: object
          status:
            description: How far the source's content has come.
            properties:
              clusters:
                description: The clusters that have or are to get a copy.
                type: integer
              completeVersion:
                description: The version of the last content that was complete, to
                  which a rollback returns.
                type: string
              conditions:
                description: Ready, Accepted, and TargetsMatched while nothing lists
                  the source.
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
              nextApproval:
                description: The next wave that needs approval for this content, whether
                  or not its turn has come.
                properties:
                  token:
                    description: The value for the annotation drover.io/approve.
                    type: string
                  wave:
                    description: The wave's name.
                    type: string
                type: object
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              observedRetry:
                description: The value of the annotation drover.io/retry that this
                  status describes.
                type: string
              outdatedClusters:
                description: The clusters on which a copy has, or may have, older
                  content.
                type: integer
              phase:
                description: Complete, Progressing, AwaitingApproval, Halted or RolledBack.
                type: string
              sourceResourceVersion:
                description: The resource version of the source that this status describes.
                type: string
              sourceUID:
                description: The UID of the source that this status describes. It
                  is empty while the source is missing.
                type: string
              updatedClusters:
                description: The clusters on which every copy has the new content.
                type: integer
              version:
                description: A keyed version of the source's content.
                type: string
              waitingFor:
                description: The first 20 clusters that hold things up.
                items:
                  description: WaitingCluster is a cluster that holds a rotation up.
                  properties:
                    cluster:
                      description: The Cluster, as namespace/name.
                      type: string
                    hold:
                      description: The freeze or the Schedule that it waits for, if
                        it does.
                      properties:
                        by:
                          description: The object that is frozen or paused, or the
                            Schedule whose window opens next, as Kind namespace/name.
                          type: string
                        message:
                          description: The reason given for a freeze, or the details
                            of another wait.
                          type: string
                        reason:
                          description: |-
                            Frozen or OffSchedule. In a list of what waits, also Paused, AwaitingApproval, Soaking, Waiting, TooManyRemovals
                            or ClusterGroupMissing.
                          type: string
                        until:
                          description: When the next window opens, or the soak ends.
                          format: date-time
                          type: string
                      type: object
                    message:
                      description: What it has yet to do, or what has failed there.
                      type: string
                  type: object
                type: array
              wave:
                description: The wave that is under way, waits or has failed.
                type: string
              waves:
                description: Each wave, in order.
                items:
                  description: WaveStatus says how far one wave has come.
                  properties:
                    approved:
                      description: The wave has been approved for this content.
                      type: boolean
                    clusters:
                      description: The clusters in the wave.
                      type: integer
                    name:
                      description: The wave's name.
                      type: string
                    phase:
                      description: Pending, AwaitingApproval, Progressing, Soaking,
                        Complete, Halted or RolledBack.
                      type: string
                    soakUntil:
                      description: When the soak ends, if the clusters stay Ready.
                      format: date-time
                      type: string
                    updatedClusters:
                      description: Those on which every copy has the new content.
                      type: integer
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
