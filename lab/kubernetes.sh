#!/usr/bin/env bash
# A throwaway Kubernetes cluster with real kubelets, inside namespaces that have no route out.
#   kubernetes.sh up [apiserver flags]            etcd, apiserver, scheduler, controller-manager
#   kubernetes.sh add-node NAME [kubelet flags]   containerd and kubelet; repeat to restart them
#   kubernetes.sh stop-node NAME
#   kubernetes.sh on-node NAME COMMAND...         become COMMAND, on that node
#   kubernetes.sh kubectl ARGS...
#   kubernetes.sh run COMMAND...                  become COMMAND, in the control plane's network
#   kubernetes.sh down                            end everything and delete $LAB
# Needs root, cgroup v1 or hybrid, and in $LAB/bin or on PATH: etcd, the Kubernetes programs,
# containerd, ctr, runc, ip, openssl and a static busybox.
# Pods can use the image lab.local/busybox:1. They get no network, but may use their node's.
set -euo pipefail
SELF=$(realpath "$0")
# shellcheck source=lab/common.sh
source "${SELF%/*}/common.sh"
export LAB=${LAB:-${TMPDIR:-/tmp}/nodeherd-kubernetes}
export PATH=$LAB/bin:$PATH
# There is no kube-proxy, so the API server itself listens at the address and port of its Service.
NET=10.77.0 API=https://10.77.0.1:443 SERVICE=10.78.0.1

# --- Boxes: one for the control plane and one for each node. Killing a box's init ends all of it.

# box DIR FUNCTION ARGS...: FUNCTION becomes pid 1 of new net, mount, pid, uts and ipc namespaces.
box() {
  local dir=$1
  shift
  rm -f "$dir/pid"
  LAB_BOX=$dir setsid unshare -nmpuif "$SELF" _init "$@" </dev/null &>"$dir/init.log" 9<&- &
  await test -s "$dir/pid"
}

_init() {
  local host_pid dir
  read -r host_pid _ </proc/self/stat # /proc is still the host's here
  mount -t proc proc /proc
  for dir in /run /var/lib /var/log; do mount -t tmpfs lab "$dir"; done
  ip link set lo up
  echo "$host_pid" >"$LAB_BOX/pid"
  "$@"
  wait
}

# Prints the host pid of a box's init, but only while that pid is still the one we started.
pid_of() {
  local pid
  pid=$(cat "$1/pid" 2>/dev/null) && grep -qzxF "LAB_BOX=$1" "/proc/$pid/environ" 2>/dev/null && echo "$pid"
}

stop() {
  local pid
  pid=$(pid_of "$1") || return 0
  kill -KILL "$pid"
  await test ! -e "/proc/$pid/ns/net"
}

run() {
  local pid
  pid=$(pid_of "$LAB") || die "not up"
  exec nsenter -t "$pid" -n -- "$@"
}

on_node() {
  local pid
  pid=$(pid_of "$LAB/nodes/${1:?node name}") || die "$1 is not up"
  exec nsenter -t "$pid" -n -m -p -- "${@:2}"
}

kc() { (run kubectl --kubeconfig "$LAB/pki/admin.conf" --cache-dir "$LAB/cache" "$@"); }

# --- The control plane

certificate() { # FILE SUBJECT [openssl flags]
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 -subj "$2" \
    -keyout "$LAB/pki/$1.key" -out "$LAB/pki/$1.crt" "${@:3}" 2>>"$LAB/openssl.log"
}

identity() { # FILE SUBJECT [SAN]: key, certificate and kubeconfig
  local file=$LAB/pki/$1
  certificate "$1" "$2" -CA "$LAB/pki/ca.crt" -CAkey "$LAB/pki/ca.key" \
    -addext basicConstraints=CA:FALSE ${3:+-addext "subjectAltName=$3"}
  cat >"$file.conf" <<END
{"apiVersion":"v1","kind":"Config","current-context":"lab",
 "clusters":[{"name":"lab","cluster":{"server":"$API","certificate-authority":"$LAB/pki/ca.crt"}}],
 "users":[{"name":"lab","user":{"client-certificate":"$file.crt","client-key":"$file.key"}}],
 "contexts":[{"name":"lab","context":{"cluster":"lab","user":"lab"}}]}
END
}

