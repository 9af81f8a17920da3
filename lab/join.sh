#!/usr/bin/env bash
# Adds to a running lxd.sh lab a Kubernetes cluster that its containers can join with cloud-init.
#   join.sh up N DIR                          control plane and DHCP; image and profile on hosts h1..hN
#   join.sh user-data [LABELS [TAINTS]]       print user data with a new token; TAINTS is a YAML list
#   join.sh node HOST:NAME [LABELS [TAINTS]]  launch a container with it, and wait until it is Ready
#   join.sh kubectl ARGS...
# $LAB is that of lxd.sh, whose `down` ends this too. DIR is what node-image.sh made.
# Needs root, and in $LAB/bin or on PATH: etcd, the Kubernetes programs, dnsmasq and openssl.
# Pods can use the image lab.local/busybox:1, and need hostNetwork.
set -euo pipefail
SELF=$(realpath "$0")
# shellcheck source=lab/common.sh
source "${SELF%/*}/common.sh"
export LAB=${LAB:-${TMPDIR:-/tmp}/nodeherd-lxd}
export PATH=$LAB/bin:$PATH
LXD=${SELF%/*}/lxd.sh DIR=$LAB/kubernetes NET=10.77.0
ADMIN=$DIR/super-admin.conf

kc() { "$LXD" run kubectl --kubeconfig "$ADMIN" --cache-dir "$DIR/cache" "$@"; }

# --- The cluster

daemon() { setsid "$@" </dev/null &>"$1.log" & }

phase() { kubeadm init phase "$@" --config kubeadm.yaml &>>kubeadm.log || die "$(<kubeadm.log)"; }

# v1beta3 is the one version that every kubeadm from 1.30 to 1.34 reads.
configure() {
  cat >kubeadm.yaml <<END
apiVersion: kubeadm.k8s.io/v1beta3
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: $NET.1}
bootstrapTokens: [{token: unused.0000000000000000}]
nodeRegistration: {name: control, criSocket: "unix://$DIR/unused.sock"}
---
apiVersion: kubeadm.k8s.io/v1beta3
kind: ClusterConfiguration
kubernetesVersion: $(kubeadm version -o short)
controlPlaneEndpoint: $NET.1:6443
certificatesDir: $DIR/pki
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {x509: {clientCAFile: /etc/kubernetes/pki/ca.crt}}
featureGates: {KubeletInUserNamespace: true}
cgroupDriver: cgroupfs
failSwapOn: false
makeIPTablesUtilChains: false
# A full disk must not evict pods, or take the image that cannot be pulled again.
evictionHard: {memory.available: 1Mi}
imageGCHighThresholdPercent: 100
# A heartbeat every 2 s, so a node must miss ten in a row to be taken for dead.
nodeLeaseDurationSeconds: 8
END
  phase certs ca
  phase certs apiserver
  phase kubeconfig super-admin --kubeconfig-dir "$DIR"
}

control_plane() {
  local common=(--kubeconfig="$ADMIN" --leader-elect=false --secure-port=0)
  await kubectl --kubeconfig "$ADMIN" --cache-dir cache get --raw /readyz
  daemon kube-scheduler "${common[@]}"
  daemon kube-controller-manager "${common[@]}" --controllers='*,bootstrapsigner,tokencleaner' \
    --root-ca-file=pki/ca.crt --cluster-signing-cert-file=pki/ca.crt --cluster-signing-key-file=pki/ca.key \
    --node-monitor-grace-period=20s --node-monitor-period=1s --flex-volume-plugin-dir="$DIR/flex"
  # kubeadm 1.30 annotates the control plane's Node here, and this one has none.
  kubectl --kubeconfig "$ADMIN" --cache-dir cache create -f - <<<'{"apiVersion": "v1", "kind": "Node",
    "metadata": {"name": "control", "labels": {"kubernetes.io/hostname": "control"}}}'
  phase upload-config all --kubeconfig "$ADMIN"
  kubectl --kubeconfig "$ADMIN" --cache-dir cache delete node control
  # This makes cluster-info and the rights of joining nodes, and cannot be kept from making a token.
  phase bootstrap-token --kubeconfig "$ADMIN" --skip-token-print
  kubectl --kubeconfig "$ADMIN" --cache-dir cache -n kube-system delete secret bootstrap-token-unused
  await kubectl --kubeconfig "$ADMIN" --cache-dir cache get serviceaccount default
}

api_server() {
  daemon etcd --data-dir=etcd --unsafe-no-fsync --heartbeat-interval=10 --election-timeout=100 \
    --listen-client-urls=http://127.0.0.1:2379 --advertise-client-urls=http://127.0.0.1:2379
  daemon kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address=$NET.1 \
    --service-cluster-ip-range=10.96.0.0/12 --authorization-mode=Node,RBAC --enable-bootstrap-token-auth \
    --allow-privileged --enable-admission-plugins=NodeRestriction --client-ca-file=pki/ca.crt \
    --tls-cert-file=pki/apiserver.crt --tls-private-key-file=pki/apiserver.key \
    --service-account-issuer=https://$NET.1:6443 --service-account-key-file=pki/apiserver.crt \
    --service-account-signing-key-file=pki/apiserver.key
}

equip_host() { # HOST DIR
  lxc image import -q "$2/image.tar" "$1:" --alias node --alias node2
  lxc profile create -q "$1:node" </dev/null
  lxc profile edit "$1:node" <<END
devices:
  usr: {type: disk, readonly: "true", path: /usr, source: "$2/usr"}
  kubeadm: {type: disk, readonly: "true", path: /usr/local/bin/kubeadm, source: "$(real kubeadm)"}
  kubelet: {type: disk, readonly: "true", path: /usr/local/bin/kubelet, source: "$(real kubelet)"}
END
}

real() { realpath "$(command -v "$1")"; }

_up() {
  local count=$1 image=$2 i
  mkdir "$DIR"
  cd "$DIR"
  configure
  api_server
  daemon dnsmasq --keep-in-foreground --conf-file=/dev/null --user=root --pid-file= --log-facility=- \
    --port=0 --interface=br0 --no-ping --dhcp-range=$NET.50,$NET.254,infinite --dhcp-leasefile="$DIR/leases"
  for ((i = 1; i <= count; i++)); do equip_host "h$i" "$image"; done
  control_plane
  await grep -q 'DHCP, IP range' dnsmasq.log
}

# --- Nodes

user_data() {
  local id secret hash
  id=$(openssl rand -hex 3) secret=$(openssl rand -hex 8)
  hash=$(openssl x509 -in "$DIR/pki/ca.crt" -noout -pubkey | openssl pkey -pubin -outform der | sha256sum)
  kc -n kube-system create secret generic "bootstrap-token-$id" --type=bootstrap.kubernetes.io/token \
    --from-literal={token-id="$id",token-secret="$secret",expiration="$(date -u -d '5 min' +%FT%TZ)"} \
    --from-literal=usage-bootstrap-{authentication,signing}=true \
    --from-literal=auth-extra-groups=system:bootstrappers:kubeadm:default-node-token >/dev/null || return
  cat <<END
#cloud-config
write_files:
- path: /run/join.yaml
  permissions: "0600"
  content: |
    apiVersion: kubeadm.k8s.io/v1beta3
    kind: JoinConfiguration
    discovery:
      bootstrapToken:
        apiServerEndpoint: $NET.1:6443
        token: $id.$secret
        caCertHashes: ["sha256:${hash%% *}"]
    nodeRegistration:
      kubeletExtraArgs: {node-labels: "${1:-}"}
      taints: ${2:-[]}
runcmd:
- kubeadm join --config /run/join.yaml
END
}

node() {
  local instance=${1:?HOST:NAME} data
  data=$(user_data "${@:2}")
  "$LXD" run lxc launch -q "${instance%:*}:node" "$instance" -p default -p node \
    -c cloud-init.user-data="$data" </dev/null
  if ! (await kc get "node/${instance#*:}"); then
    die "$("$LXD" run lxc exec "$instance" -- cat /var/log/cloud-init-output.log </dev/null)"
  fi
  kc wait --for=condition=Ready --timeout=120s "node/${instance#*:}"
}

case ${1:-} in
  _up | node) "$@" ;;
  up) "$LXD" within "$SELF" _up "${2:?number of hosts}" "$(realpath "${3:?image directory}")" ;;
  user-data) user_data "${@:2}" ;;
  kubectl) kc "${@:2}" ;;
  *) usage ;;
esac
