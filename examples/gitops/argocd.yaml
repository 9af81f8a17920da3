# Two Argo CD applications: the server, and the files that it keeps in force. ../crds has the same with CRDs.
# The objects' repository has the files kustomization, read-only-rights and wait from here, beside nodes/.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: nodeherd, namespace: argocd}
spec:
  project: default
  destination: {server: "https://kubernetes.default.svc", namespace: nodeherd}
  source:
    repoURL: https://git.example.com/nodeherd.git
    targetRevision: main
    path: deploy/chart
    helm:
      valuesObject:
        image: registry.example.com/nodeherd:0.1.0
        crds: {enabled: false}
        existingConfigMap: node-objects
        prune: true
  # The server keeps the webhook's CA bundle itself.
  ignoreDifferences:
    - group: admissionregistration.k8s.io
      kind: MutatingWebhookConfiguration
      jqPathExpressions: [".webhooks[]?.clientConfig.caBundle"]
  syncPolicy:
    automated: {}
    syncOptions: [CreateNamespace=true, RespectIgnoreDifferences=true]
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: node-objects, namespace: argocd}
spec:
  project: default
  destination: {server: "https://kubernetes.default.svc", namespace: nodeherd}
  source:
    repoURL: https://git.example.com/platform.git
    targetRevision: main
    path: .
  syncPolicy:
    automated: {}
