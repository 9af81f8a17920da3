#!/usr/bin/env bash
# Real LXD and Incus daemons on one machine, inside namespaces that have no route out.
#   lxd.sh up N [cluster]     hosts h1..hN at https://10.77.0.(10+i):8443, standalone or as one cluster
#   lxd.sh run COMMAND...     become COMMAND, in the lab's network (lxc remotes h1..hN; cluster: h1)
#   lxd.sh within COMMAND...  the same, but whatever COMMAND leaves running ends with the lab
#   lxd.sh on I COMMAND...    run COMMAND on host I, where lxc and incus use that host's unix socket
#   lxd.sh down               end everything and delete $LAB
# $HOSTS says what the hosts run, in turn: lxd (the default), incus, or a list such as lxd,incus.
# Needs root, lxd, lxc, ip, pgrep and a static busybox. Other users must be able to enter $LAB.
# Incus hosts need incusd and incus, in $LAB/bin or on PATH: see incus.sh.
set -euo pipefail
SELF=$(realpath "$0")
# shellcheck source=lab/common.sh
source "${SELF%/*}/common.sh"
export LAB=${LAB:-${TMPDIR:-/tmp}/nodeherd-lxd}
export PATH=$LAB/bin:$PATH
# Keeps the clients away from the user's remotes and from the machine's own daemon.
export LXD_CONF=$LAB/client LXD_DIR=$LAB/none INCUS_CONF=$LAB/client INCUS_DIR=$LAB/none
unset LXD_SOCKET INCUS_SOCKET http_proxy https_proxy all_proxy HTTP_PROXY HTTPS_PROXY ALL_PROXY
NET=10.77.0

# --- Namespaces: an outer set with the bridge, and within it one set for each host.

# nest_cgroups NAME RECORD: moves into a new child of each of our cgroups, so outer limits still apply.
nest_cgroups() {
  local type dir options key parent file
  findmnt -rn -t cgroup,cgroup2 -o FSTYPE,TARGET,FS-OPTIONS | while read -r type dir options; do
    key=
    [[ $type == cgroup2 ]] || key=$(tr , '\n' <<<"$options" | grep -vxE 'r[ow]|xattr|clone_children' | paste -sd,)
    parent=$dir$(awk -F: -v key="$key" '$2 == key {print $3}' /proc/self/cgroup)
    mkdir "$parent/$1"
    echo "$parent/$1" >>"$2"
    if [[ $key == cpuset ]]; then
      for file in cpus mems; do cat "$parent/cpuset.$file" >"$parent/$1/cpuset.$file"; done
    fi
    echo $$ >"$parent/$1/cgroup.procs"
  done
}

# In new mount and cgroup namespaces: remounts so that only our own subtree is visible.
own_mounts() {
  local mounts type dir options
  mounts=$(findmnt -rn -t cgroup,cgroup2 -o FSTYPE,TARGET,FS-OPTIONS)
  umount -l /sys
  mount -t sysfs sysfs /sys
  if grep -q '^cgroup ' <<<"$mounts"; then mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup; fi
  while read -r type dir options; do
    mkdir -p "$dir"
    mount -t "$type" -o "$options" "$type" "$dir"
  done <<<"$mounts"
  mount -t tmpfs tmpfs /run
}

# What is left for a pid 1 to do.
reap() {
  while :; do
    sleep 3600 &
    wait
  done
}

_outer() {
  echo $$ >"$LAB/pid"
  nest_cgroups "nodeherd-lxd-$$" "$LAB/cgroups"
  exec unshare -n -m -p -u -i -C --kill-child --mount-proc "$SELF" _outer_init
}

_outer_init() {
  local file
  own_mounts
  # LXD looks up an image server by itself, and vsock ignores network namespaces: hide both ways out.
  for file in /etc/resolv.conf /dev/vsock /dev/vhost-vsock /dev/kvm; do
    [[ ! -e $file ]] || mount --bind /dev/null "$file"
  done
  ip link set lo up
  # Left to itself a bridge takes the lowest address among its ports, and changes it as containers start.
  ip link add br0 address 02:00:00:00:00:fe type bridge
  ip addr add $NET.1/24 dev br0
  ip link set br0 up
  touch "$LAB/ready"
  reap
}

# kind_of I: what host I runs.
kind_of() {
  local kinds
  IFS=, read -ra kinds <<<"${HOSTS:-lxd}"
  echo "${kinds[($1 - 1) % ${#kinds[@]}]}"
}

# liblxc starts from the cgroup of pid 1, so each host needs a pid 1 of its own.
_host() {
  nest_cgroups "h$1" /dev/null
  exec unshare -n -m -u -C -p --kill-child --mount-proc "$SELF" _host_init "$1" $$
}

_host_init() {
  own_mounts
  hostname "h$1"
  mkdir -p "$LAB/h$1"
  echo "$2" >"$LAB/h$1.pid"
  export LXD_DIR=$LAB/h$1 INCUS_DIR=$LAB/h$1
  case $(kind_of "$1") in
    lxd) lxd & ;;
    incus) incusd & ;;
    *) die "\$HOSTS takes lxd and incus" ;;
  esac
  reap
}

# Prints the host pid of the outer init, but only while its parent is still the one we started.
init_pid() {
  local pid child
  pid=$(cat "$LAB/pid" 2>/dev/null) && grep -qzxF "LAB=$LAB" "/proc/$pid/environ" 2>/dev/null || return
  # pgrep reads all of /proc, and this runs before every command.
  read -r -d ' ' child 2>/dev/null <"/proc/$pid/task/$pid/children" && echo "$child" && return
  pgrep -P "$pid"
}

run() {
  local pid
  pid=$(init_pid) || die "not up"
  exec nsenter -t "$pid" -n -- "$@"
}

