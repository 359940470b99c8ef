---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: bundledeployments.fleet.cattle.io
spec:
  group: fleet.cattle.io
  names:
    kind: BundleDeployment
    listKind: BundleDeploymentList
    plural: bundledeployments
    singular: bundledeployment
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.display.deployed
      name: Deployed
      type: string
    - jsonPath: .status.display.monitored
      name: Monitored
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: BundleDeployment is one Bundle on one cluster. Drover writes
          it, in that cluster's namespace.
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
            description: What the cluster should run.
            properties:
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
              dependsOn:
                description: Bundles that must be ready on this cluster first.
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
              deploymentID:
                description: A digest of the content and options to deploy.
                type: string
              downstreamResourcesGeneration:
                description: Kept for objects that Fleet wrote. Drover watches the
                  copies themselves.
                format: int64
                type: integer
              helmChartOptions:
                description: 'Set when the chart is downloaded rather than stored:
                  how to download it.'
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
              hold:
                description: 'Why nothing may be written for this deployment: a freeze,
                  or a Schedule.'
                properties:
                  by:
                    description: The object that is frozen or paused, or the Schedule
                      whose window opens next, as Kind namespace/name.
                    type: string
                  message:
                    description: The reason given for a freeze, or the details of
                      another wait.
                    type: string
                  reason:
                    description: |-
                      Frozen or OffSchedule. In a list of what waits, also Paused, AwaitingApproval, Soaking, Waiting, TooManyRemovals
                      or ClusterGroupMissing.
                    type: string
                  until:
                    description: When the next window opens, or the soak ends.
                    pattern: ^[0-9-]{10}T[0-9:]{8}([.][0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                    format: date-time
                    type: string
                type: object
              ociContents:
                description: The files are in an OCI registry, which a Secret beside
                  this object names.
                type: boolean
              offSchedule:
                description: The cluster is outside its windows. It is also set during
                  a freeze, for an agent that is too old to read hold.
                type: boolean
              options:
                description: The options to deploy.
                properties:
                  allowedTargetNamespaceSelector:
                    description: Labels that the release namespace must already have
                      downstream. Set from a GitRepoRestriction.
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
                    description: Whether and how changes made outside Drover are undone.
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
                    description: Whether a missing release namespace is created. Defaults
                      to true.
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
                      cluster when its Bundle is deleted, but not when a cluster stops
                      being targeted.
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
                              description: The namespace to match. Empty matches any.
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
                  downstreamResources:
                    description: Secrets and ConfigMaps of this namespace to copy
                      into the release namespace before Helm runs.
                    items:
                      description: DownstreamResource names an object to copy to the
                        downstream cluster.
                      properties:
                        as:
                          description: The name of the copy. Defaults to the source's.
                          type: string
                        keys:
                          description: The keys to copy, each of which must exist.
                            The others do not leave this namespace. Defaults to all.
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
                        description: The chart's name in the repository, the URL of
                          an archive, or a directory of the Bundle.
                        type: string
                      disableDNS:
                        description: Make the chart's getHostByName return nothing.
                        type: boolean
                      disableDependencyUpdate:
                        description: Do not download the missing dependencies of a
                          chart in Git.
                        type: boolean
                      disablePreProcess:
                        description: Leave ${ } in values as it is, and skip templateValues.
                        type: boolean
                      force:
                        description: Replace objects instead of patching them, and
                          recreate workloads whose immutable fields change.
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
                        description: Files of values, beside fleet.yaml, merged over
                          values in order.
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
                                  description: The object's namespace. Defaults to
                                    the release namespace.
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
                                  description: The object's namespace. Defaults to
                                    the release namespace.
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
                        description: A status condition that matches every pair of
                          one entry is disregarded.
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
                        description: The directory that holds kustomization.yaml.
                          Defaults to the Bundle's root.
                        type: string
                    type: object
                  namespace:
                    description: The namespace of the release, forced onto every object.
                      Cluster-scoped objects are then refused.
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
                    description: Labels to keep on the release namespace. Other labels
                      stay.
                    type: object
                  overwrites:
                    description: 'No effect: objects that move between the Bundles
                      of one GitRepo are taken over without it.'
                    items:
                      description: OverwrittenResource names an object that may be
                        taken over.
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
                          description: A strategic merge patch or a JSON patch, as
                            YAML or JSON text.
                          type: string
                        target:
                          description: The objects to patch. A JSON patch needs it.
                            Without it, a strategic merge patch goes to the object
                            that it names.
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
                            an object that has failed. It is asked first, and is optional.
                          type: string
                        kind:
                          description: The kind.
                          type: string
                        ready:
                          description: A CEL expression over self that is true for
                            a ready object. A field that is not there yet means not
                            ready.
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
                        description: Directories under overlays/ to lay over the manifests,
                          in order.
                        items:
                          type: string
                        type: array
                    type: object
                type: object
              paused:
                description: The Bundle or the Cluster is paused.
                type: boolean
              remove:
                description: Uninstall the release and prune its copies. Deletion
                  alone does not ask for that.
                type: boolean
              rollback:
                description: The rollback that released deploymentID. It passes a
                  hold until the status repeats it.
                type: string
              stagedDeploymentID:
                description: A digest of the newest content and options.
                type: string
              stagedOptions:
                description: The newest options, which the rollout may not have released
                  yet.
                properties:
                  allowedTargetNamespaceSelector:
                    description: Labels that the release namespace must already have
                      downstream. Set from a GitRepoRestriction.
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
                    description: Whether and how changes made outside Drover are undone.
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
                    description: Whether a missing release namespace is created. Defaults
                      to true.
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
                      cluster when its Bundle is deleted, but not when a cluster stops
                      being targeted.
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
                              description: The namespace to match. Empty matches any.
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
                  downstreamResources:
                    description: Secrets and ConfigMaps of this namespace to copy
                      into the release namespace before Helm runs.
                    items:
                      description: DownstreamResource names an object to copy to the
                        downstream cluster.
                      properties:
                        as:
                          description: The name of the copy. Defaults to the source's.
                          type: string
                        keys:
                          description: The keys to copy, each of which must exist.
                            The others do not leave this namespace. Defaults to all.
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
                        description: The chart's name in the repository, the URL of
                          an archive, or a directory of the Bundle.
                        type: string
                      disableDNS:
                        description: Make the chart's getHostByName return nothing.
                        type: boolean
                      disableDependencyUpdate:
                        description: Do not download the missing dependencies of a
                          chart in Git.
                        type: boolean
                      disablePreProcess:
                        description: Leave ${ } in values as it is, and skip templateValues.
                        type: boolean
                      force:
                        description: Replace objects instead of patching them, and
                          recreate workloads whose immutable fields change.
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
                        description: Files of values, beside fleet.yaml, merged over
                          values in order.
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
                                  description: The object's namespace. Defaults to
                                    the release namespace.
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
                                  description: The object's namespace. Defaults to
                                    the release namespace.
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
                        description: A status condition that matches every pair of
                          one entry is disregarded.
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
                        description: The directory that holds kustomization.yaml.
                          Defaults to the Bundle's root.
                        type: string
                    type: object
                  namespace:
                    description: The namespace of the release, forced onto every object.
                      Cluster-scoped objects are then refused.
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
                    description: Labels to keep on the release namespace. Other labels
                      stay.
                    type: object
                  overwrites:
                    description: 'No effect: objects that move between the Bundles
                      of one GitRepo are taken over without it.'
                    items:
                      description: OverwrittenResource names an object that may be
                        taken over.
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
                          description: A strategic merge patch or a JSON patch, as
                            YAML or JSON text.
                          type: string
                        target:
                          description: The objects to patch. A JSON patch needs it.
                            Without it, a strategic merge patch goes to the object
                            that it names.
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
                            an object that has failed. It is asked first, and is optional.
                          type: string
                        kind:
                          description: The kind.
                          type: string
                        ready:
                          description: A CEL expression over self that is true for
                            a ready object. A field that is not there yet means not
                            ready.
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
                        description: Directories under overlays/ to lay over the manifests,
                          in order.
                        items:
                          type: string
                        type: array
                    type: object
                type: object
              valuesHash:
                description: A keyed digest of the values, which are in a Secret beside
                  this object.
                type: string
              waitingForValues:
                description: The values are not written yet, so nothing is deployed.
                type: boolean
            type: object
          status:
            description: What the cluster runs.
            properties:
              appliedDeploymentID:
                description: The deploymentID that was last applied.
                type: string
              blockedBy:
                description: |-
                  The release, as namespace/name, that has the name or an object that this deployment needs.
                  It is empty if deploying fails for another reason. Older agents never write it.
                type: string
              chartVersion:
                description: The chart's version in the revision that runs.
                type: string
              conditions:
                description: Deployed, Installed, Monitored and Ready.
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
              copies:
                description: The copies that this deployment holds downstream, also
                  those that only its running release still needs.
                items:
                  description: HeldCopy is a Secret or ConfigMap that was delivered
                    downstream.
                  properties:
                    appliedVersion:
                      description: The same version, once every restart and upgrade
                        that it calls for has been started.
                      type: string
                    failure:
                      description: 'What has failed with this version: a restart,
                        a workload''s rollout or an upgrade.'
                      type: string
                    keys:
                      description: The keys of the source that the copy is limited
                        to. Empty means all.
                      items:
                        type: string
                      type: array
                    kind:
                      description: Secret or ConfigMap.
                      type: string
                    name:
                      description: The name of the copy.
                      type: string
                    namespace:
                      description: The namespace of the copy.
                      type: string
                    readyVersion:
                      description: The same version, while everything that uses the
                        copy has rolled out with it and is ready.
                      type: string
                    source:
                      description: The name of the source, if that is another.
                      type: string
                    uid:
                      description: The copy's UID, by which it is known even if someone
                        strips its labels.
                      type: string
                    version:
                      description: The version that the copy has. It is empty while
                        the copy cannot be written.
                      type: string
                    waiting:
                      description: What keeps the version from being ready, if that
                        may still come.
                      type: string
                  type: object
                type: array
              deployErrors:
                description: The parts of the condition Deployed, while it reports
                  copies that cannot be written.
                properties:
                  copies:
                    description: Why copies cannot be written.
                    type: string
                  other:
                    description: What else has failed.
                    type: string
                type: object
              display:
                description: Text for tables and dashboards.
                properties:
                  deployed:
                    description: The status of the Deployed condition, or its error.
                    type: string
                  monitored:
                    description: The status of the Monitored condition, or its error.
                    type: string
                  state:
                    description: The deployment's state.
                    type: string
                type: object
              downstreamResourcesGeneration:
                description: Echoes the spec's field of this name.
                format: int64
                type: integer
              incompleteState:
                description: One of the lists of objects is cut short.
                type: boolean
              lastInstalledID:
                description: The deploymentID that was last applied with success,
                  while a later one has failed.
                type: string
              markedNamespace:
                description: The namespace on which this deployment has set labels
                  or annotations.
                type: string
              markedPodSecurity:
                description: The labels on that namespace include those for Pod Security.
                type: boolean
              modifiedStatus:
                description: Up to ten objects that differ from the release.
                items:
                  description: ModifiedStatus describes an object that differs from
                    the release.
                  properties:
                    apiVersion:
                      description: The object's API version.
                      type: string
                    delete:
                      description: Fleet's note that the object is left over from
                        an earlier revision. Drover never sets it.
                      type: boolean
                    exist:
                      description: 'With missing: an object of that name exists, and
                        is someone else''s.'
                      type: boolean
                    kind:
                      description: The object's kind.
                      type: string
                    missing:
                      description: The object does not exist, or is not the release's.
                      type: boolean
                    name:
                      description: The object's name.
                      type: string
                    namespace:
                      description: The object's namespace, if it has one.
                      type: string
                    patch:
                      description: What would bring the object back in line. For a
                        Secret it names keys only.
                      type: string
                  type: object
                type: array
              nonModified:
                description: Every object is as the release declares it.
                type: boolean
              nonReadyStatus:
                description: Up to ten objects that are not ready.
                items:
                  description: NonReadyStatus describes an object that is not ready.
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
                          description: A rule of spec.readiness says so, and not the
                            built-in one.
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
                          description: The object is on its way to its desired state.
                          type: boolean
                      type: object
                    uid:
                      description: The object's UID.
                      type: string
                  type: object
                type: array
              notices:
                description: The last few things done that deserve an Event.
                items:
                  description: Notice is something that the deployer did, for the
                    server to record as an Event.
                  properties:
                    id:
                      description: Tells this notice from every other.
                      type: string
                    message:
                      description: What happened.
                      type: string
                    reason:
                      description: One word for what happened.
                      type: string
                    time:
                      description: When it happened.
                      pattern: ^[0-9-]{10}T[0-9:]{8}([.][0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                      format: date-time
                      type: string
                  type: object
                type: array
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              ready:
                description: Every object of the release is ready.
                type: boolean
              release:
                description: The Helm release, as namespace/name:revision.
                type: string
              removed:
                description: The removal that the spec asks for is complete.
                type: boolean
              resourceCounts:
                description: The objects of the release, by state.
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
              resources:
                description: The objects of the release.
                items:
                  description: BundleDeploymentResource is one object of a release.
                  properties:
                    apiVersion:
                      description: The object's API version.
                      type: string
                    createdAt:
                      description: When the object was created.
                      pattern: ^[0-9-]{10}T[0-9:]{8}([.][0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                      format: date-time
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
              rollback:
                description: The spec's rollback, once it has been deployed.
                type: string
              syncGeneration:
                description: The forceSyncGeneration that was last applied.
                format: int64
                type: integer
              unmatchedPatches:
                description: Up to ten patches that match no object of the release.
                items:
                  type: string
                type: array
              waiting:
                description: Up to ten writes that a hold keeps back, which may be
                  that of a release with which a copy is shared.
                items:
                  description: WaitingWrite is a change to a cluster that waits.
                  properties:
                    bundle:
                      description: The Bundle's name.
                      type: string
                    by:
                      description: The object that is frozen or paused, or the Schedule
                        whose window opens next, as Kind namespace/name.
                      type: string
                    cluster:
                      description: The Cluster, as namespace/name.
                      type: string
                    message:
                      description: The reason given for a freeze, or the details of
                        another wait.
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
                      pattern: ^[0-9-]{10}T[0-9:]{8}([.][0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                      format: date-time
                      type: string
                    write:
                      description: Install, Update, Removal, DriftCorrection, Restart
                        or CopyContent.
                      type: string
                  type: object
                type: array
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
