# What `cargo xtask demo --keep` starts from.
apiVersion: nodeherd.io/v1
kind: NodeGroup
metadata: {name: web}
spec:
  nodes: ["web-*"]
  nodeLabels: {workload: web, example.com/proxy: v1}
  rollout: {batch: 100%, interval: 0s}
---
apiVersion: nodeherd.io/v1
kind: NodeGroup
metadata: {name: gpu}
spec:
  selector: accelerator=nvidia
  priority: 10
  nodeLabels: {workload: gpu, example.com/driver: "550"}
  controllerLabels: {node-role.kubernetes.io/gpu: ""}
  nodeTaints: ["dedicated=gpu:NoSchedule"]
---
apiVersion: nodeherd.io/v1
kind: NodeGroup
metadata: {name: batch}
spec:
  selector: capacity=spot
  nodeLabels: {workload: batch, example.com/queue: default}
  nodeTaints: ["spot:PreferNoSchedule"]
---
apiVersion: nodeherd.io/v1
kind: NodeGroup
metadata: {name: database}
spec:
  selector: disk=nvme,accelerator!=nvidia
  nodeLabels: {workload: database}
  nodeTaints: ["dedicated=database:NoSchedule"]
---
apiVersion: nodeherd.io/v1
kind: NodeRule
metadata: {name: fell-back}
spec:
  selector: kairos.io/boot-state in (passive, recovery)
  nodeTaints: ["example.com/fell-back:NoSchedule"]
  leaveAfter: 0s
