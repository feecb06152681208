# The version that make install gives this build. A release takes its version from its tag.
VERSION = 0.7.0
# The source address to install under instead of the provider's own, such as tensor5/talos.
AS =
# A provider binary to install instead of building one.
PREBUILT =
# The tofu or terraform for make demo. By default, the first suitable one on PATH.
CLI =
# Which tests to run, such as make test PACKAGES=./talos/internal/provider TESTFLAGS='-run Bootstrap'.
PACKAGES = ./...
TESTFLAGS =
# How many random sequences of edits make soak runs, and from which seed.
SEQUENCES = 300
SEED = 1

# Recipes read these from the environment, so that they stay text.
export VERSION AS PREBUILT CLI NODES DISK UPGRADE_TO

# Every target compiles as the release does, so that they share one build cache.
export GOFLAGS := $(shell go env GOFLAGS 2>/dev/null) -trimpath
export CGO_ENABLED = 0

# $(call with,TOOLS) COMMAND runs COMMAND with TOOLS on PATH, installing those that are missing.
with = path=$$(go run ./scripts/tools $(1)) && PATH="$$path"

# As .goreleaser.yml builds. The same source and Go version give the same bytes on any machine,
# so a team can share a lock file.
release_build = go build -buildvcs=false -ldflags "-s -w -X main.version=$$VERSION" -o dist/terraform-provider-talos .

# The race detector needs a C compiler.
race_test = $(if $(shell command -v $$(go env CC)),CGO_ENABLED=1 go test -race,$(warning No C compiler: testing without the race detector)go test)

acceptance = ./scripts ./talos/compatibility ./talos/internal/provider
concurrent = ./talos/internal/lock ./talos/internal/node ./talos/internal/progress ./talos/internal/rollout

real_parts = etcd etcdctl kube-apiserver kubectl weed

.PHONY: help build install uninstall demo test test-terraform test-race race-build test-all test-e2e test-examples test-pulumi test-talos test-talos-sim soak soak-check bench lint docs docs-check \
	links-check tidy-check fmt-check workflows-check nix-check release-config-check release-check release clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-22s %s\n", $$1, $$2 }' Makefile

build: ## Build dist/terraform-provider-talos
	$(release_build)

install: $(if $(value PREBUILT),,build) ## Install for tofu and terraform; AS=tensor5/talos installs under that name
	@scripts/install.sh "$${PREBUILT:-dist/terraform-provider-talos}" "$$VERSION" "$$AS"

uninstall: ## Undo make install, given the same AS and VERSION
	@scripts/uninstall.sh "$$VERSION" "$$AS"

demo: ## Bring up a simulated cluster, change a patch, and clean up
	@cli=$${CLI:-$$(go run ./scripts/tools -cli)} && scripts/demo.sh "$$cli"

# The tests mostly wait for nodes, so more run at once than a small machine has cores.
test: ## Run the unit and acceptance tests, under OpenTofu
	$(call with,tofu talosctl kubectl) ACCTEST_CLIS=tofu GOGC=400 go test -parallel 24 -timeout 30m $(PACKAGES) $(TESTFLAGS)

test-terraform: ## Run the acceptance tests under Terraform
	$(call with,terraform talosctl kubectl) ACCTEST_CLIS=terraform GOGC=400 go test -parallel 24 -timeout 30m $(acceptance) $(TESTFLAGS)

# The race detector makes the tests busy, and a simulated node must still answer within the provider's fixed limits.
# So -cpu gives enough threads that a reply does not queue behind other tests' work.
test-race: ## Run the packages with concurrent code under the race detector
	GOGC=400 $(race_test) -cpu 8 -parallel 24 -timeout 30m $(concurrent) $(TESTFLAGS)

race-build: ## Compile what test-race runs
	$(race_test) -run '^$$' $(concurrent)

