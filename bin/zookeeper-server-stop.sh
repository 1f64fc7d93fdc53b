#!/bin/sh
# Stops the ZooKeeper servers of this installation.
self=$(command -p readlink -f -- "$0") || exit
exec "${self%/*}/gregor" zookeeper-server-stop "$@"