control_plane() {
  cd "$LAB"
  ip link add br0 type bridge
  ip addr add $NET.1/24 dev br0
  ip addr add $SERVICE/32 dev br0
  ip link set br0 up
  etcd --data-dir=etcd --unsafe-no-fsync --heartbeat-interval=10 --election-timeout=100 \
    --listen-client-urls=http://127.0.0.1:2379 --advertise-client-urls=http://127.0.0.1:2379 &>etcd.log &
  kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address=$NET.1 \
    --secure-port=443 --enable-aggregator-routing --service-cluster-ip-range=10.78.0.0/24 --authorization-mode=Node,RBAC \
    --allow-privileged --enable-admission-plugins=NodeRestriction --client-ca-file=pki/ca.crt \
    --tls-cert-file=pki/server.crt --tls-private-key-file=pki/server.key --service-account-issuer=$API \
    --service-account-key-file=pki/server.crt --service-account-signing-key-file=pki/server.key \
    --kubelet-client-certificate=pki/admin.crt --kubelet-client-key=pki/admin.key \
    --kubelet-preferred-address-types=InternalIP "$@" &>apiserver.log &
  await kubectl --kubeconfig pki/admin.conf --cache-dir cache get --raw /readyz
  local common=(--kubeconfig=pki/admin.conf --leader-elect=false --secure-port=0)
  kube-scheduler "${common[@]}" &>scheduler.log &
  kube-controller-manager "${common[@]}" --root-ca-file=pki/ca.crt \
    --flex-volume-plugin-dir="$LAB/flex" &>controller-manager.log &
}

up() {
  claim
  lock -s
  mkdir "$LAB/pki" "$LAB/nodes"
  certificate ca /CN=lab-ca
  identity server /CN=apiserver IP:$NET.1,IP:$SERVICE,IP:127.0.0.1
  identity admin /O=system:masters/CN=admin
  pod_image "$LAB/image" '["sleep","2147483647"]'
  box "$LAB" control_plane "$@"
  await kc get serviceaccount default
}

# --- Nodes

# Moves into a new child of each cgroup that we are in, so that outer limits still apply.
own_cgroups() {
  local controllers path dir own file mounts=()
  while IFS=: read -r _ controllers path; do
    dir=/sys/fs/cgroup/${controllers#name=}
    [[ $controllers ]] || dir=/sys/fs/cgroup/unified
    [[ -d $dir ]] || continue
    own=$dir${path%/}/nodeherd-node-$(<"$LAB_BOX/pid")
    echo "$own" >>"$LAB/cgroups"
    mkdir "$own"
    if [[ $controllers == cpuset ]]; then
      for file in cpus mems; do cat "$own/../cpuset.$file" >"$own/cpuset.$file"; done
    fi
    echo 0 >"$own/cgroup.procs"
    mounts+=("$dir:$controllers")
  done <<<"$(</proc/self/cgroup)"
  exec unshare -C "$SELF" _node "${mounts[*]}" "$@"
}

# Shows only the node's own cgroups, and keeps the kubelet away from the host's kernel settings.
confine() {
  local mount setting file
  umount -R /sys/fs/cgroup
  mount -t tmpfs lab /sys/fs/cgroup
  for mount in $1; do
    mkdir "${mount%:*}"
    case ${mount#*:} in
      '') mount -t cgroup2 lab "${mount%:*}" ;;
      *) mount -t cgroup -o "${mount#*:}" lab "${mount%:*}" ;;
    esac
  done
  # The kubelet insists on these values: it gets plain files, and the real ones are read-only.
  mount --bind -o ro /proc/sys /proc/sys
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    file=/run/${setting//\//.}
    echo "${setting#*=}" >"$file"
    mount --bind "$file" "/proc/sys/${setting%=*}"
  done
}

configure() {
  mkdir -p cni/bin cni/conf
  echo '{"cniVersion":"0.4.0","name":"lab","plugins":[{"type":"loopback"}]}' >cni/conf/lab.conflist
  # A network plug-in that does nothing but report an address.
  cat >cni/bin/loopback <<'END'
#!/bin/sh
cat >/dev/null
[ "$CNI_COMMAND" = DEL ] || echo '{"cniVersion":"0.4.0","supportedVersions":["0.3.1","0.4.0"],
  "interfaces":[{"name":"'$CNI_IFNAME'"}],"ips":[{"version":"4","interface":0,"address":"10.79.0.2/32"}]}'
END
  chmod +x cni/bin/loopback
  cat >containerd.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$POD_IMAGE"
restrict_oom_score_adj = true
disable_apparmor = true
cni = { bin_dir = "$PWD/cni/bin", conf_dir = "$PWD/cni/conf" }
END
  cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {x509: {clientCAFile: $LAB/pki/ca.crt}}
tlsCertFile: $LAB/pki/node-$1.crt
tlsPrivateKeyFile: $LAB/pki/node-$1.key
volumePluginDir: $PWD/flex
protectKernelDefaults: true
failSwapOn: false
makeIPTablesUtilChains: false
oomScoreAdj: 0
resolvConf: ""
evictionHard: {memory.available: 1Mi}
END
}

