apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: nodegroups.nodeherd.io
spec:
  group: nodeherd.io
  names:
    categories:
    - nodeherd
    kind: NodeGroup
    plural: nodegroups
    singular: nodegroup
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.nodes
      name: Nodes
      type: integer
    - jsonPath: .status.inStep
      name: In-Step
      type: integer
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: A set of worker nodes with one definition. A Node is in exactly one.
        properties:
          spec:
            description: A set of worker nodes with one definition. A Node is in exactly one.
            properties:
              autoscale:
                description: Whether the cluster autoscaler sets its size, within the bounds. nodeCount is then only the first size.
                type: boolean
              bootstrap:
                description: "Refused, but for `driver: existing`. An admin sets it on the Cluster, in the server's files."
                x-kubernetes-preserve-unknown-fields: true
              capacity:
                additionalProperties:
                  nullable: true
                  type: string
                description: What each Node has for pods, such as cpu and memory. By default it is learnt from a Node, the flavor or the profile.
                type: object
              cluster:
                description: A registered or declared cluster. By default it is that of the command.
                type: string
              controllerLabels:
                additionalProperties:
                  nullable: true
                  type: string
                description: Labels that a kubelet may not set, such as node-role.kubernetes.io/gpu.
                type: object
              dockerVolumeSize:
                description: Magnum's field, in GB. It is stored and returned, and sizes nothing.
                type: integer
              driver:
                description: "Refused, but for `driver: existing`. An admin sets it on the Cluster, in the server's files."
                x-kubernetes-preserve-unknown-fields: true
              flavorId:
                description: The size of its machines.
                type: string
              healing:
                description: When a machine counts as failed, and how soon another is tried.
                properties:
                  backoff:
                    description: "The first pause after a machine that did not come up. For example: 30s; 10m; 1h30m; never. The default is 10s."
                    type: string
                  conditions:
                    description: The conditions of a Node for which its machine is replaced, although it may be Ready.
                    items:
                      description: A condition of a Node, such as node-problem-detector reports.
                      properties:
                        for:
                          description: "How long that has to last. For example: 30s; 10m; 1h30m; never."
                          type: string
                        status:
                          description: "The status that is unhealthy. For example: True; False; Unknown."
                          type: string
                        type:
                          description: Such as KernelDeadlock.
                          type: string
                      type: object
                    type: array
                  joinTimeout:
                    description: "How long a new machine has to become a Ready Node. For example: 30s; 10m; 1h30m; never. The default is 20m."
                    type: string
                  unreadyTimeout:
                    description: "How long a Node may stay not Ready. For example: 30s; 10m; 1h30m; never. The default is 10m."
                    type: string
                type: object
              imageId:
                description: The image of its machines.
                type: string
              labels:
                additionalProperties:
                  nullable: true
                  type: string
                description: "Magnum's settings. They reach no Node: see nodeLabels."
                type: object
              leaveAfter:
                description: "How long a Node stays once its own labels stop matching. For example: 30s; 10m; 1h30m; 0s; never. The default is 10m."
                x-kubernetes-int-or-string: true
              machineLabels:
                description: Metadata for its machines, besides its labels.
                items:
                  description: An entry of a machine's metadata.
                  properties:
                    name:
                      description: Its key. Characters that Nova does not take become dashes.
                      type: string
                    triggerRollingOnUpdate:
                      description: Whether a change to it replaces the machines.
                      type: boolean
                    value:
                      description: Any text.
                      type: string
                  type: object
                type: array
              maxNodeCount:
                description: The upper bound of a resize. 0 is none.
                type: integer
              mergeLabels:
                description: Whether labels add to the cluster's rather than replace them.
                type: boolean
              minNodeCount:
                description: The lower bound of a resize. The default is 0.
                type: integer
              nodeAnnotations:
                additionalProperties:
                  nullable: true
                  type: string
                description: Annotations for its Nodes. They are always changed in place.
                type: object
              nodeCount:
                description: How many machines it keeps. If it is omitted, the size stays as it is.
                type: integer
              nodeLabels:
                additionalProperties:
                  nullable: true
                  type: string
                description: Labels that a kubelet may register with.
                type: object
              nodeTaints:
                description: Taints for its Nodes.
                items:
                  description: KEY[=VALUE]:EFFECT, or these fields. NoExecute evicts running pods.
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              nodes:
                description: Members by name. * and ? are wildcards.
                items:
                  type: string
                type: array
              priority:
                description: Among groups that claim one Node, the highest wins. The default is 0.
                type: integer
              role:
                description: Any text but master is a worker. The default is worker.
                type: string
              rollout:
                description: How a change reaches a group's Nodes and machines.
                properties:
                  batch:
                    description: How many Nodes are changed in place at a time. With none, all are.
                    x-kubernetes-int-or-string: true
                  drainTimeout:
                    description: "How long a drain may take. For example: 30s; 10m; 1h30m; 0s; never. The default is 2h."
                    x-kubernetes-int-or-string: true
                  forceDrain:
                    description: "Whether to go on after a drain has timed out: a machine is deleted with its pods, a Node is tainted, and an operation runs."
                    type: boolean
                  interval:
                    description: "The pause between two batches. For example: 30s; 10m; 1h30m; 0s; never."
                    x-kubernetes-int-or-string: true
                  maxAge:
                    description: "The age at which a machine is replaced: 1h or more. For example: 30s; 10m; 1h30m; 0s; never."
                    x-kubernetes-int-or-string: true
                  maxSurge:
                    description: How many machines there may be beyond the size. The default is 1.
                    x-kubernetes-int-or-string: true
                  maxUnavailable:
                    description: "The group's one budget: how far the Nodes in service may fall below its size, for whatever reason. With no surge to make room, 0 counts as 1. The default is 0."
                    x-kubernetes-int-or-string: true
                  strategy:
                    description: "How a change of labels or taints is carried out. One of: in-place; replace. The default is in-place."
                    type: string
                  windows:
                    description: When a Node may start to be taken out. With none, at any time. Healing and `node drain` do not wait for one.
                    items:
                      description: A maintenance window. A Node that has started in it is finished after it.
                      properties:
                        days:
                          description: The days on which it opens. With none, it opens every day.
                          items:
                            description: "For example: Mon; Sat."
                            type: string
                          type: array
                        duration:
                          description: "How long it stays open, up to 168h. For example: 30s; 10m; 1h30m; never."
                          type: string
                        start:
                          description: When it opens, such as "22:00".
                          type: string
                        timeZone:
                          description: "The zone of days and start. For example: UTC; Europe/Berlin. The default is UTC."
                          type: string
                      type: object
                    type: array
                type: object
              selector:
                description: "Members by label. For example: pool=gpu; pool in (a,b),!spot."
                x-kubernetes-preserve-unknown-fields: true
              spread:
                description: "What its machines are kept even over: `hosts`, `none`, or a host setting such as `user.rack`. For example: hosts; none; user.rack. The default is hosts."
                type: string
              target:
                description: "Where its machines run: a host, or @GROUP."
                type: string
            type: object
          status:
            default:
              observedGeneration: -1
            description: How it stands. Only the server writes this.
            properties:
              cluster:
                description: What the server calls this cluster.
                type: string
              conditions:
                description: Ready is True only once the Nodes carry this generation.
                items:
                  properties:
                    lastTransitionTime:
                      description: When its status last changed.
                      format: date-time
                      type: string
                    message:
                      description: Why, for people.
                      type: string
                    observedGeneration:
                      description: The generation that it is about.
                      type: integer
                    reason:
                      description: Why, in one word.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    type:
                      description: Ready, Reconciling, Stalled or Held.
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              holds:
                description: Why the spec is not in force.
                items:
                  properties:
                    approval:
                      description: The code for the annotation nodeherd.io/approve.
                      type: string
                    hazard:
                      description: The kind of harm, if that is why it is held.
                      type: string
                    message:
                      description: What the change would do, or what is wrong with it.
                      type: string
                  type: object
                type: array
              inStep:
                description: How many of those carry the spec that is in force, or have finished the operation.
                type: integer
              nodes:
                description: How many Nodes it has.
                type: integer
              observedGeneration:
                description: The generation that the server has last judged.
                type: integer
              specInForce:
                description: The spec that the Nodes follow, which is an earlier one while this is held or invalid.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              state:
                description: Ready, Reconciling, Paused, Held or Stalled.
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      scale:
        specReplicasPath: .spec.nodeCount
        statusReplicasPath: .status.nodes
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: noderules.nodeherd.io
spec:
  group: nodeherd.io
  names:
    categories:
    - nodeherd
    kind: NodeRule
    plural: noderules
    singular: noderule
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.nodes
      name: Nodes
      type: integer
    - jsonPath: .status.inStep
      name: In-Step
      type: integer
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: Keys that cut across groups. A Node matches by any of nodes, selector, groups and perNode.
        properties:
          spec:
            description: Keys that cut across groups. A Node matches by any of nodes, selector, groups and perNode.
            properties:
              cluster:
                description: A registered or declared cluster. By default it is that of the command.
                type: string
              groups:
                description: Matches the members of these groups.
                items:
                  type: string
                type: array
              includeControlPlane:
                description: Whether control-plane Nodes can match.
                type: boolean
              leaveAfter:
                description: "How long a Node keeps the keys once its own labels stop matching. For example: 30s; 10m; 1h30m; 0s; never. The default is 10m."
                x-kubernetes-int-or-string: true
              nodeAnnotations:
                additionalProperties:
                  nullable: true
                  type: string
                description: Annotations for the Nodes that match.
                type: object
              nodeLabels:
                additionalProperties:
                  nullable: true
                  type: string
                description: Labels, with any valid key.
                type: object
              nodeTaints:
                description: Taints for the Nodes that match.
                items:
                  description: KEY[=VALUE]:EFFECT, or these fields. NoExecute evicts running pods.
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              nodes:
                description: Matches by name. * and ? are wildcards.
                items:
                  type: string
                type: array
              perNode:
                additionalProperties:
                  description: What a rule gives to one Node alone.
                  properties:
                    nodeAnnotations:
                      additionalProperties:
                        nullable: true
                        type: string
                      description: Its annotations.
                      type: object
                    nodeLabels:
                      additionalProperties:
                        nullable: true
                        type: string
                      description: Its labels.
                      type: object
                    nodeTaints:
                      description: Its taints.
                      items:
                        description: KEY[=VALUE]:EFFECT, or these fields. NoExecute evicts running pods.
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                  type: object
                description: More Nodes that match, by name, each with nodeLabels, nodeAnnotations and nodeTaints of its own. Those go before the rule's.
                type: object
              selector:
                description: "Matches by label. For example: pool=gpu; pool in (a,b),!spot."
                x-kubernetes-preserve-unknown-fields: true
            type: object
          status:
            default:
              observedGeneration: -1
            description: How it stands. Only the server writes this.
            properties:
              cluster:
                description: What the server calls this cluster.
                type: string
              conditions:
                description: Ready is True only once the Nodes carry this generation.
                items:
                  properties:
                    lastTransitionTime:
                      description: When its status last changed.
                      format: date-time
                      type: string
                    message:
                      description: Why, for people.
                      type: string
                    observedGeneration:
                      description: The generation that it is about.
                      type: integer
                    reason:
                      description: Why, in one word.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    type:
                      description: Ready, Reconciling, Stalled or Held.
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              holds:
                description: Why the spec is not in force.
                items:
                  properties:
                    approval:
                      description: The code for the annotation nodeherd.io/approve.
                      type: string
                    hazard:
                      description: The kind of harm, if that is why it is held.
                      type: string
                    message:
                      description: What the change would do, or what is wrong with it.
                      type: string
                  type: object
                type: array
              inStep:
                description: How many of those carry the spec that is in force, or have finished the operation.
                type: integer
              nodes:
                description: How many Nodes it has.
                type: integer
              observedGeneration:
                description: The generation that the server has last judged.
                type: integer
              specInForce:
                description: The spec that the Nodes follow, which is an earlier one while this is held or invalid.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              state:
                description: Ready, Reconciling, Paused, Held or Stalled.
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: nodeoperations.nodeherd.io
spec:
  group: nodeherd.io
  names:
    categories:
    - nodeherd
    kind: NodeOperation
    plural: nodeoperations
    singular: nodeoperation
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.nodes
      name: Nodes
      type: integer
    - jsonPath: .status.inStep
      name: Done
      type: integer
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: Commands that run as root on Nodes, within each group's budget and windows. A Node matches by any of nodes, selector and groups.
        properties:
          spec:
            description: Commands that run as root on Nodes, within each group's budget and windows. A Node matches by any of nodes, selector and groups.
            properties:
              check:
                description: A command that exits with 0 if the Node needs the operation, and with 1 if not. It runs before any cordon.
                items:
                  type: string
                type: array
              cluster:
                description: A registered or declared cluster. By default it is that of the command.
                type: string
              drain:
                description: Whether the Node is cordoned and drained first. It counts against the budget in either case.
                type: boolean
              every:
                description: "How often a Node is checked again. With none, it runs once for each Node and spec. For example: 30s; 10m; 1h30m; never."
                type: string
              groups:
                description: Matches the members of these groups.
                items:
                  type: string
                type: array
              image:
                description: The image that the steps run in. It is required. The Node's own files are under /host.
                type: string
              includeControlPlane:
                description: Whether control-plane Nodes can match. They go first.
                type: boolean
              nodes:
                description: Matches by name. * and ? are wildcards.
                items:
                  type: string
                type: array
              reboot:
                description: Whether the Node is then rebooted. That is done once its boot ID has changed and it is Ready.
                type: boolean
              run:
                description: The command that does the work.
                items:
                  type: string
                type: array
              selector:
                description: "Matches by label. For example: pool=gpu; pool in (a,b),!spot."
                x-kubernetes-preserve-unknown-fields: true
              timeout:
                description: "How long each step may take. For example: 30s; 10m; 1h30m; never. The default is 30m."
                type: string
              verify:
                description: A command that exits with 0 once the Node is well. It is tried until the timeout.
                items:
                  type: string
                type: array
            type: object
          status:
            default:
              observedGeneration: -1
            description: How it stands. Only the server writes this.
            properties:
              cluster:
                description: What the server calls this cluster.
                type: string
              conditions:
                description: Ready is True only once the Nodes carry this generation.
                items:
                  properties:
                    lastTransitionTime:
                      description: When its status last changed.
                      format: date-time
                      type: string
                    message:
                      description: Why, for people.
                      type: string
                    observedGeneration:
                      description: The generation that it is about.
                      type: integer
                    reason:
                      description: Why, in one word.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    type:
                      description: Ready, Reconciling, Stalled or Held.
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              holds:
                description: Why the spec is not in force.
                items:
                  properties:
                    approval:
                      description: The code for the annotation nodeherd.io/approve.
                      type: string
                    hazard:
                      description: The kind of harm, if that is why it is held.
                      type: string
                    message:
                      description: What the change would do, or what is wrong with it.
                      type: string
                  type: object
                type: array
              inStep:
                description: How many of those carry the spec that is in force, or have finished the operation.
                type: integer
              nodes:
                description: How many Nodes it has.
                type: integer
              observedGeneration:
                description: The generation that the server has last judged.
                type: integer
              specInForce:
                description: The spec that the Nodes follow, which is an earlier one while this is held or invalid.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              state:
                description: Ready, Reconciling, Paused, Held or Stalled.
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
