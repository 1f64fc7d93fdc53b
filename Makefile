# Everything here needs only Go, except where it says otherwise.

TESTFLAGS ?=
BENCHFLAGS ?=
CLUSTERFLAGS ?=
SEEDS ?= 2000
FIRST_SEED ?= 1
SEED ?= 0
LINT_VERSION := v2.15.0
LINT := build/golangci-lint-$(LINT_VERSION)/golangci-lint

.PHONY: build run cluster test lint simulate mutants chaos soak takeover compat fuzz bench clean

build:
	CGO_ENABLED=0 go build -trimpath -o build/gregor ./tools/gregor

run: build
	exec bin/kafka-server-start.sh conf/server.properties

# ZooKeeper and three brokers on loopback, until Ctrl-C.
cluster: build
	exec bin/gregor cluster $(CLUSTERFLAGS)

# Tests that need Apache ZooKeeper or kcat run where those are installed, and are listed where not.
test:
	@mkdir -p build && : > build/left-out
	GREGOR_TEST_LEFT_OUT="$(CURDIR)/build/left-out" go test -count=1 $(TESTFLAGS) ./...
	go test -count=1 -tags synctests $(TESTFLAGS) ./tests/simulation
	@sort -u build/left-out | sed 's/.*/Left out the tests that need &, which is not installed./'

lint: $(LINT)
	go vet -tags kafka,compat,synctests ./...
	GOOS=darwin go vet ./...
	$(LINT) run ./...

$(LINT):
	GOBIN="$(CURDIR)/$(@D)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)

# Whole clusters on virtual time, under the faults of SEEDS seeds from FIRST_SEED on.
simulate:
	@mkdir -p build/simulation
	go test -count=1 -tags synctests -timeout 0 -v -run '^TestSeeds$$' $(TESTFLAGS) ./tests/simulation \
		-seeds $(SEEDS) -first-seed $(FIRST_SEED) -logs "$(CURDIR)/build/simulation"

# Takes safeguards out of the broker one at a time, and fails unless the simulation notices.
mutants:
	go test -count=1 -tags synctests -timeout 0 -v -run '^TestMutants$$' $(TESTFLAGS) ./tests/simulation -mutant-seeds 300 -first-seed $(FIRST_SEED)

# Real processes for DURATION, under faults and under steady churn. Both need Linux, Apache ZooKeeper,
# iproute2 and the right to make namespaces.
chaos: build
	GREGOR_TEST_REQUIRE_ALL=1 go test -C tests/chaos -count=1 -tags compat -timeout 0 -v -run '^TestChaos$$' $(TESTFLAGS) \
		-duration $(or $(DURATION),30m) -seed $(SEED) -logs "$(CURDIR)/build/chaos" -gregor "$(CURDIR)/build/gregor"

soak:
	GREGOR_TEST_REQUIRE_ALL=1 go test -C tests/chaos -count=1 -tags compat -timeout 0 -v -run '^TestSoak$$|Trend' $(TESTFLAGS) \
		-duration $(or $(DURATION),20m) -seed $(SEED) -logs "$(CURDIR)/build/soak"

# Gregor and Apache Kafka take turns on the same files, and refuse the same requests. Needs Java, Maven and Apache ZooKeeper.
takeover:
	GREGOR_TEST_REQUIRE_ALL=1 go test -count=1 -tags kafka -timeout 30m $(TESTFLAGS) ./tests/takeover ./tests/access

# Real, unchanged software against three brokers, one case at a time. Needs a JDK (17 or later), Maven,
# Python 3.11 with pip, Node.js with npm, and the right to make network namespaces.
compat:
	GREGOR_TEST_REQUIRE_ALL=1 go test -count=1 -tags compat -p 1 -timeout 60m $(TESTFLAGS) ./tests/compat/...

# Every fuzz target, for FUZZTIME (5m) each. FUZZ picks some by name.
fuzz:
	tools/fuzz/run.sh

# Needs Linux, Java and Maven, and a machine that is doing nothing else.
bench: build
	go run ./tools/bench $(BENCHFLAGS)

clean:
	rm -rf build
