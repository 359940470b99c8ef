---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: gitrepos.fleet.cattle.io
spec:
  group: fleet.cattle.io
  names:
    categories:
    - fleet
    kind: GitRepo
    listKind: GitRepoList
    plural: gitrepos
    singular: gitrepo
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.repo
      name: Repo
      type: string
    - jsonPath: .status.commit
      name: Commit
      type: string
    - jsonPath: .status.display.readyBundleDeployments
      name: BundleDeployments-Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: GitRepo deploys the directories of a Git repository, each as
          a Bundle.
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
            description: What to fetch, and where to deploy it.
            properties:
              branch:
                description: The branch to follow. Defaults to master.
                type: string
              bundles:
                description: One Bundle per entry, instead of a search of paths.
                items:
                  description: BundlePath defines one Bundle.
                  properties:
                    base:
                      description: The directory that holds its files.
                      type: string
                    options:
                      description: A file in the format of fleet.yaml, relative to
                        base.
                      type: string
                  type: object
                type: array
              caBundle:
                description: PEM certificates to trust, besides the system's.
                format: byte
                type: string
              clientSecretName:
                description: A Secret with the Git login. Defaults to "gitcredential",
                  if that exists.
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
              deleteNamespace:
                description: Delete the release namespace from the downstream cluster
                  when its Bundle is deleted, but not when a cluster stops being targeted.
                type: boolean
              disablePolling:
                description: Fetch only on a webhook or a change of this spec.
                type: boolean
              forceSyncGeneration:
                description: Change this number to fetch, build and deploy again.
                format: int64
                type: integer
              helmRepoURLRegex:
                description: The URLs that chart logins may be sent to, matched from
                  the start. Empty allows none.
                type: string
              helmSecretName:
                description: A Secret with the login for charts. It is sent only where
                  helmRepoURLRegex allows.
                type: string
              helmSecretNameForPaths:
                description: A Secret whose key secrets-path.yaml holds a chart login
                  for each directory.
                type: string
              imageScanCommit:
                description: How image tags are committed. Unsupported.
                properties:
                  authorEmail:
                    description: The author's address.
                    type: string
                  authorName:
                    description: The author's name.
                    type: string
                  messageTemplate:
                    description: A template for the message.
                    type: string
                type: object
              imageScanInterval:
                description: How often image tags are written back to Git. Unsupported.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 90s, 15m or 1h30m; the largest
                    unit is h, so write a day as 24h
                  optionalOldSelf: true
                  rule: (oldSelf.hasValue() && oldSelf.value() == self) || (self.matches('^[-+]?(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$')
                    && duration(self) <= duration('2562047h'))
              insecureSkipTLSVerify:
                description: Accept any certificate from the Git host.
                type: boolean
              keepResources:
                description: Leave objects and copies in place when a deployment is
                  removed.
                type: boolean
              ociRegistrySecret:
                description: A Secret that names an OCI registry for the Bundles'
                  files. Defaults to "ocistorage", if that exists.
                type: string
              paths:
                description: Directories to search for Bundles, as shell patterns.
                  Defaults to the root.
                items:
                  type: string
                type: array
              paused:
                description: Stage changes without releasing them.
                type: boolean
              pollingInterval:
                description: How often to look for a new commit. Defaults to 15s.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 90s, 15m or 1h30m; the largest
                    unit is h, so write a day as 24h
                  optionalOldSelf: true
                  rule: (oldSelf.hasValue() && oldSelf.value() == self) || (self.matches('^[-+]?(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$')
                    && duration(self) <= duration('2562047h'))
              repo:
                description: The repository's HTTP(S) or SSH address.
                minLength: 1
                type: string
              revision:
                description: A commit or tag to deploy, instead of the branch.
                type: string
              serviceAccount:
                description: A ServiceAccount in the downstream cluster's agent namespace,
                  whose rights limit the deployments.
                type: string
              targetNamespace:
                description: A namespace that is forced onto every object. Cluster-scoped
                  objects are then refused.
                type: string
              targets:
                description: The clusters to deploy to. Defaults to the ClusterGroup
                  "default".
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
              webhookSecret:
                description: A Secret that verifies webhooks for this repository.
                type: string
            required:
            - repo
            type: object
          status:
            description: What was fetched, and how far the deployments have come.
            properties:
              commit:
                description: The commit that the Bundles were built from.
                type: string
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
              desiredReadyClusters:
                description: Clusters that have a deployment.
                type: integer
              display:
                description: Text for tables and dashboards.
                properties:
                  error:
                    description: The message reports a failure.
                    type: boolean
                  message:
                    description: The message of the worst deployment.
                    type: string
                  readyBundleDeployments:
                    description: Ready and desired deployments, as 2/3.
                    type: string
                  state:
                    description: The worst state of a deployment. Empty when all are
                      ready.
                    type: string
                type: object
              gitJobStatus:
                description: Current when the Bundles match the commit; otherwise
                  InProgress or Failed.
                type: string
              handled:
                description: What the last fetch and build were for, so that a restart
                  repeats neither.
                properties:
                  brokenCommit:
                    description: The latest commit, if its files have a fault that
                      another try would not mend.
                    type: string
                  bundles:
                    description: The Bundles that it left.
                    type: string
                  inputs:
                    description: The inputs of the last complete build.
                    type: string
                  request:
                    description: The spec and the webhook that pollingCommit answers.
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
              lastPollingTriggered:
                description: When a poll last changed something.
                format: date-time
                type: string
              lastSyncedImageScanTime:
                description: Kept for objects that Fleet wrote.
                format: date-time
                type: string
              lastWebhookTime:
                description: When the last webhook arrived.
                format: date-time
                type: string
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
              perClusterResourceCounts:
                additionalProperties:
                  description: ResourceCounts count deployed objects by state.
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
                description: Objects by state, for each cluster as namespace/name.
                type: object
                x-kubernetes-map-type: atomic
              pollingCommit:
                description: The newest commit that a poll found.
                type: string
              readyClusters:
                description: Clusters on which every deployment is ready.
                type: integer
              resourceCounts:
                description: Objects on all clusters, by state.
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
                description: Each deployed object, with its state across clusters.
                items:
                  description: Resource is one deployed object across clusters.
                  properties:
                    apiVersion:
                      description: The object's API version.
                      type: string
                    error:
                      description: The object has failed somewhere.
                      type: boolean
                    id:
                      description: The object as namespace/name.
                      type: string
                    incompleteState:
                      description: Some clusters are left out, to bound the size of
                        the status.
                      type: boolean
                    kind:
                      description: The object's kind.
                      type: string
                    message:
                      description: The details of the state.
                      type: string
                    name:
                      description: The object's name.
                      type: string
                    namespace:
                      description: The object's namespace, if it has one.
                      type: string
                    perClusterState:
                      description: Clusters, as namespace/name, by the state of the
                        object there.
                      properties:
                        missing:
                          description: Clusters where it does not exist.
                          items:
                            type: string
                          type: array
                        modified:
                          description: Clusters where it was changed outside Drover.
                          items:
                            type: string
                          type: array
                        notReady:
                          description: Clusters where it is not ready.
                          items:
                            type: string
                          type: array
                        orphaned:
                          description: Clusters where it is left over.
                          items:
                            type: string
                          type: array
                        pending:
                          description: Clusters where the deployment does not exist
                            yet.
                          items:
                            type: string
                          type: array
                        ready:
                          description: Clusters where it is ready.
                          items:
                            type: string
                          type: array
                        unknown:
                          description: Clusters where its state is not known.
                          items:
                            type: string
                          type: array
                        waitApplied:
                          description: Clusters where it is waiting to be applied.
                          items:
                            type: string
                          type: array
                      type: object
                    state:
                      description: The first state that is not Ready, or Ready.
                      type: string
                    transitioning:
                      description: The object is in transition somewhere.
                      type: boolean
                    type:
                      description: The group and kind in lower case, such as apps.deployment.
                      type: string
                  type: object
                type: array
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
              updateGeneration:
                description: The forceSyncGeneration that was last handled.
                format: int64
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
              webhookCommit:
                description: The commit that the last webhook announced.
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
