#!/usr/bin/env bash
# A throwaway OpenStack on loopback. It runs until it is ended, and takes its services with it.
#   lab.sh [nova] [magnum]   Keystone and the named services; nova brings Placement
# LAB        an empty directory, which gets the logs, clouds.yaml and, last, a file named ready
# LAB_VENV   a virtual environment that holds requirements.txt
# KEYSTONE_PORT, PLACEMENT_PORT, NOVA_PORT, MAGNUM_PORT   default to 25000 and up
set -euo pipefail
HERE=$(dirname "$(realpath "$0")")
# shellcheck source=lab/common.sh
source "$HERE/../common.sh"
[[ ${LAB:-} && ${LAB_VENV:-} ]] || usage

: "${KEYSTONE_PORT:=25000}" "${PLACEMENT_PORT:=25001}" "${NOVA_PORT:=25002}" "${MAGNUM_PORT:=25003}"
export LAB LAB_SERVICES="$*" PATH=$LAB_VENV/bin:$PATH
export OS_NOVA_DISABLE_EVENTLET_PATCHING=true OS_{NOVA,PLACEMENT,KEYSTONE}_CONFIG_DIR="$LAB"
AUTH=http://127.0.0.1:$KEYSTONE_PORT/v3

wanted() { [[ " $LAB_SERVICES " == *" $1 "* ]]; }
database() { echo "sqlite:///$LAB/$1.db?timeout=60"; }
manage() { "$1-manage" --config-file "$LAB/$1.conf" "${@:2}"; }
seed() { python "$HERE/seed.py" "$AUTH" "$@"; }

login() { # SECTION
  printf '%s\n' "[$1]" auth_type=password "auth_url=$AUTH" username=service password=lab \
    project_name=service user_domain_id=default project_domain_id=default
}

conf() { # SERVICE LINE...: the lines continue the [DEFAULT] section
  printf '%s\n' '[DEFAULT]' transport_url=fake:/ host=lab "state_path=$LAB" "${@:2}" \
    '[oslo_concurrency]' "lock_path=$LAB" '[database]' "connection=$(database "$1")" sqlite_synchronous=false \
    "$(login keystone_authtoken)" "www_authenticate_uri=$AUTH" >"$LAB/$1.conf"
}

configure() {
  conf keystone '[identity]' password_hash_rounds=4 '[fernet_tokens]' "key_repository=$LAB/keys" \
    '[fernet_receipts]' "key_repository=$LAB/keys" '[credential]' "key_repository=$LAB/credential-keys"
  conf placement '[placement_database]' "connection=$(database placement)" sqlite_synchronous=false \
    sync_on_startup=true
  conf nova compute_driver=fake.FakeDriver my_ip=127.0.0.1 '[api_database]' "connection=$(database nova_api)" \
    sqlite_synchronous=false '[quota]' instances=-1 cores=-1 ram=-1 server_groups=-1 '[vnc]' enabled=false '[api]' max_limit=25 \
    '[notifications]' notification_format=unversioned "$(login placement)" "$(login service_user)"
  conf magnum '[api]' "api_paste_config=$LAB_VENV/etc/magnum/api-paste.ini" \
    '[certificates]' cert_manager_type=x509keypair '[cluster]' "temp_cache_dir=$LAB/certs"
  cp "$LAB_VENV/etc/nova/api-paste.ini" "$LAB"
  python - "$LAB"/{keystone,placement,nova,nova_api,nova_cell0,magnum}.db <<'END'
import sqlite3, sys
for path in sys.argv[1:]:
    sqlite3.connect(path).execute("pragma journal_mode=wal")
END
}

serve() { # SERVICE PORT
  gunicorn --no-control-socket --pythonpath "$HERE" --chdir "$LAB" --bind "127.0.0.1:$2" --threads 8 \
    --timeout 300 --graceful-timeout 2 "services:$1()" &>"$LAB/$1.log" </dev/null &
  echo $! >"$LAB/$1.pid"
}

# gunicorn listens before its worker has loaded, so one request waits out the start.
ready() { # SERVICE PORT
  until curl --silent --noproxy '*' --output /dev/null "http://127.0.0.1:$2/"; do
    kill -0 "$(<"$LAB/$1.pid")" 2>/dev/null || die "$1 ended: $(tail -n 30 "$LAB/$1.log")"
    sleep .1
  done
  echo "$1 is ready on port $2 after $SECONDS s"
}

start_keystone() {
  manage keystone db_sync
  manage keystone fernet_setup --keystone-user "$(id -u)" --keystone-group "$(id -g)"
  manage keystone bootstrap --bootstrap-password lab --bootstrap-region-id RegionOne \
    --bootstrap-public-url "$AUTH" --bootstrap-internal-url "$AUTH"
  serve keystone "$KEYSTONE_PORT"
  ready keystone "$KEYSTONE_PORT"
  seed users "$LAB/clouds.yaml"
}

nova_schema() {
  manage nova api_db sync
  manage nova cell_v2 map_cell0 --database_connection "$(database nova_cell0)"
  manage nova cell_v2 create_cell --name cell1
  manage nova db sync
}

trap 'jobs -p | xargs -r kill' EXIT
configure
# Whatever does not need Keystone in order to load starts beside it.
if wanted nova; then
  nova_schema &
  schema=$!
  serve placement "$PLACEMENT_PORT"
fi
if wanted magnum; then serve magnum "$MAGNUM_PORT"; fi
start_keystone
if wanted nova; then
  seed endpoint placement "http://127.0.0.1:$PLACEMENT_PORT"
  seed endpoint compute "http://127.0.0.1:$NOVA_PORT/v2.1"
  ready placement "$PLACEMENT_PORT"
  wait "$schema"
  serve nova "$NOVA_PORT"
  ready nova "$NOVA_PORT"
  seed compute
fi
if wanted magnum; then
  seed endpoint container-infra "http://127.0.0.1:$MAGNUM_PORT/v1"
  ready magnum "$MAGNUM_PORT"
fi
touch "$LAB/ready"
wait
