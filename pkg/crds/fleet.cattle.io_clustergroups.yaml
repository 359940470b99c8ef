---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: clustergroups.fleet.cattle.io
spec:
  group: fleet.cattle.io
  names:
    categories:
    - fleet
    kind: ClusterGroup
    listKind: ClusterGroupList
    plural: clustergroups
    singular: clustergroup
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.display.readyClusters
      name: Clusters-Ready
      type: string
    - jsonPath: .status.display.readyBundles
      name: Bundles-Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: ClusterGroup names a set of the Clusters in its namespace.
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
            description: Which Clusters belong.
            properties:
              selector:
                description: Labels of the members. Unset matches none, and an empty
                  selector all.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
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
            type: object
          status:
            description: How the members are.
            properties:
              clusterCount:
                description: The members.
                type: integer
              conditions:
                description: Ready and Processed.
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
              display:
                description: Text for tables and dashboards.
                properties:
                  readyBundles:
                    description: Ready and desired deployments, as 2/3.
                    type: string
                  readyClusters:
                    description: Ready and all members, then those that lag, as 1/3
                      (a,b).
                    type: string
                  state:
                    description: The worst state of a deployment. Empty when all are
                      ready.
                    type: string
                type: object
              nonReadyClusterCount:
                description: The members that are not ready.
                type: integer
              nonReadyClusters:
                description: Up to ten of those, by name.
                items:
                  type: string
                type: array
              resourceCounts:
                description: The members' deployed objects by state.
                properties:
                  desiredReady:
                    description: All objects.
                    type: integer
                  missing:
                    description: Objects that do not exist.
                    type: integer
                  modified:
                    description: Objects that were changed outside Drover.
                    type: integer
                  notReady:
                    description: Objects that are not ready.
                    type: integer
                  orphaned:
                    description: Objects that are left over from an earlier revision.
                    type: integer
                  ready:
                    description: Objects that are ready and unmodified.
                    type: integer
                  unknown:
                    description: Objects whose state is not known.
                    type: integer
                  waitApplied:
                    description: Objects of deployments that are waiting to be applied.
                    type: integer
                type: object
              summary:
                description: The members' deployments by state.
                properties:
                  desiredReady:
                    description: All deployments.
                    type: integer
                  errApplied:
                    description: Deployments that could not be applied.
                    type: integer
                  modified:
                    description: Deployments whose objects were changed outside Drover.
                    type: integer
                  nonReadyResources:
                    description: Up to ten deployments that are not ready.
                    items:
                      description: NonReadyResource describes one deployment that
                        is not ready.
                      properties:
                        blockedBy:
                          description: |-
                            The release, as namespace/name, that has the name or an object that the deployment needs.
                            It is "*" if the deployment fails and its agent is too old to say.
                          type: string
                        bundleState:
                          description: The deployment's state.
                          type: string
                        message:
                          description: Why it is in that state.
                          type: string
                        modifiedStatus:
                          description: Objects that differ from the release.
                          items:
                            description: ModifiedStatus describes an object that differs
                              from the release.
                            properties:
                              apiVersion:
                                description: The object's API version.
                                type: string
                              delete:
                                description: Fleet's note that the object is left
                                  over from an earlier revision. Drover never sets
                                  it.
                                type: boolean
                              exist:
                                description: 'With missing: an object of that name
                                  exists, and is someone else''s.'
                                type: boolean
                              kind:
                                description: The object's kind.
                                type: string
                              missing:
                                description: The object does not exist, or is not
                                  the release's.
                                type: boolean
                              name:
                                description: The object's name.
                                type: string
                              namespace:
                                description: The object's namespace, if it has one.
                                type: string
                              patch:
                                description: What would bring the object back in line.
                                  For a Secret it names keys only.
                                type: string
                            type: object
                          type: array
                        name:
                          description: The cluster or the Bundle.
                          type: string
                        nonReadyStatus:
                          description: Objects that are not ready.
                          items:
                            description: NonReadyStatus describes an object that is
                              not ready.
                            properties:
                              apiVersion:
                                description: The object's API version.
                                type: string
                              kind:
                                description: The object's kind.
                                type: string
                              name:
                                description: The object's name.
                                type: string
                              namespace:
                                description: The object's namespace, if it has one.
                                type: string
                              summary:
                                description: What the object says of itself.
                                properties:
                                  byRule:
                                    description: A rule of spec.readiness says so,
                                      and not the built-in one.
                                    type: boolean
                                  error:
                                    description: The object has failed.
                                    type: boolean
                                  message:
                                    description: The details.
                                    items:
                                      type: string
                                    type: array
                                  state:
                                    description: One word for the state.
                                    type: string
                                  transitioning:
                                    description: The object is on its way to its desired
                                      state.
                                    type: boolean
                                type: object
                              uid:
                                description: The object's UID.
                                type: string
                            type: object
                          type: array
                        unlisted:
                          description: Further deployments with this state and a like
                            message, which the list leaves out.
                          type: integer
                      type: object
                    type: array
                  notReady:
                    description: Deployments that are applied, with objects that are
                      not ready.
                    type: integer
                  outOfSync:
                    description: Deployments with a change that the rollout has not
                      released.
                    type: integer
                  pending:
                    description: Deployments that do not exist yet.
                    type: integer
                  ready:
                    description: Deployments that are applied, ready and unmodified.
                    type: integer
                  waitApplied:
                    description: Deployments that are waiting to be applied.
                    type: integer
                type: object
              waits:
                description: The group's own freeze, and what a freeze or a Schedule
                  keeps from its members.
                properties:
                  approvals:
                    description: For each Bundle, the next partition that needs approval,
                      whether or not its turn has come. At most 500.
                    items:
                      description: Approval lets one partition of one Bundle start
                        with one change.
                      properties:
                        after:
                          description: An earlier partition that has been approved
                            for this change, and is not done.
                          type: string
                        bundle:
                          description: The Bundle's name.
                          type: string
                        due:
                          description: The partitions before it are done, so it waits
                            for nothing else.
                          type: boolean
                        partition:
                          description: The partition's name.
                          type: string
                        token:
                          description: The value for the annotation drover.io/approve.
                          type: string
                      type: object
                    type: array
                  freeze:
                    description: The freeze of this object, or of a Bundle's owner.
                    properties:
                      by:
                        description: The object that is frozen or paused, or the Schedule
                          whose window opens next, as Kind namespace/name.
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
                  frozen:
                    description: Deployments that are frozen, whatever object has
                      the freeze.
                    type: integer
                  nextWindow:
                    description: When the first of those gets its next window.
                    format: date-time
                    type: string
                  offSchedule:
                    description: Deployments that are outside their windows, and not
                      frozen.
                    type: integer
                  waiting:
                    description: The first 20 writes that wait.
                    items:
                      description: WaitingWrite is a change to a cluster that waits.
                      properties:
                        bundle:
                          description: The Bundle's name.
                          type: string
                        by:
                          description: The object that is frozen or paused, or the
                            Schedule whose window opens next, as Kind namespace/name.
                          type: string
                        cluster:
                          description: The Cluster, as namespace/name.
                          type: string
                        message:
                          description: The reason given for a freeze, or the details
                            of another wait.
                          type: string
                        object:
                          description: The copy or the workload, as Kind namespace/name.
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
                        write:
                          description: Install, Update, Removal, DriftCorrection,
                            Restart or CopyContent.
                          type: string
                      type: object
                    type: array
                  waitingCount:
                    description: All writes that wait.
                    type: integer
                type: object
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
