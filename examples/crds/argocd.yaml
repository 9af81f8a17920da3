# Two Argo CD applications: nodeherd, and a directory nodes/ of NodeGroups and NodeRules.
# Argo CD shows their health once it has the script in deploy/argocd.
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
        cluster: prod
  # The server keeps these itself.
  ignoreDifferences:
    - group: admissionregistration.k8s.io
      kind: MutatingWebhookConfiguration
      jqPathExpressions: [".webhooks[]?.clientConfig.caBundle"]
    - group: admissionregistration.k8s.io
      kind: ValidatingWebhookConfiguration
      name: nodeherd-object-review
      jsonPointers: [/webhooks]
  syncPolicy:
    automated: {}
    syncOptions: [CreateNamespace=true, RespectIgnoreDifferences=true]
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: nodes, namespace: argocd}
spec:
  project: default
  destination: {server: "https://kubernetes.default.svc"}
  source:
    repoURL: https://git.example.com/platform.git
    targetRevision: main
    path: nodes
  syncPolicy:
    # A deleted object's keys leave the Nodes. nodeherd holds that if it would harm pods; see `nodeherd status`.
    automated: {prune: true}
    # The CRDs come with the other application.
    syncOptions: [SkipDryRunOnMissingResource=true]
    retry: {limit: 5}
