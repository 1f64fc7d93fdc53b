#!/bin/sh
# Runs every fuzz target, or those that match FUZZ, for FUZZTIME each, and fails if one does.
# An input that fails is left in its package's testdata/fuzz, where go test runs it until it is removed.
set -eu
cd "$(dirname "$0")/../.."

# Listing compiles the tests, so a target that does not build fails here.
listing=$(go test -list "^Fuzz.*${FUZZ:-}" $(grep -rl --include='*_test.go' '^func Fuzz' . | sed 's|/[^/]*$||' | sort -u))
targets=$(echo "$listing" | awk '/^Fuzz/ { names[n++] = $1 } /^ok/ { for (i = 0; i < n; i++) print $2 ":" names[i]; n = 0 }')
[ -n "$targets" ] || { echo "No fuzz target matches FUZZ=${FUZZ:-}" >&2; exit 1; }

failed=
for target in $targets; do
	echo "== $target"
	# Go would spend up to a minute on shrinking each input that it keeps.
	go test "${target%:*}" -run '^$' -fuzz "^${target#*:}\$" -fuzztime "${FUZZTIME:-5m}" -fuzzminimizetime 20x ${FUZZFLAGS:-} || failed="$failed $target"
done
[ -z "$failed" ] || { echo "Failed:$failed" >&2; exit 1; }