test-all: ## Run everything under both CLIs and the race detector, with more seeds (slow)
	$(call with,tofu terraform talosctl kubectl) ACCTEST_CLIS='tofu terraform' SEEDS=200 GOGC=400 $(race_test) -p 1 -cpu 8 -parallel 8 -timeout 90m $(PACKAGES) $(TESTFLAGS)

test-e2e: ## Run the tests against a real etcd, kube-apiserver and S3 server (Linux)
	$(call with,tofu terraform talosctl $(real_parts)) $(race_test) -timeout 30m -tags e2e -run '^TestE2E' $(TESTFLAGS) $(PACKAGES)

test-examples: ## Validate the examples, and run the stacks against a mock cloud (Linux)
	$(call with,tofu terraform terraform-provider-local terraform-provider-kubernetes) go test -count 1 -parallel 8 -timeout 30m -tags examples $(TESTFLAGS) ./examples

test-pulumi: build ## Run examples/pulumi against simulated nodes; the first run builds Pulumi (slow)
	$(call with,pulumi pulumi-language-yaml pulumi-resource-terraform-provider) go test -count 1 -timeout 30m -tags pulumi $(TESTFLAGS) ./examples

test-talos: ## WIPE the machines in NODES="…" by taking them through a cluster's life
	$(call with,tofu terraform) go test -count 1 -v -timeout 2h -tags talos ./talos/lifecycle

test-talos-sim: ## Run that suite against simulated nodes of three releases (Linux)
	$(call with,tofu terraform) scripts/test-talos.sh

soak: ## Run many random sequences of edits (slow)
	$(call with,tofu terraform) GOGC=400 go test -count 1 -parallel 14 -timeout 0 -run '^TestRandomEdits$$' $(TESTFLAGS) ./talos/internal/provider -sequences $(SEQUENCES) -first-seed $(SEED)

soak-check: ## Check that those sequences find a fault when any one rule is off (slow)
	$(call with,tofu terraform) GOGC=400 scripts/soak-check.sh

bench: build ## Run the Go benchmarks, then measure size, plan time, CPU and memory against their targets
	$(call with,tofu terraform talosctl) go test -p 1 -timeout 30m -run '^$$' -bench . -benchmem $(TESTFLAGS) $(PACKAGES)
	$(call with,tofu) go run ./scripts/bench dist/terraform-provider-talos

# Cached findings name files by absolute path, and lose their nolint comments once those are gone. So each path has its own cache.
lint: ## Run golangci-lint and go vet
	$(call with,golangci-lint) GOLANGCI_LINT_CACHE="$$PWD/.tools/lint-cache$$PWD" golangci-lint run
	go vet -tags e2e,examples,pulumi,talos ./...
	cd examples/mockcloud && go vet ./...

docs: ## Generate docs/
	$(call with,tofu tfplugindocs) scripts/docs.sh

docs-check: ## Check that docs/ is current
	$(call with,tofu tfplugindocs) scripts/docs.sh --check

links-check: ## Check the links between Markdown files
	go run ./scripts/linkcheck

tidy-check: ## Check that go.mod and go.sum are tidy
	go mod tidy -diff
	cd examples/mockcloud && go mod tidy -diff

fmt-check: ## Check the examples' formatting
	$(call with,tofu) tofu fmt -check -diff -recursive examples

workflows-check: ## Check the GitHub workflows
	$(call with,actionlint) actionlint .github/workflows/*.yml

nix-check: ## Check that the flake's lock is current, offline
	scripts/check-nix.sh

release-config-check: ## Check .goreleaser.yml
	$(call with,goreleaser) scripts/check-release-config.sh

release-check: ## Make a signed snapshot release of HEAD and use it as a stranger would (slow)
	$(call with,tofu terraform goreleaser) scripts/check-release.sh

release: ## Publish the tag at HEAD; the release workflow runs this
	$(call with,goreleaser) goreleaser release --clean

clean: ## Remove builds and installed tools
	rm -rf dist .tools
