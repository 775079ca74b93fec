TEST_ENV = HARNESS_TEST_BIN='$(CURDIR)/bin'

# Where make test-deps puts runsc. One that is on PATH comes first.
test soak bench: export PATH := $(PATH):$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/harness-test/runsc/bin
test-%: export PATH := $(PATH):$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/harness-test/runsc/bin

# Property tests draw the same cases each time. RAPID_SEED=0 draws new ones.
export RAPID_SEED ?= 1

PREFIX ?= /usr/local

.PHONY: test-gvisor test-clients test-dev test-agents build install dist deps test-deps setup run quick test soak lint bench test-desktop test-firecracker test-qemu-kvm test-full-disk test-hosts test-tools clean
.NOTPARALLEL:

# The guest's init is stripped because it lives in each guest's memory. It has no VCS
# stamp because a different init means booting every template again.
build:
	CGO_ENABLED=0 go build -trimpath -o bin/harness ./cmd/harness
	CGO_ENABLED=0 go build -trimpath -buildvcs=false -ldflags='-s -w' -o bin/harness-guest ./cmd/harness-guest

# It builds only what is missing or old, so that sudo make install needs no Go.
install: bin/harness
	sh cmd/harness/packaging/stage.sh '$(DESTDIR)$(PREFIX)' '$(PREFIX)'

bin/harness: go.mod go.sum $(shell find . -name '*.go' ! -name '*_test.go')
	$(MAKE) build
	@touch $@

dist: build
	sh cmd/harness/packaging/dist.sh dist

deps:
	@sh .ci/deps run

test-deps:
	@sh .ci/deps test

# The image dev takes minutes, and only test-dev, test-clients and test-agents need it.
setup: deps build
	bin/harness setup debian busybox

run: setup
	sh docs/example/run.sh

# The setup that tests depend on must not download a VMM either.
test soak bench: export HARNESS_NO_VMM_DOWNLOAD = 1
test-%: export HARNESS_NO_VMM_DOWNLOAD = 1

# No VM, no mount and no setup: with -short, a test that needs mountd/rig is skipped.
# TOO_SLOW matches the packages that don't fit in a minute. make test runs those.
QUICK = ./vmm/inprocess ./mountd/internal/...
TOO_SLOW = /(soak|workspace|depot|egress|sshd)(/|$$)|/view$$

quick:
	CGO_ENABLED=1 GORACE=atexit_sleep_ms=0 go test -race -short -vet off -count 1 -timeout 5m $$(go list $(QUICK) | grep -Ev '$(TOO_SLOW)')

# Two packages at a time: most of them boot emulated guests, which take a core each.
test: test-deps setup
	$(TEST_ENV) go test -p 2 -count 1 -timeout 22m ./...

SEED ?= 1

soak: test-deps setup
	$(TEST_ENV) go test ./mountd/internal/soak -v -count 1 -timeout 0 -run TestSoak -full -seed $(SEED)

# Once with no build tag and once with all, so that a file behind a tag or its negation is compiled.
lint:
	go vet ./...
	go vet -tags "$$(sh .ci/tags)" ./...
	sh .ci/lint ./...
	sh .ci/lint-python

# Where Firecracker runs on real KVM, it is also timed beside its own full snapshots.
bench: test-deps setup
	$(TEST_ENV) go test ./cmd/harness -run '^$$' -bench . -benchtime 1x -timeout 60m -v
	@if command -v firecracker >/dev/null && bin/harness doctor | grep -q '^backend  *firecracker'; then \
		sh testdata/firecracker/run.sh bench; fi

test-desktop: test-deps setup
	$(TEST_ENV) go test -tags desktop -count 1 -timeout 60m ./cmd/harness -run '^TestDesktop$$'

test-firecracker: test-deps setup
	$(TEST_ENV) sh testdata/firecracker/run.sh

# Every script on the runsc on PATH, but for those about other back ends, a VM's
# kernel or its block device. SCRIPTS=jobs runs one.
NOT_ON_GVISOR = console|hostile-disk|daemon-(container.*|full-disk|other-vmm|standby)

test-gvisor: test-deps setup
	$(TEST_ENV) go test -count 1 -timeout 20m ./vmm/gvisor
	$(TEST_ENV) HARNESS_TEST_BACKEND=gvisor go test -count 1 -timeout 60m ./cmd/harness -run '^TestScripts$$/$(SCRIPTS)' -skip '^TestScripts$$/^($(NOT_ON_GVISOR))$$'

test-qemu-kvm: test-deps setup
	sh testdata/firecracker/run.sh smoke
	sh testdata/firecracker/run.sh qemu

test-full-disk: test-deps setup
	sh testdata/fulldisk/run.sh

# The .deb on an emulated Debian 13 host. PARTS=user runs one part.
test-hosts: test-deps setup
	testdata/hosts/run.sh $(PARTS)

# Package managers and container engines in guests, which take minutes under emulation.
test-tools: test-deps setup
	$(TEST_ENV) HARNESS_TEST_SLOW=4 go test -tags slow ./cmd/harness -run TestTools -count 1 -timeout 60m -v

# Real projects in the image dev. It fetches them with the host's pip and npm.
test-dev: test-deps setup
	bin/harness setup dev
	$(TEST_ENV) go test -tags dev ./cmd/harness -run '^TestDev$$' -count 1 -timeout 60m -v

# Other people's clients, with what is too slow for make test. CLIENTS=e2b runs one.
test-clients: test-deps setup
	bin/harness setup dev code-interpreter-v1
	$(TEST_ENV) HARNESS_TEST_SLOW=4 go test ./cmd/harness -run 'TestClients/$(CLIENTS)' -count 1 -timeout 2h -v -slow-clients

# It fetches the five agents, about 1.5 GB, with npm and micromamba. AGENTS=codex runs one.
test-agents: test-deps setup
	bin/harness setup dev
	$(TEST_ENV) go test -tags agents ./cmd/harness -run 'TestAgents/$(AGENTS)' -count 1 -timeout 3h -v

clean:
	rm -rf bin dist
