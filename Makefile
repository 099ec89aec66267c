GO ?= go
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
# gRPC's tracing pages use templates, which keep the linker from dropping the
# SDK's unused methods.
BUILD = CGO_ENABLED=0 $(GO) build -trimpath -tags grpcnotrace -ldflags '-s -w -X main.version=$(VERSION)'
# The race detector needs a C compiler, so it is on wherever Go finds one.
RACE ?= $(if $(filter 1,$(shell $(GO) env CGO_ENABLED)),-race)

.PHONY: build demo test lint generate interop acceptance test-aws clean-aws e2e peer bench bench-autoscaler

build:
	$(BUILD) -o bin/provider-server ./cmd/provider-server

demo: build
	bin/provider-server demo

test:
	$(GO) test $(RACE) -timeout 30m ./...

# Needs golangci-lint. Its cache holds file paths, so one that is shared with a
# checkout that has since gone reports what the nolint comments there allowed.
lint: export GOLANGCI_LINT_CACHE = $(CURDIR)/.tools/lint-cache
lint:
	$(GO) vet -tags bench,deploy,e2e,interop,peer ./...
	golangci-lint run

# Needs buf.
generate:
	buf generate
	$(GO) test ./cmd/provider-server -run TestReference -update

# Needs moto_server and grpcurl.
interop:
	$(GO) test -tags interop -count=1 ./test/interop ./test/acceptance

# These two work in a real AWS account. See docs/acceptance.md.
test-aws: build acceptance
	@exec bin/acceptance -account="$$ACCOUNT" -region="$$REGION" -subnets="$$SUBNETS" -role="$$ROLE" \
		-type="$$INSTANCE_TYPE" -image="$$AMI" -profile="$$INSTANCE_PROFILE" -only="$$ONLY"

clean-aws: acceptance
	@exec bin/acceptance -clean -account="$$ACCOUNT" -region="$$REGION" -run="$$RUN"

acceptance:
	$(BUILD) -o bin/acceptance ./test/acceptance

# Needs etcd, kube-apiserver, kube-scheduler, kubectl, helm, and the path of a
# cluster-autoscaler binary in CLUSTER_AUTOSCALER. PARALLEL scenarios run at
# once, each with its own control plane. RUN picks scenarios by pattern.
# They mostly wait, and each takes about 500 MB.
PARALLEL ?= 12
e2e:
	$(GO) test -tags e2e -count=1 -timeout 60m -parallel 1000 -run '$(RUN)' -v ./test/e2e -stacks $(PARALLEL)

# PEER is the absolute path of upstream's example server. See docs/benchmarks.md.
peer:
	$(GO) test -tags peer -count=1 -v ./test/peer

bench: build
	$(GO) run ./test/bench -server bin/provider-server -peer '$(PEER)' $(BENCH)
	$(if $(BENCH),,$(GO) run ./test/bench -server bin/provider-server -peer '$(PEER)' -suite moves -for 4m)
	$(if $(BENCH),,$(GO) test -tags bench -count=1 -v ./test/bench -run TestCallsInAnHourAtRest)

# Needs etcd, kube-apiserver, and in CLUSTER_AUTOSCALER a binary that has the aws provider too.
bench-autoscaler: build
	$(GO) test -tags e2e -count=1 -v ./test/bench -run TestTheAutoscalersLoop -server '$(CURDIR)/bin/provider-server'

include deploy/deploy.mk