# Runs a function of this script in all the outer namespaces.
enter() (
  pid=$(init_pid) || die "not up"
  while read -r cgroup; do echo 0 >"$cgroup/cgroup.procs"; done <"$LAB/cgroups"
  exec nsenter -t "$pid" -n -m -p -u -i -C --wd="$PWD" "$SELF" "$@" 9<&-
)

_on() {
  local pid
  pid=$(<"$LAB/h$1.pid")
  LXD_DIR=$LAB/h$1 LXD_CONF=$LAB/local INCUS_DIR=$LAB/h$1 INCUS_CONF=$LAB/local \
    nsenter -t "$pid" -n -m -u --pid="/proc/$pid/ns/pid_for_children" --wd="$PWD" "${@:2}"
}

# --- Hosts

image() {
  local root=$LAB/image/rootfs applet
  mkdir -p "$root"/{bin,sbin,etc,dev,proc,sys,run,tmp,root,usr/bin,usr/sbin,var/log}
  cp "$(command -v busybox)" "$root/bin/busybox"
  for applet in $(busybox --list-full); do [[ -e $root/$applet ]] || ln -s /bin/busybox "$root/$applet"; done
  echo '::respawn:/bin/sleep 86400' >"$root/etc/inittab"
  echo 'root:x:0:0::/root:/bin/sh' >"$root/etc/passwd"
  printf 'architecture: %s\ncreation_date: 1\n' "$(uname -m)" >"$LAB/image/metadata.yaml"
  tar -C "$LAB/image" -czf "$LAB/busybox.tar.gz" metadata.yaml rootfs
}

# client I ARGS...: runs the client of host I's own kind there.
client() {
  if [[ $(kind_of "$1") == incus ]]; then _on "$1" incus "${@:2}"; else _on "$1" lxc "${@:2}"; fi
}

# admin I ARGS...: runs one of its daemon's commands there.
admin() {
  if [[ $(kind_of "$1") == incus ]]; then _on "$1" incus admin "${@:2}"; else _on "$1" lxd "${@:2}"; fi
}

trust_token() {
  local name=(--name lab)
  [[ $(kind_of "$1") == lxd ]] || name=(lab)
  client "$1" config trust add -q "${name[@]}" | tail -1
}

start_host() {
  local i=$1 ip=$2
  setsid "$SELF" _host "$i" &>"$LAB/h$i.log" </dev/null &
  await test -s "$LAB/h$i.pid"
  ip link add "v$i" type veth peer name uplink netns "$(<"$LAB/h$i.pid")"
  ip link set "v$i" master br0 up
  _on "$i" ip -batch - <<END
link set lo up
link add br0 address 02:00:00:00:00:$(printf %02x "$i") type bridge
link set uplink master br0 up
addr add $ip/24 dev br0
link set br0 up
END
  await test -S "$LAB/h$i/unix.socket"
  admin "$i" waitready -t 120
}

_setup() {
  local count=$1 mode=$2 i ip token remote
  image
  for ((i = 1; i <= count; i++)); do
    ip=$NET.$((10 + i))
    start_host "$i" "$ip"
    if [[ $mode == cluster ]] && ((i > 1)); then
      token=$(client 1 cluster add -q "h$i" | tail -1)
      admin "$i" init --preseed <<<"cluster: {enabled: true, server_address: '$ip:8443', cluster_token: '$token'}"
      continue
    fi
    client "$i" config set core.https_address="$ip:8443" images.auto_update_interval=0
    client "$i" storage create -q default dir
    client "$i" profile device add -q default root disk path=/ pool=default
    client "$i" profile device add -q default eth0 nic nictype=bridged parent=br0 name=eth0
    [[ $mode != cluster ]] || client 1 cluster enable -q h1
    client "$i" image import -q "$LAB/busybox.tar.gz" --alias busybox
    # lxc sends a token in a field that Incus does not read. The two clients share their settings.
    if [[ $(kind_of "$i") == incus ]]; then remote=incus; else remote=lxc; fi
    $remote remote add -q "h$i" "$(trust_token "$i")"
  done
  # lxc knows the protocol by its other name, which incus takes too.
  sed -i 's/protocol: incus/protocol: lxd/' "$LXD_CONF/config.yml"
  lxc remote switch h1
}

# Writes each daemon's pid, as seen from outside, to hN.daemon. A daemon is the child of its host's
# init, which is a grandchild of the outer init.
record_daemons() {
  local pid dir
  for pid in $(pgrep -x 'lxd|incusd' -P "$(pgrep -d, -P "$(pgrep -d, -P "$(init_pid)")")"); do
    dir=$(tr '\0' '\n' <"/proc/$pid/environ" | sed -n 's/^LXD_DIR=//p')
    echo "$pid" >"$dir.daemon"
  done
}

up() {
  claim
  lock -s
  mkdir "$LXD_CONF" "$LAB/local"
  printf 'default-remote: local\nremotes: {}\n' | tee "$LAB/local/config.yml" >"$LXD_CONF/config.yml"
  setsid "$SELF" _outer &>"$LAB/init.log" </dev/null 9<&- &
  await test -e "$LAB/ready"
  enter _setup "${1:-3}" "${2:-standalone}"
  record_daemons
}

down() {
  local pid
  [[ -e $LAB/cgroups ]] || return 0 # not a directory that `up` claimed
  lock -x
  if pid=$(init_pid); then
    kill -KILL "$pid"
    await test ! -e "/proc/$pid"
  fi
  release
}

case ${1:-} in
  up | down | run | _outer | _outer_init | _host | _host_init | _setup | _on) "$@" ;;
  within) enter _exec "${@:2}" ;;
  _exec) exec "${@:2}" ;;
  on) enter _on "${@:2}" ;;
  *) usage ;;
esac
