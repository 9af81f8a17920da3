# Flux installs nodeherd, and then applies the directory nodes/ of the repository that it was bootstrapped from.
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: nodeherd, namespace: flux-system}
spec:
  interval: 1h
  url: https://git.example.com/nodeherd.git
  ref: {branch: main}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: nodeherd, namespace: flux-system}
spec:
  interval: 10m
  releaseName: nodeherd
  targetNamespace: nodeherd
  install: {createNamespace: true}
  chart:
    spec:
      chart: deploy/chart
      reconcileStrategy: Revision
      sourceRef: {kind: GitRepository, name: nodeherd}
  values:
    image: registry.example.com/nodeherd:0.1.0
    cluster: prod
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: nodes, namespace: flux-system}
spec:
  interval: 10m
  # Until the chart has installed the CRDs.
  retryInterval: 1m
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./nodes
  prune: true
  # It is Ready only once the Nodes carry every object, and fails while one is held.
  wait: true
  timeout: 10m
