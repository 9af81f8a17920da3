{{- if include "nodeherd.crds" . }}
{{- /* Helm never upgrades what is in crds/, so they are templates. Each asks to be kept on uninstall. */}}
{{- if dig "install" true (.Values.crds | default dict) }}
{{ .Files.Get "files/crds.yaml" }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "nodeherd.clusterMetadata" (list . (print (include "nodeherd.name" .) "-view")) }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [nodeherd.io], resources: [nodegroups, noderules, nodeoperations], verbs: [get, list, watch]}
---
# Whoever has this can taint every Node, so it is bound to nobody and is no part of `edit`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "nodeherd.clusterMetadata" (list . (print (include "nodeherd.name" .) "-edit")) }}
rules:
  - apiGroups: [nodeherd.io]
    resources: [nodegroups, noderules]
    verbs: [get, list, watch, create, update, patch, delete]
  # To write one of these is to be root on every Node, which takes a role of your own.
  - {apiGroups: [nodeherd.io], resources: [nodeoperations], verbs: [get, list, watch]}
{{- if .Values.webhook.enabled }}
---
# The server fills in the webhook, whose path only it and the API server know.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
{{ include "nodeherd.clusterMetadata" (list . (include "nodeherd.validatingWebhook" .)) }}
{{- end }}
{{- end }}
