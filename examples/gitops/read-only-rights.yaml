# An account with which a pull request can plan, and a pipeline can wait. It can change nothing.
apiVersion: v1
kind: ServiceAccount
metadata: {name: nodeherd-reader, namespace: nodeherd}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: nodeherd-reader}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
  # Where a server follows the CRDs, a plan compares the files with these objects.
  - {apiGroups: [nodeherd.io], resources: [nodegroups, noderules, nodeoperations], verbs: [list]}
  # Optional: with it, a plan checks which cluster this is.
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
  # Optional: with these, a plan shows what it does to pods. They also let the account read the environment
  # variables that are written out in pod specs.
  - {apiGroups: [""], resources: [pods, replicationcontrollers], verbs: [list]}
  - {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets, replicasets], verbs: [list]}
  - {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [list]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes, namespaces], verbs: [list]}
  - {apiGroups: [storage.k8s.io], resources: [csinodes], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: nodeherd-reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodeherd-reader}
subjects:
  - {kind: ServiceAccount, name: nodeherd-reader, namespace: nodeherd}
