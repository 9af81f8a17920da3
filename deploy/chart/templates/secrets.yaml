{{- $name := include "nodeherd.name" . }}
{{- /* An upgrade with --reuse-values has none of the defaults that came after the first install. */}}
{{- $database := .Values.database | default dict }}
{{- $key := .Values.key | default dict }}
{{- $hasDatabase := or $database.url $database.existingSecret }}
{{- $hasKey := or $key.text $key.existingSecret }}
{{- if and $database.url $database.existingSecret }}
{{- fail "set database.url or database.existingSecret, not both" }}
{{- end }}
{{- if and $key.text $key.existingSecret }}
{{- fail "set key.text or key.existingSecret, not both" }}
{{- end }}
{{- if and (gt (int .Values.replicas) 1) (not $hasDatabase) }}
{{- fail "replicas above 1 need a database to share; set database.url or database.existingSecret" }}
{{- end }}
{{- /* The chart makes no key: where it is rendered without a cluster, it would make another each time. */}}
{{- if and $hasDatabase (not $hasKey) }}
{{- fail "a database needs a key for its credentials; run `openssl rand -base64 32 > nodeherd.key`, keep that file, and pass --set-file key.text=nodeherd.key" }}
{{- end }}
{{- if and $hasKey (not $hasDatabase) }}
{{- fail "a key is of use only with a database, since the pod's own store ends with the pod" }}
{{- end }}
{{- with $database.url }}
{{- if not (regexMatch "^postgres(ql)?://" .) }}
{{- fail "database.url must start with postgres://" }}
{{- end }}
---
apiVersion: v1
kind: Secret
{{ include "nodeherd.metadata" (list $ (print $name "-database")) }}
data:
  url: {{ trim . | b64enc | quote }}
{{- end }}
{{- with $key.text }}
{{- range splitList "\n" . }}
{{- if not (regexMatch "^(#.*|[A-Za-z0-9+/]{43}=)?$" (trim .)) }}
{{- fail "each line of key.text must be 32 bytes in base64, as `openssl rand -base64 32` prints" }}
{{- end }}
{{- end }}
---
apiVersion: v1
kind: Secret
{{ include "nodeherd.metadata" (list $ (print $name "-key")) }}
  annotations:
    # The database outlives the release, and cannot be read without this.
    helm.sh/resource-policy: keep
data:
  nodeherd.key: {{ b64enc . | quote }}
{{- end }}
