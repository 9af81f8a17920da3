# Required. No image is published: build one with `cargo xtask image` or the Dockerfile, and name it here.
image: ""
imagePullPolicy: IfNotPresent
# Names of Secrets.
imagePullSecrets: []

# What nodeherd calls this cluster. A Cluster object among the objects must have this name.
cluster: local
# The name under which the server claims the cluster. The default is NAMESPACE/RELEASE.
installation: ""

crds:
  # Follow the NodeGroups, NodeRules and NodeOperations in this cluster's API.
  enabled: true
  # Install their CRDs, and upgrade them. An uninstall leaves them, with the objects.
  install: true

operations:
  # Run NodeOperations. The server then makes privileged pods, so whoever may write one is root on every Node.
  enabled: false
  # The namespace for those pods. It has to exist, and to admit privileged ones.
  namespace: kube-system

autoscaler:
  # Answer the cluster autoscaler's externalgrpc provider. It needs a database, which keeps the certificates.
  enabled: false
  # The port of the Service and of the pod.
  port: 8086

# What only an admin declares, such as a Cluster with its driver. Groups and rules may stand here too.
# The text of a file of objects: --set-file objects=groups.yaml, or a block (`objects: |`).
# It is text because Helm would turn a label value such as 1.10 into the number 1.1.
objects: ""
# A ConfigMap of your own, in place of `objects`. Its keys must end in .yaml, .yml or .json.
existingConfigMap: ""
# Delete the groups and rules that these files once had and now lack, and take their keys off the Nodes.
prune: false

# A PostgreSQL database, so that the store outlives the pod. Give one of the two, and a key.
database:
  url: ""
  # A Secret of your own, with the URL under the key `url`.
  existingSecret: ""
  # A Secret with the authority of the database's certificate under the key `ca.crt`, unless that is a public one.
  caSecret: ""

# The key file that encrypts the credentials in that database. Give one of the two.
key:
  # Its text: openssl rand -base64 32 > nodeherd.key, then --set-file key.text=nodeherd.key
  text: ""
  # A Secret of your own, with that text under the key `nodeherd.key`.
  existingSecret: ""

# More than one needs a database.
replicas: 1

server:
  # Where it serves HTTPS. In an IPv6 cluster, write "[::]".
  address: 0.0.0.0
  # The control plane of a private GKE cluster reaches pods only on this port and on 443.
  port: 10250
  # Use the node's network, as where pods have none yet. The kubelet has port 10250 there, so set another.
  hostNetwork: false
  # A Secret of type kubernetes.io/tls, valid for the Service's name. Without one, each pod makes its own
  # certificate, which does for the webhook but not for clients of several replicas.
  tlsSecret: ""
  logLevel: info
  extraArgs: []
  resources:
    requests: {cpu: 10m, memory: 64Mi}
  # Besides those for the gate and the control plane. Add one if every node carries a group's taint.
  tolerations: []
  nodeSelector: {kubernetes.io/os: linux}
  affinity: {}
  priorityClassName: ""

service:
  port: 443

webhook:
  # Also that which warns kubectl's user of what a change to an object will do. That one always fails open.
  enabled: true
  # While the server does not answer, nodes register untainted (Ignore) or not at all (Fail).
  # Fail needs one of the next two, so that the nodes that can run the server can always register.
  failurePolicy: Ignore
  # Names of Nodes that never pass through the webhook.
  exemptNodes: []
  # Only Nodes that register with labels that match this pass through it.
  objectSelector: {}

agent:
  enabled: false
  # Seconds between two checks.
  every: 60
  # Read a Trusted Boot node's role from its EFI variables, which mounts the host's /sys/firmware.
  efiBootState: false
  hostNetwork: false
  resources:
    requests: {cpu: 1m, memory: 16Mi}
  nodeSelector: {kubernetes.io/os: linux}
  priorityClassName: ""
