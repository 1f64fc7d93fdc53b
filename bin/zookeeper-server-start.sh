#!/bin/sh
# Starts the single-node ZooKeeper server.
self=$(command -p readlink -f -- "$0") || exit
exec "${self%/*}/gregor" zookeeper-server-start "$@"
