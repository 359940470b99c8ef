# Prometheus reads this file as it is. metrics.prometheusRule.enabled installs it as a PrometheusRule.
groups:
  - name: drover
    rules:
      - alert: DroverNotRunning
        expr: absent(drover_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Drover replica leads.
          description: Releases keep running, but no change reaches them. Look at the server's pods and its Leases in kube-system.
      - alert: DroverClusterUnreachable
        expr: max by (namespace, cluster) (drover_cluster_reachable) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Cluster {{ $labels.namespace }}/{{ $labels.cluster }} is out of reach.
          description: The Cluster's condition Reachable says why.
      - alert: DroverDeploymentsFailing
        expr: max by (kind, namespace, name) (drover_ready{kind=~"HelmOp|GitRepo", state="Failed"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} is failing."
          description: drover status {{ $labels.kind }}/{{ $labels.name }} -n {{ $labels.namespace }} names the clusters and the cause.
      - alert: DroverDeploymentsNotReady
        expr: max by (kind, namespace, name) (drover_ready{kind=~"HelmOp|GitRepo"}) == 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} has not been Ready for an hour."
          description: drover status {{ $labels.kind }}/{{ $labels.name }} -n {{ $labels.namespace }} says what it waits for.
      - alert: DroverHelmChartsNotReady
        expr: max by (kind, namespace, name) (drover_ready{kind="HelmChart"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} is not Ready."
          description: drover status {{ $labels.kind }}/{{ $labels.name }} -n {{ $labels.namespace }} gives the cause.
      - alert: DroverRotationFailed
        expr: max by (kind, namespace, name) (drover_ready{kind="Rotation", state="Failed"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} has failed."
          description: drover status {{ $labels.kind }}/{{ $labels.name }} -n {{ $labels.namespace }} gives the cause, and the clusters that have the old content.
      - alert: DroverRotationNotComplete
        expr: max by (kind, namespace, name) (drover_ready{kind="Rotation"}) == 0
        for: 1d
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} has not been complete for a day."
          description: drover status {{ $labels.kind }}/{{ $labels.name }} -n {{ $labels.namespace }} says what it waits for.
      - alert: DroverHelmOperationsFailing
        expr: sum by (operation) (increase(drover_helm_operations_total{result="error"}[15m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Helm's {{ $labels.operation }} keeps failing.
          description: drover status -A names the releases.
      - alert: DroverSourceFetchesFailing
        expr: sum by (kind) (increase(drover_source_fetches_total{result="error"}[15m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Fetches of kind {{ $labels.kind }} keep failing.
          description: A chart repository, registry or Git host is down, or refuses a login. Running releases stay as they are.
      - alert: DroverQueueBacklog
        expr: max by (queue) (drover_queue_depth) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Queue {{ $labels.queue }} has not been empty for half an hour.
          description: The server is short of CPU, an API server is slow, or Fleet is still running.
      - alert: DroverManagementWritesRefused
        expr: sum by (kind) (increase(drover_management_writes_refused_total[10m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The management cluster refuses writes of kind {{ $labels.kind }}.
          description: "Status may be stale. The log and the WriteRefused Events give the cause: an admission policy, a quota or a full etcd."
