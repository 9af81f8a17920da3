# Teaches Argo CD the health of nodeherd's objects. List this directory under `components` of the
# kustomization that installs Argo CD.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator:
  - name: argocd-cm
    behavior: merge
    files:
      - resource.customizations.health.nodeherd.io_NodeGroup=health.lua
      - resource.customizations.health.nodeherd.io_NodeRule=health.lua
      - resource.customizations.health.nodeherd.io_NodeOperation=health.lua
