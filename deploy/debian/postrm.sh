#!/bin/sh
# Even a purge keeps /var/lib/nodeherd, which may hold the only copy of credentials.
set -e

if [ "$1" = purge ]; then
    for unit in nodeherd nodeherd-agent; do
        # What `systemctl enable` made. A link that still leads somewhere is to someone else's unit.
        link="${DPKG_ROOT:-}/etc/systemd/system/multi-user.target.wants/$unit.service"
        [ -e "$link" ] || rm -f "$link"
    done
fi
if [ -z "${DPKG_ROOT:-}" ] && [ -d /run/systemd/system ]; then
    systemctl daemon-reload || true
fi
