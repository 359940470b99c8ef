---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: notifiers.drover.io
spec:
  group: drover.io
  names:
    kind: Notifier
    listKind: NotifierList
    plural: notifiers
    singular: notifier
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.type
      name: Type
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.pending
      name: Pending
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Notifier sends a message when an object of its namespace changes
          its state.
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
            description: What is reported, and to whom.
            properties:
              events:
                description: |-
                  Any of Deployed, Failed, Recovered, AwaitingApproval, RolledBack, RemovalHeld, Drifted and ClusterUnreachable.
                  Defaults to all but Deployed, which github and gitlab always get.
                items:
                  description: Event is a change of an object's state.
                  enum:
                  - Deployed
                  - Failed
                  - Recovered
                  - AwaitingApproval
                  - RolledBack
                  - RemovalHeld
                  - Drifted
                  - ClusterUnreachable
                  type: string
                maxItems: 32
                type: array
              secretName:
                description: A Secret beside this object with the key url, and optionally
                  token, hmac and cacerts.
                maxLength: 253
                minLength: 1
                type: string
              selector:
                description: Labels of the objects to report on. Defaults to all.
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
              type:
                description: webhook, slack, teams, github or gitlab. The last two
                  set a status on a GitRepo's commit.
                enum:
                - webhook
                - slack
                - teams
                - github
                - gitlab
                type: string
            required:
            - secretName
            - type
            type: object
          status:
            description: Whether the messages arrive.
            properties:
              conditions:
                description: Accepted, and Ready, which is False while the receiver
                  fails.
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
              dropped:
                description: The messages that were given up, because too many waited
                  or the receiver kept rejecting them.
                type: integer
              lastDelivery:
                description: When the receiver last took a message.
                format: date-time
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              pending:
                description: The messages that have yet to be delivered.
                type: integer
              test:
                description: What became of the last test message.
                properties:
                  error:
                    description: Why it was not delivered. It is empty if it was.
                    type: string
                  request:
                    description: The value of the annotation drover.io/test that asked
                      for it.
                    type: string
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
