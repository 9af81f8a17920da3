{{/* It starts with a letter and has no dot, as a Service's name must, and leaves room for a suffix. */}}
{{- define "nodeherd.name" -}}
{{- $name := ternary .Release.Name (print "nodeherd-" .Release.Name) (hasPrefix "nodeherd" .Release.Name) -}}
{{- $name | replace "." "-" | trunc 50 | trimAll "-" -}}
{{- end }}

{{/* A server outside a chart owns nodeherd-registration and nodeherd-annotations, and may delete the first. */}}
{{- define "nodeherd.webhook" -}}
{{ include "nodeherd.name" . }}-node-registration
{{- end }}

{{- define "nodeherd.validatingWebhook" -}}
{{ include "nodeherd.name" . }}-object-review
{{- end }}

{{/* Not empty if the server follows the CRDs. An upgrade with --reuse-values may lack the value. */}}
{{- define "nodeherd.crds" -}}
{{- if dig "enabled" true (.Values.crds | default dict) }}yes{{ end -}}
{{- end }}

{{- define "nodeherd.url" -}}
{{- $port := int .Values.service.port -}}
https://{{ include "nodeherd.name" . }}.{{ .Release.Namespace }}.svc{{ if ne $port 443 }}:{{ $port }}{{ end }}
{{- end }}

{{- define "nodeherd.labels" -}}
app.kubernetes.io/name: nodeherd
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* The metadata of an object, given (list $ NAME). */}}
{{- define "nodeherd.metadata" -}}
{{ include "nodeherd.clusterMetadata" . }}
  namespace: {{ (first .).Release.Namespace | quote }}
{{- end }}

{{- define "nodeherd.clusterMetadata" -}}
metadata:
  name: {{ last . | quote }}
  labels:
    {{- include "nodeherd.labels" (first .) | nindent 4 }}
{{- end }}

{{/* One argument of a container. The kubelet would expand $(NAME) in it. */}}
{{- define "nodeherd.arg" -}}
{{ . | replace "$" "$$" | quote }}
{{- end }}

{{/* What both pods have, given (list $ VALUES). */}}
{{- define "nodeherd.pod" -}}
enableServiceLinks: false
{{- if (last .).hostNetwork }}
hostNetwork: true
dnsPolicy: ClusterFirstWithHostNet
{{- end }}
securityContext:
  # It names no user: the image does, and OpenShift admits only one of its own choosing.
  runAsNonRoot: true
  {{- if (last .).needsGroup }}
  # The group that may read its Secrets. OpenShift picks one by itself.
  fsGroup: 65532
  {{- end }}
  seccompProfile: {type: RuntimeDefault}
nodeSelector: {{ (last .).nodeSelector | toJson }}
{{- with (last .).priorityClassName }}
priorityClassName: {{ . | quote }}
{{- end }}
{{- with (first .).Values.imagePullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
{{- end }}

{{/* What both containers have, given (list $ VALUES). */}}
{{- define "nodeherd.container" -}}
image: {{ (first .).Values.image | required "no image is published: run `cargo xtask image` or build the Dockerfile, and pass --set image=YOUR_BUILD" | quote }}
imagePullPolicy: {{ (first .).Values.imagePullPolicy }}
resources: {{ (last .).resources | toJson }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* A policy's binding, given (list $ NAME). */}}
{{- define "nodeherd.binding" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "nodeherd.clusterMetadata" . }}
spec:
  policyName: {{ last . | quote }}
  validationActions: [Deny]
{{- end }}

{{/* A service account with the ClusterRole of the same name, given (list $ NAME). */}}
{{- define "nodeherd.account" -}}
apiVersion: v1
kind: ServiceAccount
{{ include "nodeherd.metadata" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "nodeherd.clusterMetadata" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ last . | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ last . | quote }}, namespace: {{ (first .).Release.Namespace | quote }}}
{{- end }}

{{- define "nodeherd.operationsNamespace" -}}
{{ (.Values.operations).namespace | default "kube-system" }}
{{- end }}
