---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: bundles.fleet.cattle.io
spec:
  group: fleet.cattle.io
  names:
    kind: Bundle
    listKind: BundleList
    plural: bundles
    singular: bundle
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.display.readyClusters
      name: BundleDeployments-Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Bundle is one release and the clusters that it goes to. A HelmOp,
          a GitRepo or "drover apply" writes it.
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
            description: What to deploy, where and how.
            properties:
              allowedTargetNamespaceSelector:
                description: Labels that the release namespace must already have downstream.
                  Set from a GitRepoRestriction.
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
              contentsId:
                description: The digest of files that are in an OCI registry, in place
                  of resources.
                type: string
              contentsSecretName:
                description: The Secret that names that registry. Defaults to the
                  one named by contentsId, and then to "ocistorage".
                type: string
              correctDrift:
                description: Whether and how changes made outside Drover are undone.
                properties:
                  enabled:
                    description: Write a drifted or missing object back. This adds
                      no Helm revision.
                    type: boolean
                  force:
                    description: Replace the whole object, where a patch would keep
                      what others added.
                    type: boolean
                  keepFailHistory:
                    description: 'Has no effect: a correction adds nothing to the
                      release''s history.'
                    type: boolean
                type: object
              createNamespace:
                description: Whether a missing release namespace is created. Defaults
                  to true.
                type: boolean
              defaultNamespace:
                description: The namespace of the release, and of objects that name
                  none. Defaults to "default".
                type: string
              deleteCRDResources:
                description: Delete the chart's CustomResourceDefinitions, and so
                  their objects, on uninstall.
                type: boolean
              deleteNamespace:
                description: Delete the release namespace from the downstream cluster
                  when its Bundle is deleted, but not when a cluster stops being targeted.
                type: boolean
              dependsOn:
                description: Bundles that must be ready on a cluster before this one
                  is deployed there.
                items:
                  description: BundleRef picks Bundles to depend on.
                  properties:
                    acceptedStates:
                      description: The states that count as met. Defaults to Ready.
                      items:
                        description: BundleState is how far a deployment has come.
                        type: string
                      type: array
                    name:
                      description: The name of a Bundle in the same namespace.
                      type: string
                    selector:
                      description: Labels of Bundles.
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
                  type: object
                type: array
              diff:
                description: What to leave out when live objects are compared with
                  the release.
                properties:
                  comparePatches:
                    description: Rules, each for the objects that it matches.
                    items:
                      description: ComparePatch takes parts of matching objects out
                        of the comparison.
                      properties:
                        apiVersion:
                          description: The API version to match.
                          type: string
                        jsonPointers:
                          description: Paths to drop from both sides, such as /spec/replicas.
                          items:
                            type: string
                          type: array
                        kind:
                          description: The kind to match.
                          type: string
                        name:
                          description: The name to match, exactly or as a regular
                            expression. Empty matches any.
                          type: string
                        namespace:
                          description: The namespace to match. Empty matches any.
                          type: string
                        operations:
                          description: Operations in the form of a JSON Patch. Each
                            takes its path out of the comparison.
                          items:
                            description: Operation is one step of a JSON Patch.
                            properties:
                              op:
                                description: A JSON Patch operation, or "ignore" to
                                  accept that the object is missing.
                                type: string
                              path:
                                description: The JSON Pointer that the operation acts
                                  on.
                                type: string
                              value:
                                description: The operation's value. No effect.
                                type: string
                            type: object
                          type: array
                      type: object
                    type: array
                type: object
              downstreamResources:
                description: Secrets and ConfigMaps of this namespace to copy into
                  the release namespace before Helm runs.
                items:
                  description: DownstreamResource names an object to copy to the downstream
                    cluster.
                  properties:
                    as:
                      description: The name of the copy. Defaults to the source's.
                      type: string
                    keys:
                      description: The keys to copy, each of which must exist. The
                        others do not leave this namespace. Defaults to all.
                      items:
                        type: string
                      type: array
                    kind:
                      description: Secret or ConfigMap, in any letter case.
                      type: string
                    name:
                      description: The name of the source. It may be a template as
                        in Helm values, such as db-${ .ClusterName }.
                      type: string
                  type: object
                type: array
              forceSyncGeneration:
                description: Change this number to force an upgrade.
                format: int64
                type: integer
              helm:
                description: The chart, its values, and how Helm runs.
                properties:
                  atomic:
                    description: Undo an install or upgrade that fails.
                    type: boolean
                  chart:
                    description: The chart's name in the repository, the URL of an
                      archive, or a directory of the Bundle.
                    type: string
                  disableDNS:
                    description: Make the chart's getHostByName return nothing.
                    type: boolean
                  disableDependencyUpdate:
                    description: Do not download the missing dependencies of a chart
                      in Git.
                    type: boolean
                  disablePreProcess:
                    description: Leave ${ } in values as it is, and skip templateValues.
                    type: boolean
                  force:
                    description: Replace objects instead of patching them, and recreate
                      workloads whose immutable fields change.
                    type: boolean
                  maxHistory:
                    description: How many revisions of the release to keep. Defaults
                      to 2.
                    type: integer
                  releaseName:
                    description: The name of the release. Defaults to a name derived
                      from the Bundle's.
                    maxLength: 53
                    pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$
                    type: string
                  repo:
                    description: The URL of a chart repository, or oci://host/path/chart.
                    type: string
                  skipSchemaValidation:
                    description: Do not check the values against the chart's schema.
                    type: boolean
                  takeOwnership:
                    description: Adopt objects, copies and a release that exist already
                      and are someone else's.
                    type: boolean
                  templateValues:
                    additionalProperties:
                      type: string
                    description: Templates whose output, read as YAML, replaces the
                      top-level value of that key.
                    type: object
                  test:
                    description: Run the chart's test hooks after each install and
                      upgrade, once its objects are ready. A failure fails the update.
                    type: boolean
                  timeoutSeconds:
                    description: How long Helm waits for the objects to become ready.
                      With zero it waits for hooks only.
                    type: integer
                  values:
                    description: Values for the chart. They may hold ${ } templates,
                      which are run for each cluster.
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  valuesFiles:
                    description: Files of values, beside fleet.yaml, merged over values
                      in order.
                    items:
                      type: string
                    type: array
                  valuesFrom:
                    description: ConfigMaps and Secrets on the downstream cluster
                      whose values are merged last, in order.
                    items:
                      description: ValuesFrom points at values on the downstream cluster.
                      properties:
                        configMapKeyRef:
                          description: A key of a ConfigMap.
                          properties:
                            key:
                              description: The key that holds the values. Defaults
                                to values.yaml.
                              type: string
                            name:
                              description: The object's name.
                              type: string
                            namespace:
                              description: The object's namespace. Defaults to the
                                release namespace.
                              type: string
                          type: object
                        secretKeyRef:
                          description: A key of a Secret.
                          properties:
                            key:
                              description: The key that holds the values. Defaults
                                to values.yaml.
                              type: string
                            name:
                              description: The object's name.
                              type: string
                            namespace:
                              description: The object's namespace. Defaults to the
                                release namespace.
                              type: string
                          type: object
                      type: object
                    type: array
                  version:
                    description: A version or a semver constraint. Empty means the
                      latest stable version.
                    type: string
                  waitForJobs:
                    description: Also wait for Jobs to complete. Needs timeoutSeconds
                      or atomic.
                    type: boolean
                type: object
              helmOpOptions:
                description: Set by Drover on the Bundle of a HelmOp.
                properties:
                  allowedRepoPatterns:
                    description: The allowedHelmRepoPatterns of the workspace's Policies,
                      which also bind links and redirects. Drover sets them on a deployment.
                    items:
                      type: string
                    type: array
                  helmOpCABundle:
                    description: PEM certificates to trust, besides the system's.
                    format: byte
                    type: string
                  helmOpInsecureSkipTLSVerify:
                    description: Accept any certificate from the chart's host.
                    type: boolean
                  helmOpSecretName:
                    description: The Secret with the login.
                    type: string
                type: object
              ignore:
                description: What to leave out when readiness is judged.
                properties:
                  conditions:
                    description: A status condition that matches every pair of one
                      entry is disregarded.
                    items:
                      additionalProperties:
                        type: string
                      type: object
                    type: array
                type: object
              keepResources:
                description: Leave the release's objects and copies in place when
                  the deployment is removed.
                type: boolean
              kustomize:
                description: Options for content that is built with kustomize.
                properties:
                  dir:
                    description: The directory that holds kustomization.yaml. Defaults
                      to the Bundle's root.
                    type: string
                type: object
              namespace:
                description: The namespace of the release, forced onto every object.
                  Cluster-scoped objects are then refused.
                type: string
              namespaceAnnotations:
                additionalProperties:
                  type: string
                description: Annotations to keep on the release namespace. Other annotations
                  stay.
                type: object
              namespaceLabels:
                additionalProperties:
                  type: string
                description: Labels to keep on the release namespace. Other labels
                  stay.
                type: object
              overwrites:
                description: 'No effect: objects that move between the Bundles of
                  one GitRepo are taken over without it.'
                items:
                  description: OverwrittenResource names an object that may be taken
                    over.
                  properties:
                    kind:
                      description: The object's kind.
                      type: string
                    name:
                      description: The object's name.
                      type: string
                    namespace:
                      description: The object's namespace.
                      type: string
                  type: object
                type: array
              patches:
                description: Patches for the rendered objects and hooks, applied in
                  order. A target's come after the top level's.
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
              paused:
                description: Stage changes without releasing them. Removals and new
                  content of copies still go ahead.
                type: boolean
              readiness:
                description: Rules of readiness, each in place of the built-in one
                  for its kind. A target's replace those for the same kind.
                items:
                  description: ReadinessRule replaces the built-in rule of readiness
                    for one kind.
                  properties:
                    apiVersion:
                      description: The API version of the kind, such as cert-manager.io/v1.
                      type: string
                    failed:
                      description: A CEL expression over self that is true for an
                        object that has failed. It is asked first, and is optional.
                      type: string
                    kind:
                      description: The kind.
                      type: string
                    ready:
                      description: A CEL expression over self that is true for a ready
                        object. A field that is not there yet means not ready.
                      type: string
                  type: object
                type: array
              resources:
                description: 'The files to deploy: a chart, a kustomization or plain
                  manifests.'
                items:
                  description: BundleResource is one file.
                  properties:
                    content:
                      description: The file's content.
                      type: string
                    encoding:
                      description: Empty for plain text, base64 or base64+gz. Drover
                        sets another on a file that it has moved into a Secret.
                      type: string
                    name:
                      description: The file's relative path.
                      type: string
                  type: object
                type: array
              rolloutStrategy:
                description: How many clusters change at a time, and in what order.
                properties:
                  autoPartitionSize:
                    anyOf:
                    - type: integer
                    - type: string
                    description: The size of automatic partitions, as a count or a
                      percentage. Defaults to 25%.
                    maximum: 2147483647
                    minimum: -2147483648
                    x-kubernetes-int-or-string: true
                  autoPartitionThreshold:
                    description: The number of clusters from which partitions are
                      automatic. Defaults to 200.
                    type: integer
                  maxNew:
                    description: How many deployments are created in one step. Defaults
                      to 50.
                    type: integer
                  maxUnavailable:
                    anyOf:
                    - type: integer
                    - type: string
                    description: How many clusters may be unavailable, as a count
                      or a percentage. Defaults to 100%.
                    maximum: 2147483647
                    minimum: -2147483648
                    x-kubernetes-int-or-string: true
                  maxUnavailablePartitions:
                    anyOf:
                    - type: integer
                    - type: string
                    description: How many partitions may be unavailable before the
                      rollout stops advancing. Defaults to 0.
                    maximum: 2147483647
                    minimum: -2147483648
                    x-kubernetes-int-or-string: true
                  partitions:
                    description: Groups of clusters, updated in this order.
                    items:
                      description: Partition is one wave of a rollout.
                      properties:
                        approval:
                          description: Start only after "drover approve", and when
                            the partitions before it are Ready.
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
                          description: How many of these clusters may be unavailable.
                            Defaults to the strategy's limit.
                          maximum: 2147483647
                          minimum: -2147483648
                          x-kubernetes-int-or-string: true
                        name:
                          description: A name for status.
                          type: string
                        soak:
                          description: |-
                            How long all of these clusters must stay Ready before the next partition starts, such as 30m.
                            With it, this partition waits until those before it are Ready.
                          maxLength: 64
                          pattern: ^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|ms|s|m|h))+)$
                          type: string
                      type: object
                    type: array
                type: object
              serviceAccount:
                description: A ServiceAccount in the downstream cluster's agent namespace,
                  whose rights limit this deployment.
                type: string
              targetCustomizationMode:
                description: 'With targetRestrictions: FirstMatch, the default, applies
                  the first matching customization, AllMatches every one.'
                enum:
                - ""
                - FirstMatch
                - AllMatches
                type: string
              targetRestrictions:
                description: When set, a cluster must match one of these, and the
                  leading targets only customize.
                items:
                  description: Selection is a named choice of clusters.
                  properties:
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
                    name:
                      description: A name for messages.
                      type: string
                  type: object
                type: array
              targets:
                description: The clusters to deploy to, each entry with its own options.
                  The first match applies.
                items:
                  description: BundleTarget is a choice of clusters, with the options
                    that they get.
                  properties:
                    allowedTargetNamespaceSelector:
                      description: Labels that the release namespace must already
                        have downstream. Set from a GitRepoRestriction.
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
                    correctDrift:
                      description: Whether and how changes made outside Drover are
                        undone.
                      properties:
                        enabled:
                          description: Write a drifted or missing object back. This
                            adds no Helm revision.
                          type: boolean
                        force:
                          description: Replace the whole object, where a patch would
                            keep what others added.
                          type: boolean
                        keepFailHistory:
                          description: 'Has no effect: a correction adds nothing to
                            the release''s history.'
                          type: boolean
                      type: object
                    createNamespace:
                      description: Whether a missing release namespace is created.
                        Defaults to true.
                      type: boolean
                    defaultNamespace:
                      description: The namespace of the release, and of objects that
                        name none. Defaults to "default".
                      type: string
                    deleteCRDResources:
                      description: Delete the chart's CustomResourceDefinitions, and
                        so their objects, on uninstall.
                      type: boolean
                    deleteNamespace:
                      description: Delete the release namespace from the downstream
                        cluster when its Bundle is deleted, but not when a cluster
                        stops being targeted.
                      type: boolean
                    diff:
                      description: What to leave out when live objects are compared
                        with the release.
                      properties:
                        comparePatches:
                          description: Rules, each for the objects that it matches.
                          items:
                            description: ComparePatch takes parts of matching objects
                              out of the comparison.
                            properties:
                              apiVersion:
                                description: The API version to match.
                                type: string
                              jsonPointers:
                                description: Paths to drop from both sides, such as
                                  /spec/replicas.
                                items:
                                  type: string
                                type: array
                              kind:
                                description: The kind to match.
                                type: string
                              name:
                                description: The name to match, exactly or as a regular
                                  expression. Empty matches any.
                                type: string
                              namespace:
                                description: The namespace to match. Empty matches
                                  any.
                                type: string
                              operations:
                                description: Operations in the form of a JSON Patch.
                                  Each takes its path out of the comparison.
                                items:
                                  description: Operation is one step of a JSON Patch.
                                  properties:
                                    op:
                                      description: A JSON Patch operation, or "ignore"
                                        to accept that the object is missing.
                                      type: string
                                    path:
                                      description: The JSON Pointer that the operation
                                        acts on.
                                      type: string
                                    value:
                                      description: The operation's value. No effect.
                                      type: string
                                  type: object
                                type: array
                            type: object
                          type: array
                      type: object
                    doNotDeploy:
                      description: Leave the matching clusters out.
                      type: boolean
                    downstreamResources:
                      description: Secrets and ConfigMaps of this namespace to copy
                        into the release namespace before Helm runs.
                      items:
                        description: DownstreamResource names an object to copy to
                          the downstream cluster.
                        properties:
                          as:
                            description: The name of the copy. Defaults to the source's.
                            type: string
                          keys:
                            description: The keys to copy, each of which must exist.
                              The others do not leave this namespace. Defaults to
                              all.
                            items:
                              type: string
                            type: array
                          kind:
                            description: Secret or ConfigMap, in any letter case.
                            type: string
                          name:
                            description: The name of the source. It may be a template
                              as in Helm values, such as db-${ .ClusterName }.
                            type: string
                        type: object
                      type: array
                    forceSyncGeneration:
                      description: Change this number to force an upgrade.
                      format: int64
                      type: integer
                    helm:
                      description: The chart, its values, and how Helm runs.
                      properties:
                        atomic:
                          description: Undo an install or upgrade that fails.
                          type: boolean
                        chart:
                          description: The chart's name in the repository, the URL
                            of an archive, or a directory of the Bundle.
                          type: string
                        disableDNS:
                          description: Make the chart's getHostByName return nothing.
                          type: boolean
                        disableDependencyUpdate:
                          description: Do not download the missing dependencies of
                            a chart in Git.
                          type: boolean
                        disablePreProcess:
                          description: Leave ${ } in values as it is, and skip templateValues.
                          type: boolean
                        force:
                          description: Replace objects instead of patching them, and
                            recreate workloads whose immutable fields change.
                          type: boolean
                        maxHistory:
                          description: How many revisions of the release to keep.
                            Defaults to 2.
                          type: integer
                        releaseName:
                          description: The name of the release. Defaults to a name
                            derived from the Bundle's.
                          maxLength: 53
                          pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$
                          type: string
                        repo:
                          description: The URL of a chart repository, or oci://host/path/chart.
                          type: string
                        skipSchemaValidation:
                          description: Do not check the values against the chart's
                            schema.
                          type: boolean
                        takeOwnership:
                          description: Adopt objects, copies and a release that exist
                            already and are someone else's.
                          type: boolean
                        templateValues:
                          additionalProperties:
                            type: string
                          description: Templates whose output, read as YAML, replaces
                            the top-level value of that key.
                          type: object
                        test:
                          description: Run the chart's test hooks after each install
                            and upgrade, once its objects are ready. A failure fails
                            the update.
                          type: boolean
                        timeoutSeconds:
                          description: How long Helm waits for the objects to become
                            ready. With zero it waits for hooks only.
                          type: integer
                        values:
                          description: Values for the chart. They may hold ${ } templates,
                            which are run for each cluster.
                          nullable: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        valuesFiles:
                          description: Files of values, beside fleet.yaml, merged
                            over values in order.
                          items:
                            type: string
                          type: array
                        valuesFrom:
                          description: ConfigMaps and Secrets on the downstream cluster
                            whose values are merged last, in order.
                          items:
                            description: ValuesFrom points at values on the downstream
                              cluster.
                            properties:
                              configMapKeyRef:
                                description: A key of a ConfigMap.
                                properties:
                                  key:
                                    description: The key that holds the values. Defaults
                                      to values.yaml.
                                    type: string
                                  name:
                                    description: The object's name.
                                    type: string
                                  namespace:
                                    description: The object's namespace. Defaults
                                      to the release namespace.
                                    type: string
                                type: object
                              secretKeyRef:
                                description: A key of a Secret.
                                properties:
                                  key:
                                    description: The key that holds the values. Defaults
                                      to values.yaml.
                                    type: string
                                  name:
                                    description: The object's name.
                                    type: string
                                  namespace:
                                    description: The object's namespace. Defaults
                                      to the release namespace.
                                    type: string
                                type: object
                            type: object
                          type: array
                        version:
                          description: A version or a semver constraint. Empty means
                            the latest stable version.
                          type: string
                        waitForJobs:
                          description: Also wait for Jobs to complete. Needs timeoutSeconds
                            or atomic.
                          type: boolean
                      type: object
                    ignore:
                      description: What to leave out when readiness is judged.
                      properties:
                        conditions:
                          description: A status condition that matches every pair
                            of one entry is disregarded.
                          items:
                            additionalProperties:
                              type: string
                            type: object
                          type: array
                      type: object
                    keepResources:
                      description: Leave the release's objects and copies in place
                        when the deployment is removed.
                      type: boolean
                    kustomize:
                      description: Options for content that is built with kustomize.
                      properties:
                        dir:
                          description: The directory that holds kustomization.yaml.
                            Defaults to the Bundle's root.
                          type: string
                      type: object
                    name:
                      description: A name for messages.
                      type: string
                    namespace:
                      description: The namespace of the release, forced onto every
                        object. Cluster-scoped objects are then refused.
                      type: string
                    namespaceAnnotations:
                      additionalProperties:
                        type: string
                      description: Annotations to keep on the release namespace. Other
                        annotations stay.
                      type: object
                    namespaceLabels:
                      additionalProperties:
                        type: string
                      description: Labels to keep on the release namespace. Other
                        labels stay.
                      type: object
                    overwrites:
                      description: 'No effect: objects that move between the Bundles
                        of one GitRepo are taken over without it.'
                      items:
                        description: OverwrittenResource names an object that may
                          be taken over.
                        properties:
                          kind:
                            description: The object's kind.
                            type: string
                          name:
                            description: The object's name.
                            type: string
                          namespace:
                            description: The object's namespace.
                            type: string
                        type: object
                      type: array
                    patches:
                      description: Patches for the rendered objects and hooks, applied
                        in order. A target's come after the top level's.
                      items:
                        description: Patch changes objects after the chart has rendered
                          them. It has the form of an entry of kustomize's patches.
                        properties:
                          patch:
                            description: A strategic merge patch or a JSON patch,
                              as YAML or JSON text.
                            type: string
                          target:
                            description: The objects to patch. A JSON patch needs
                              it. Without it, a strategic merge patch goes to the
                              object that it names.
                            properties:
                              annotationSelector:
                                description: A selector of annotations, in the same
                                  form.
                                type: string
                              group:
                                description: The API group, as a regular expression
                                  that must match all of it.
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
                    readiness:
                      description: Rules of readiness, each in place of the built-in
                        one for its kind. A target's replace those for the same kind.
                      items:
                        description: ReadinessRule replaces the built-in rule of readiness
                          for one kind.
                        properties:
                          apiVersion:
                            description: The API version of the kind, such as cert-manager.io/v1.
                            type: string
                          failed:
                            description: A CEL expression over self that is true for
                              an object that has failed. It is asked first, and is
                              optional.
                            type: string
                          kind:
                            description: The kind.
                            type: string
                          ready:
                            description: A CEL expression over self that is true for
                              a ready object. A field that is not there yet means
                              not ready.
                            type: string
                        type: object
                      type: array
                    serviceAccount:
                      description: A ServiceAccount in the downstream cluster's agent
                        namespace, whose rights limit this deployment.
                      type: string
                    yaml:
                      description: Options for content that is plain manifests.
                      properties:
                        overlays:
                          description: Directories under overlays/ to lay over the
                            manifests, in order.
                          items:
                            type: string
                          type: array
                      type: object
                  type: object
                type: array
              valuesHash:
                description: Set by Drover when the values, or files with Secret data,
                  are in the Secret of this Bundle's name.
                type: string
              verified:
                description: Set by Drover on a Bundle whose signatures it has checked.
                properties:
                  charts:
                    description: The charts of a HelmOp, each with the digest of what
                      was checked.
                    items:
                      description: VerifiedChart is a chart whose signature has been
                        checked.
                      properties:
                        archive:
                          description: The SHA-256 of the chart's archive, in hex.
                          type: string
                        chart:
                          description: The value of helm.chart that names it.
                          type: string
                        manifest:
                          description: The SHA-256 of the manifest that was signed,
                            in hex, for a chart in an OCI registry.
                          type: string
                        repo:
                          description: The value of helm.repo that names it.
                          type: string
                        version:
                          description: The value of helm.version that names it.
                          type: string
                      type: object
                    type: array
                  keys:
                    description: The entries of the Secret of public keys that were
                      trusted.
                    items:
                      type: string
                    type: array
                  seal:
                    description: A keyed digest of the Bundle's name and spec. It
                      no longer fits once either, or one of those keys, has changed.
                    type: string
                type: object
              yaml:
                description: Options for content that is plain manifests.
                properties:
                  overlays:
                    description: Directories under overlays/ to lay over the manifests,
                      in order.
                    items:
                      type: string
                    type: array
                type: object
            type: object
          status:
            description: How far the deployments have come.
            properties:
              boundUID:
                description: This Bundle's UID when its owner was last seen. Another
                  UID means that it was restored from a backup.
                type: string
              clusterGroups:
                description: The ClusterGroups that the targets name. While one of
                  them is missing, the clusters that it held stay as they are.
                items:
                  description: KnownClusterGroup is a ClusterGroup that a target names,
                    as it was last seen.
                  properties:
                    name:
                      description: The group's name.
                      type: string
                    namespace:
                      description: The group's namespace.
                      type: string
                    selector:
                      description: The group's selector, as kubectl takes it. An empty
                        one selects every cluster.
                      type: string
                  type: object
                type: array
              conditions:
                description: Ready, and whatever stands in its way.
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
                  readyClusters:
                    description: Ready and desired clusters, as 2/3.
                    type: string
                  state:
                    description: The worst state of a deployment. Empty when all are
                      ready.
                    type: string
                type: object
              gatedChange:
                description: The change that the partitions' soaks and approvals are
                  about.
                properties:
                  digest:
                    description: A digest of the Bundle's spec, without paused and
                      rolloutStrategy.
                    type: string
                  number:
                    description: Counts the changes of the digest, so that a return
                      to an earlier spec is a new change.
                    format: int64
                    type: integer
                type: object
              heldRemoval:
                description: The removals that wait for a confirmation.
                properties:
                  clusters:
                    description: Up to 50 of them, as namespace/name.
                    items:
                      type: string
                    type: array
                  count:
                    description: How many clusters would lose the release.
                    type: integer
                  token:
                    description: The value of the annotation drover.io/confirm-removal
                      that lets exactly these through.
                    type: string
                type: object
              history:
                description: The last ten changes, oldest first. The Bundle of a HelmOp
                  has none of its own.
                items:
                  description: HistoryEntry is one change. It names keys, and holds
                    no value.
                  properties:
                    author:
                      description: The commit's author.
                      type: string
                    changes:
                      description: Up to twenty differences from the entry before.
                      items:
                        description: HistoryChange is one difference between two entries.
                        properties:
                          action:
                            description: Added, Changed or Removed.
                            type: string
                          bundle:
                            description: The Bundle that it is in, for a GitRepo.
                              It is empty for the GitRepo's own fields.
                            type: string
                          kind:
                            description: Bundle, Option, Value or File.
                            type: string
                          path:
                            description: The field, the key of the value, or the file.
                            type: string
                          target:
                            description: The target that it is in, or empty for the
                              top level.
                            type: string
                        type: object
                      type: array
                    chart:
                      description: The chart, if one is downloaded.
                      type: string
                    commit:
                      description: The commit, for content from Git.
                      type: string
                    manager:
                      description: The field manager that wrote the spec, such as
                        kubectl-edit. Kubernetes records no user in an object.
                      type: string
                    moreChanges:
                      description: How many more there are.
                      type: integer
                    number:
                      description: Counts the object's changes from 1.
                      format: int64
                      type: integer
                    outcome:
                      description: Progressing, Ready, Failed, NoClusters, Superseded
                        or RolledBack.
                      type: string
                    subject:
                      description: The first line of the commit's message.
                      type: string
                    time:
                      description: When Drover saw the change.
                      format: date-time
                      type: string
                    unavailable:
                      description: Why a rollback cannot return to this entry, if
                        it cannot.
                      type: string
                    version:
                      description: Its exact version.
                      type: string
                  type: object
                type: array
              maxUnavailable:
                description: How many clusters may be unavailable.
                type: integer
              maxUnavailablePartitions:
                description: How many partitions may be unavailable.
                type: integer
              newlyCreated:
                description: Deployments created in the last step of the rollout.
                type: integer
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              observedRollback:
                description: The request for a rollback that this status describes,
                  whether it is in force or refused.
                type: string
              observedSync:
                description: The value of the annotation drover.io/sync that was last
                  handled.
                type: string
              ociReference:
                description: Where the files are, if that is an OCI registry.
                type: string
              partitions:
                description: The waves of the rollout.
                items:
                  description: PartitionStatus describes one wave of a rollout.
                  properties:
                    approved:
                      description: The partition has been approved for this change.
                      type: boolean
                    count:
                      description: The clusters in it.
                      type: integer
                    maxUnavailable:
                      description: How many of them may be unavailable.
                      type: integer
                    name:
                      description: The partition's name.
                      type: string
                    phase:
                      description: Pending, AwaitingApproval, Progressing, Soaking
                        or Complete. It is empty unless some partition has a gate.
                      type: string
                    readySince:
                      description: Since when all its clusters have been Ready with
                        this change.
                      format: date-time
                      type: string
                    released:
                      description: The change has been released to this partition
                        and all later ones, so a cluster that joins needs no approval.
                      type: boolean
                    round:
                      description: How often their clusters have become outdated since,
                        as by an edit of a Cluster. Each time needs an approval.
                      type: integer
                    soakUntil:
                      description: When the soak ends, if they stay Ready.
                      format: date-time
                      type: string
                    summary:
                      description: Its deployments by state.
                      properties:
                        desiredReady:
                          description: All deployments.
                          type: integer
                        errApplied:
                          description: Deployments that could not be applied.
                          type: integer
                        modified:
                          description: Deployments whose objects were changed outside
                            Drover.
                          type: integer
                        nonReadyResources:
                          description: Up to ten deployments that are not ready.
                          items:
                            description: NonReadyResource describes one deployment
                              that is not ready.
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
                                  description: ModifiedStatus describes an object
                                    that differs from the release.
                                  properties:
                                    apiVersion:
                                      description: The object's API version.
                                      type: string
                                    delete:
                                      description: Fleet's note that the object is
                                        left over from an earlier revision. Drover
                                        never sets it.
                                      type: boolean
                                    exist:
                                      description: 'With missing: an object of that
                                        name exists, and is someone else''s.'
                                      type: boolean
                                    kind:
                                      description: The object's kind.
                                      type: string
                                    missing:
                                      description: The object does not exist, or is
                                        not the release's.
                                      type: boolean
                                    name:
                                      description: The object's name.
                                      type: string
                                    namespace:
                                      description: The object's namespace, if it has
                                        one.
                                      type: string
                                    patch:
                                      description: What would bring the object back
                                        in line. For a Secret it names keys only.
                                      type: string
                                  type: object
                                type: array
                              name:
                                description: The cluster or the Bundle.
                                type: string
                              nonReadyStatus:
                                description: Objects that are not ready.
                                items:
                                  description: NonReadyStatus describes an object
                                    that is not ready.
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
                                      description: The object's namespace, if it has
                                        one.
                                      type: string
                                    summary:
                                      description: What the object says of itself.
                                      properties:
                                        byRule:
                                          description: A rule of spec.readiness says
                                            so, and not the built-in one.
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
                                          description: The object is on its way to
                                            its desired state.
                                          type: boolean
                                      type: object
                                    uid:
                                      description: The object's UID.
                                      type: string
                                  type: object
                                type: array
                              unlisted:
                                description: Further deployments with this state and
                                  a like message, which the list leaves out.
                                type: integer
                            type: object
                          type: array
                        notReady:
                          description: Deployments that are applied, with objects
                            that are not ready.
                          type: integer
                        outOfSync:
                          description: Deployments with a change that the rollout
                            has not released.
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
                    unavailable:
                      description: How many of them are unavailable.
                      type: integer
                  type: object
                type: array
              resourceKey:
                description: Always empty.
                items:
                  description: ResourceKey identifies an object on a downstream cluster.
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
                  type: object
                type: array
              resourcesSha256Sum:
                description: The digest of spec.resources.
                type: string
              rollback:
                description: Set while an earlier entry is deployed in place of the
                  spec.
                properties:
                  commit:
                    description: The commit of the entry that is deployed.
                    type: string
                  from:
                    description: The latest entry, which the spec asks for.
                    format: int64
                    type: integer
                  to:
                    description: The entry that is deployed.
                    format: int64
                    type: integer
                  version:
                    description: The chart version of the entry that is deployed.
                    type: string
                type: object
              running:
                description: What the clusters run. Clusters with the same version
                  and state share an entry; there are at most 100.
                items:
                  description: RunningGroup is the clusters on which a Bundle has
                    the same version and state.
                  properties:
                    behind:
                      description: 'It lags: its chart, files, values or options are
                        not the ones that it is to have.'
                      type: boolean
                    clusters:
                      description: Their names, with the namespace if that is not
                        the Bundle's. Past 256 KiB in all entries, the rest are left
                        out.
                      items:
                        type: string
                      type: array
                    commit:
                      description: The commit, for a Bundle from Git.
                      type: string
                    count:
                      description: How many they are.
                      type: integer
                    leaving:
                      description: It is no longer targeted, and still has its deployment.
                      type: boolean
                    notInstalled:
                      description: No release is installed there.
                      type: boolean
                    state:
                      description: The state of their deployments.
                      type: string
                    version:
                      description: The chart's version. Plain manifests and kustomizations
                        have none.
                      type: string
                  type: object
                type: array
              summary:
                description: Deployments by state.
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
              unavailable:
                description: Clusters that are unavailable.
                type: integer
              unavailablePartitions:
                description: Partitions that are unavailable.
                type: integer
              waits:
                description: What waits, and why.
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
