{{- $name := include "nodeherd.name" . -}}
{{- $hasDatabase := or (.Values.database).url (.Values.database).existingSecret -}}
{{- if and .Values.server.hostNetwork (eq (int .Values.server.port) 10250) }}
{{- fail "on the node's network the kubelet has port 10250; set server.port to a free one" }}
{{- end -}}
{{- $hasAutoscaler := (.Values.autoscaler).enabled -}}
{{- $autoscalerPort := int ((.Values.autoscaler).port | default 8086) -}}
{{- if and $hasAutoscaler (not $hasDatabase) }}
{{- fail "autoscaler.enabled needs a database, or each restart would void the autoscaler's certificate; set database.url" }}
{{- end -}}
apiVersion: v1
kind: Service
{{ include "nodeherd.metadata" (list . $name) }}
spec:
  selector:
    {{- include "nodeherd.labels" . | nindent 4 }}
    app.kubernetes.io/component: server
  ports:
    - {name: https, port: {{ int .Values.service.port }}, targetPort: https}
    {{- if $hasAutoscaler }}
    - {name: autoscaler, port: {{ $autoscalerPort }}, targetPort: autoscaler}
    {{- end }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "nodeherd.metadata" (list . $name) }}
spec:
  replicas: {{ int (.Values.replicas | default 1) }}
  {{- if $hasDatabase }}
  strategy: {type: RollingUpdate}
  {{- else }}
  # Pods that share no database each tell the API server to trust only their own certificate.
  strategy: {type: Recreate}
  {{- end }}
  selector:
    matchLabels:
      {{- include "nodeherd.labels" . | nindent 6 }}
      app.kubernetes.io/component: server
  template:
    metadata:
      labels:
        {{- include "nodeherd.labels" . | nindent 8 }}
        app.kubernetes.io/component: server
    spec:
      serviceAccountName: {{ $name | quote }}
      {{- $isOpenShift := .Capabilities.APIVersions.Has "security.openshift.io/v1" }}
      {{- $own := merge (dict "needsGroup" (and (or $hasDatabase .Values.server.tlsSecret) (not $isOpenShift))) .Values.server }}
      {{- include "nodeherd.pod" (list . $own) | nindent 6 }}
      affinity: {{ .Values.server.affinity | toJson }}
      {{- if gt (int .Values.replicas) 1 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "nodeherd.labels" . | nindent 14 }}
              app.kubernetes.io/component: server
      {{- end }}
      tolerations:
        # Only the server lifts the gate, so it has to start where every node is gated.
        - {key: startup-taint.cluster-autoscaler.kubernetes.io/nodeherd, operator: Exists}
        - {key: node-role.kubernetes.io/control-plane, operator: Exists}
        - {key: node-role.kubernetes.io/master, operator: Exists}
        {{- if (.Values.operations).enabled }}
        # An operation can drain the only Node that the server may run on.
        - {key: node.kubernetes.io/unschedulable, operator: Exists, effect: NoSchedule}
        {{- end }}
        {{- range .Values.server.tolerations }}
        - {{ toJson . }}
        {{- end }}
      containers:
        - name: server
          {{- include "nodeherd.container" (list . .Values.server) | nindent 10 }}
          args:
            - serve
            - --filename=/etc/nodeherd/objects
            - --in-cluster
            - --cluster={{ .Values.cluster }}
            - {{ include "nodeherd.arg" (print "--installation=" (.Values.installation | default (print .Release.Namespace "/" .Release.Name))) }}
            - --advertise-url={{ include "nodeherd.url" . }}
            - {{ include "nodeherd.arg" (printf "--listen-tls=%s:%d" .Values.server.address (int .Values.server.port)) }}
            - --log-level={{ .Values.server.logLevel }}
            - --no-install-policy
            {{- if .Values.webhook.enabled }}
            - --webhook-url={{ include "nodeherd.url" . }}
            - --webhook-configuration={{ include "nodeherd.webhook" . }}
            {{- end }}
            {{- if include "nodeherd.crds" . }}
            - --crds
            {{- if .Values.webhook.enabled }}
            - --validating-webhook-configuration={{ include "nodeherd.validatingWebhook" . }}
            {{- end }}
            {{- end }}
            {{- if .Values.server.tlsSecret }}
            - --tls-cert=/etc/nodeherd/tls/tls.crt
            - --tls-key=/etc/nodeherd/tls/tls.key
            {{- end }}
            {{- if (.Values.operations).enabled }}
            - --allow-operations
            - {{ include "nodeherd.arg" (print "--operations-namespace=" (include "nodeherd.operationsNamespace" .)) }}
            {{- end }}
            {{- if $hasAutoscaler }}
            - {{ include "nodeherd.arg" (printf "--autoscaler-listen=%s:%d" .Values.server.address $autoscalerPort) }}
            - --autoscaler-address={{ $name }}.{{ .Release.Namespace }}.svc:{{ $autoscalerPort }}
            {{- end }}
            {{- if .Values.prune }}
            - --prune
            {{- end }}
            {{- range .Values.server.extraArgs }}
            - {{ include "nodeherd.arg" . }}
            {{- end }}
          env:
            # A variable, so that a command run by `kubectl exec` finds the server's socket too.
            - {name: NODEHERD_DATA_DIR, value: /var/lib/nodeherd}
            {{- if $hasDatabase }}
            - name: NODEHERD_DATABASE_URL
              valueFrom:
                secretKeyRef:
                  name: {{ (.Values.database).existingSecret | default (print $name "-database") | quote }}
                  key: url
            - {name: NODEHERD_KEY_FILE, value: /etc/nodeherd/key/nodeherd.key}
            {{- end }}
            {{- if (.Values.database).caSecret }}
            - {name: PGSSLROOTCERT, value: /etc/nodeherd/database/ca.crt}
            {{- end }}
          ports:
            - {name: https, containerPort: {{ int .Values.server.port }}}
            {{- if $hasAutoscaler }}
            - {name: autoscaler, containerPort: {{ $autoscalerPort }}}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 5
          volumeMounts:
            - {name: data, mountPath: /var/lib/nodeherd}
            - {name: objects, mountPath: /etc/nodeherd/objects, readOnly: true}
            {{- if $hasDatabase }}
            # With no subPath, so that a key that is added to the Secret reaches a running pod.
            - {name: key, mountPath: /etc/nodeherd/key, readOnly: true}
            {{- end }}
            {{- if .Values.server.tlsSecret }}
            - {name: tls, mountPath: /etc/nodeherd/tls, readOnly: true}
            {{- end }}
            {{- if (.Values.database).caSecret }}
            - {name: database-ca, mountPath: /etc/nodeherd/database, readOnly: true}
            {{- end }}
      volumes:
        {{- if $hasDatabase }}
        - name: key
          secret:
            secretName: {{ (.Values.key).existingSecret | default (print $name "-key") | quote }}
            items: [{key: nodeherd.key, path: nodeherd.key}]
            defaultMode: 288 # 0440
        {{- end }}
        {{- with (.Values.database).caSecret }}
        - name: database-ca
          secret: {secretName: {{ . | quote }}, items: [{key: ca.crt, path: ca.crt}], defaultMode: 288}
        {{- end }}
        {{- with .Values.server.tlsSecret }}
        - name: tls
          secret: {secretName: {{ . | quote }}, defaultMode: 288}
        {{- end }}
        - name: data
          emptyDir: {}
        - name: objects
          configMap:
            name: {{ .Values.existingConfigMap | default (print $name "-objects") | quote }}
