#!/bin/sh
# Enables and starts nothing. An upgrade restarts only what was running.
set -e

if [ "$1" = configure ] && [ -z "${DPKG_ROOT:-}" ] && [ -d /run/systemd/system ]; then
    systemctl daemon-reload || true
    if [ -n "${2:-}" ]; then
        deb-systemd-invoke try-restart nodeherd.service nodeherd-agent.service || true
    fi
fi
