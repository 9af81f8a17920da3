{{- $name := include "nodeherd.name" . -}}
{{ include "nodeherd.account" (list . $name) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "nodeherd.clusterMetadata" (list . $name) }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
  # A cluster is known by the UID of this namespace.
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
  # To judge what a change does to pods.
  - {apiGroups: [""], resources: [pods, replicationcontrollers], verbs: [list]}
  - {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets, replicasets], verbs: [list]}
  - {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [list]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes, namespaces], verbs: [list]}
  - {apiGroups: [storage.k8s.io], resources: [csinodes], verbs: [list]}
  # To drain a Node within its pods' budgets.
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  {{- if .Values.webhook.enabled }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ include "nodeherd.webhook" . | quote }}]
    verbs: [get, patch]
  {{- end }}
  {{- if include "nodeherd.crds" . }}
  # It cannot change a spec, nor approve one.
  - {apiGroups: [nodeherd.io], resources: [nodegroups, noderules, nodeoperations], verbs: [list, watch]}
  - {apiGroups: [nodeherd.io], resources: [nodegroups/status, noderules/status, nodeoperations/status], verbs: [patch]}
  # To tell the deletion of a CRD from that of its objects.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [nodegroups.nodeherd.io, noderules.nodeherd.io, nodeoperations.nodeherd.io]
    verbs: [get]
  {{- if .Values.webhook.enabled }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [{{ include "nodeherd.validatingWebhook" . | quote }}]
    verbs: [get, patch]
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "nodeherd.clusterMetadata" (list . $name) }}
  namespace: kube-system
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [nodeherd], verbs: [get, patch]}
  # RBAC cannot confine `create` to a name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "nodeherd.clusterMetadata" (list . $name) }}
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name | quote }}, namespace: {{ .Release.Namespace | quote }}}
{{- if (.Values.operations).enabled }}
{{- $namespace := include "nodeherd.operationsNamespace" . }}
---
# Whoever can make a privileged pod is root on every Node.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "nodeherd.clusterMetadata" (list . (print $name "-operations")) }}
  namespace: {{ $namespace | quote }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "nodeherd.clusterMetadata" (list . (print $name "-operations")) }}
  namespace: {{ $namespace | quote }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ print $name "-operations" | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name | quote }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
