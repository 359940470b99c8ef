{{- $v := .Values }}
apiVersion: apps/v1
kind: Deployment
metadata:
  # A namespace holds one credential, and so one agent.
  name: drover-agent
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "agent.labels" . | nindent 4 }}
spec:
  replicas: {{ int $v.replicas }}
  selector:
    matchLabels: {{- include "agent.selector" . | nindent 6 }}
  strategy:
    type: RollingUpdate
    {{- if $v.hostNetwork }}
    # A new pod cannot start beside the old one, whose port it needs.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  template:
    metadata:
      labels: {{- merge (include "agent.labels" . | fromYaml) ($v.podLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        # A connected agent does not look at the bootstrap Secret, so an upgrade that writes one restarts it.
        drover.io/bootstrap-revision: {{ if $v.token }}{{ quote .Release.Revision }}{{ else }}none{{ end }}
        {{- with $v.credentialProviders }}
        # The file is read at the start.
        drover.io/credential-providers: {{ toJson . | sha256sum | quote }}
        {{- end }}
        {{- with $v.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ $v.serviceAccount.name | quote }}
      enableServiceLinks: false
      {{- if $v.hostNetwork }}
      hostNetwork: true
      # The cluster's DNS needs the pod network.
      dnsPolicy: Default
      {{- end }}
      {{- with $v.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with $v.imagePullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ if kindIs "string" . }}{{ quote . }}{{ else }}{{ quote .name }}{{ end }}
        {{- end }}
      {{- end }}
      {{- with $v.podSecurityContext }}
      securityContext: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with $v.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- if or $v.hostNetwork $v.tolerations }}
      tolerations:
        {{- if $v.hostNetwork }}
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoSchedule}
        - {key: node.kubernetes.io/network-unavailable, operator: Exists}
        {{- end }}
        {{- with $v.tolerations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- end }}
      {{- with $v.affinity }}
      affinity: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- if $v.credentialProviders }}
      {{- include "agent.providerInitContainers" . | nindent 6 }}
      {{- end }}
      containers:
        - name: agent
          image: {{ include "agent.image" . | quote }}
          imagePullPolicy: {{ $v.image.pullPolicy | default "IfNotPresent" }}
          args:
            - agent
            - --listen=:{{ int $v.port }}
            - --log-format={{ $v.logFormat | default "text" }}
            {{- range $key, $value := $v.render }}
            - --render-{{ $key }}={{ $value }}
            {{- end }}
            {{- range $key, $value := merge dict (dig "agent" "leaderElection" dict $v.AsMap | default dict) ($v.leaderElection | default dict) }}
            - --leader-elect-{{ kebabcase $key }}={{ $value }}
            {{- end }}
            {{- if $v.credentialProviders }}
            - --credential-providers=/etc/drover/providers.yaml
            {{- end }}
            {{- if $v.debug }}
            - --debug
            {{- end }}
            {{- if $v.pprof }}
            - --pprof
            {{- end }}
          env:
            - {name: DROVER_AGENT_NAMESPACE, value: {{ quote .Release.Namespace }}}
            {{- with dig "resources" "limits" "memory" "" $v.AsMap }}
            # Go collects garbage more often as it nears this. The rest is left to the processes that render.
            - {name: GOMEMLIMIT, value: {{ include "agent.goMemoryLimit" . | quote }}}
            {{- end }}
            {{- with $v.proxy }}
            - {name: HTTP_PROXY, value: {{ quote . }}}
            - {name: HTTPS_PROXY, value: {{ quote . }}}
            - {name: NO_PROXY, value: {{ $v.noProxy | default "" | quote }}}
            {{- end }}
            {{- with $v.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: {{ int $v.port }}}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          {{- with $v.resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- with $v.securityContext }}
          securityContext: {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- if $v.credentialProviders }}
          volumeMounts:
            - {name: credential-providers, mountPath: /etc/drover, readOnly: true}
            - {name: credential-programs, mountPath: /providers, readOnly: true}
            # The programs may keep a cache.
            - {name: drover-tmp, mountPath: /tmp}
      volumes:
        - {name: drover-tmp, emptyDir: {sizeLimit: 64Mi}}
        {{- include "agent.providerVolumes" . | nindent 8 }}
      {{- end }}
