# These come from the Secret of a ClusterRegistrationToken: pass its key "values" with --values.
# Without them the agent starts from the credential in the Secret fleet-agent, such as one that Fleet's agent left.
apiServerURL: ""
# PEM. Empty means the image's roots.
apiServerCA: ""
insecureSkipTLSVerify: false
token: ""
tokenName: ""
clusterNamespace: ""
systemRegistrationNamespace: cattle-fleet-clusters-system

# Join the Cluster whose spec.clientID is this. Empty means the UID of kube-system.
clientID: ""
# Labels for the Cluster, if joining creates it.
labels: {}

image:
  # global.cattle.systemDefaultRegistry is put before it.
  repository: drover
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One replica works, and the others stand by.
replicas: 1

rbac:
  # Bind cluster-admin: the agent installs whatever charts hold, roles and CRDs included.
  create: true
serviceAccount:
  create: true
  name: drover-agent
  annotations: {}

# Run on the node's own network, as when the agent is to install the pod network.
hostNetwork: false
# The port of the probes and /metrics. With hostNetwork it must be free on the node.
port: 8081

# Each chart is loaded and rendered in a child process, which is stopped at these limits.
render:
  timeout: 30s
  # The children together may take one and a half times this, so leave room for it in resources.limits.memory.
  memory: 512Mi

# The timings of the election among replicas. agent.leaderElection, as in Fleet's chart, wins over these.
leaderElection:
  leaseDuration: 30s
  renewDeadline: 25s
  retryPeriod: 10s

# text or json
logFormat: text
debug: false
# Serve /debug/pprof on the port above, without a login.
pprof: false

# Programs that give short-lived logins to the registries of charts. Each entry is as in the file for
# --credential-providers, which docs/guides/clusters.md describes. They are stored in a ConfigMap, so put no secret here.
credentialProviders: []
# The image has no such program, and no shell or C library. With credentialProviders, this volume is mounted at /providers.
credentialPrograms:
  # Any volume source, such as {image: {reference: ...}}. Empty means an emptyDir.
  volume: {}
  # Containers that fill it. Each gets the same mount, and the securityContext of Drover's container.
  initContainers: []

# A proxy for the management cluster and chart sources, and the addresses that go without it.
proxy: ""
noProxy: 127.0.0.0/8,10.0.0.0/8,172.16.0.0/12,192.168.0.0/16,.svc,.cluster.local

resources:
  requests:
    cpu: 50m
    memory: 128Mi
  limits:
    memory: 1536Mi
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
affinity: {}
podLabels: {}
podAnnotations: {}
extraEnv: []

global:
  cattle:
    systemDefaultRegistry: ""
