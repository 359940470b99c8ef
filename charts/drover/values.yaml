image:
  # Built from the Dockerfile. global.cattle.systemDefaultRegistry is put before it.
  repository: drover
  # Empty means the chart's appVersion.
  tag: ""
  # imagePullPolicy, as in Fleet's chart, wins over this.
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One replica leads. All take webhooks, and up to 16 share the clusters that are pushed to.
replicas: 1

# The APIs to serve.
controllers:
  # fleet.cattle.io
  fleet: true
  # helm.cattle.io. Turn it off where k3s, RKE2 or helm-controller keeps serving HelmCharts.
  helmchart: true

crds:
  # The server installs and upgrades the CRDs. Turn this off when the chart drover-crd does.
  install: true

bootstrap:
  # Create fleet-local, with a Cluster for the management cluster itself. That takes cluster-admin.
  # Turned off later, the server keeps that right for as long as the Cluster exists. With helm template, set rbac.forceClusterAdmin for that.
  enabled: true
  # That Cluster's agentNamespace, where its service accounts are.
  agentNamespace: ""

gitops:
  # Serve GitRepos.
  enabled: true
# Lines for the ConfigMap known-hosts, besides the published keys of GitHub, GitLab, Bitbucket and Azure DevOps.
additionalKnownHosts: []
# Accept any SSH host key of a Git server.
insecureSkipHostKeyChecks: false

# How many clusters, or what percentage, one retargeting may take a release off without confirmation. Empty means any.
maxRemovals: ""

# Where agents reach this cluster's API server, and its CA in PEM. Without a CA they trust their system's roots.
# Without an address they get the pod's own, which only this cluster can reach.
apiServerURL: ""
apiServerCA: ""
# Rancher passes this. It has no effect: agents trust apiServerCA, or without one their system's roots.
agentTLSMode: ""

helmchart:
  # Serve the HelmCharts whose managed-by annotation has this name. Empty means helm-controller.
  controllerName: ""
  # Serve the HelmCharts of this namespace only.
  namespace: ""
  # The ClusterRole that charts are installed with. Empty means cluster-admin.
  jobClusterRole: ""

rbac:
  create: true
  # Bind cluster-admin although no controller above needs it, for a Cluster fleet-local/local that you made without a kubeconfig.
  forceClusterAdmin: false
  # With controllers.fleet, create the ClusterRoles drover-view and drover-edit, to bind for people in a workspace.
  userRoles: true
serviceAccount:
  create: true
  # Empty means the name of the Deployment.
  name: ""
  annotations: {}

# Run on a control-plane node's own network, to serve bootstrap HelmCharts before there is a pod network.
hostNetwork: false
# With hostNetwork, the API server's address on that node. An empty host keeps the Service's address.
hostAPIServer:
  host: 127.0.0.1
  port: 6443

# The port of the probes, /metrics and webhooks. With hostNetwork it must be free on the node.
port: 8080
service:
  type: ClusterIP
  port: 80
  annotations: {}

# These two need the Prometheus Operator's CRDs.
metrics:
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  prometheusRule:
    enabled: false
    labels: {}
  # A ConfigMap with the Grafana dashboard, and the label by which Grafana's sidecar finds it.
  dashboard:
    enabled: false
    # Defaults to the release's. Rancher's monitoring reads cattle-dashboards.
    namespace: ""
    labels: {grafana_dashboard: "1"}
  # Also serve Fleet's metrics, such as fleet_bundle_state. They add seven series for each deployment.
  fleetNames: false

# Each chart is loaded and rendered in a child process, which is stopped at these limits.
render:
  timeout: 30s
  # The children together may take one and a half times this, so leave room for it in resources.limits.memory.
  memory: 512Mi

# The timings of the election among replicas, and of the Leases by which they share the clusters.
leaderElection:
  leaseDuration: 30s
  renewDeadline: 25s
  retryPeriod: 10s

# text or json
logFormat: text
debug: false
# Serve /debug/pprof on the port above, without a login.
pprof: false

# Programs that give short-lived logins to managed clusters and registries. Each entry is as in the file for
# --credential-providers, which docs/guides/clusters.md describes. They are stored in a ConfigMap, so put no secret here.
credentialProviders: []
# The image has no such program, and no shell or C library. With credentialProviders, this volume is mounted at /providers.
credentialPrograms:
  # Any volume source, such as {image: {reference: ...}}. Empty means an emptyDir.
  volume: {}
  # Containers that fill it. Each gets the same mount, and the securityContext of Drover's container.
  initContainers: []

# A proxy for chart sources, Git hosts and downstream clusters, and the addresses that go without it.
proxy: ""
noProxy: 127.0.0.0/8,10.0.0.0/8,172.16.0.0/12,192.168.0.0/16,.svc,.cluster.local

resources:
  requests:
    cpu: 100m
    memory: 256Mi
  limits:
    memory: 2Gi
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
# Empty spreads the replicas over nodes. With hostNetwork the pod keeps to the control plane, unless this has a nodeAffinity.
affinity: {}
podLabels: {}
podAnnotations: {}
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

global:
  cattle:
    systemDefaultRegistry: ""
    imagePullSecrets: []
