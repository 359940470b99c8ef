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
        expr: sum(drover_deployments{state="ErrApplied"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} deployments cannot be applied."
          description: drover status -A names them, with the cause.
      - alert: DroverDeploymentsNotReady
        expr: sum by (state) (drover_deployments{state=~"NotReady|WaitApplied|Modified"}) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} deployments are {{ $labels.state }}."
          description: drover status -A names them, with the cause.
      - alert: DroverHelmChartsNotReady
        expr: sum(drover_helmcharts{state="NotReady"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} HelmCharts are not Ready."
          description: drover status -A names them, with the cause.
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