_node() {
  local cgroups=$1 name=$2 ip=$3
  shift 3
  cd "$LAB_BOX"
  hostname "$name"
  confine "$cgroups"
  configure "$name"
  containerd -c containerd.toml &>containerd.log &
  await test -S /run/containerd/containerd.sock
  await ctr -n k8s.io images import "$LAB/image.tar"
  await ip link show eth0
  ip addr add "$ip/24" dev eth0
  ip link set eth0 up
  ip route add $SERVICE dev eth0
  kubelet --config=kubelet.yaml --kubeconfig="$LAB/pki/node-$name.conf" --node-ip="$ip" "$@" &>kubelet.log ||
    touch exited
}

settled() {
  [[ ! -e $LAB/nodes/$1/exited ]] || return 0
  # A restarted node is still Ready from its last life, hence the look at the log.
  grep -q 'Successfully registered node' "$LAB/nodes/$1/kubelet.log" &&
    [[ $(kc get node "$1" -o 'jsonpath={.status.conditions[?(@.type=="Ready")].status}') == True ]]
}

add_node() {
  local name=${1:?node name} dir=$LAB/nodes/$1 number=2 pid
  shift
  pid_of "$LAB" >/dev/null || die "not up"
  lock -s
  stop "$dir"
  mkdir -p "$dir"
  rm -f "$dir/exited" "$dir/kubelet.log"
  # mkdir is atomic, so nodes can be added side by side.
  until [[ -s $dir/ip ]]; do
    ((number < 255)) || die "no address is left for $name"
    if mkdir "$LAB/ip-$number" 2>/dev/null; then echo $NET.$number >"$dir/ip"; fi
    number=$((number + 1))
  done
  identity "node-$name" "/O=system:nodes/CN=system:node:$name" "IP:$(<"$dir/ip")"
  box "$dir" own_cgroups "$name" "$(<"$dir/ip")" "$@"
  pid=$(<"$dir/pid")
  (run ip link add "v$pid" master br0 up type veth peer name eth0 netns "$pid")
  await settled "$name"
  [[ ! -e $dir/exited ]] || die "kubelet exited: $(grep -A4 'command failed' "$dir/kubelet.log")"
}

down() {
  local dir
  [[ -e $LAB/cgroups ]] || return 0 # not a directory that `up` claimed
  lock -x
  for dir in "$LAB"/nodes/* "$LAB"; do stop "$dir"; done
  release
}

case ${1:-} in
  up | down | run | _init | _node) "$@" ;;
  add-node) add_node "${@:2}" ;;
  stop-node) stop "$LAB/nodes/${2:?node name}" ;;
  on-node) on_node "${@:2}" ;;
  kubectl) kc "${@:2}" ;;
  *) usage ;;
esac
