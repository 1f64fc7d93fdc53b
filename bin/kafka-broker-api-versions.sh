#!/bin/sh
# Lists the live brokers and the requests that they serve.
self=$(command -p readlink -f -- "$0") || exit
exec "${self%/*}/gregor" broker-api-versions "$@"
