# Needs Rust 1.100, Node.js 26, a C compiler and Python 3.11, or later ones. Every other tool is
# installed into .tools/.

TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
DEV := .tools/dev/bin
SAM := .tools/sam/bin
PAGE := .tools/page/node_modules/.bin
NPM_INSTALL := npm install --engine-strict --loglevel=error --no-audit --no-fund
export PATH := $(abspath $(SAM)):$(PATH)

# No target here may reach an AWS account.
export AWS_ACCESS_KEY_ID := test
export AWS_SECRET_ACCESS_KEY := test
export AWS_DEFAULT_REGION := us-east-1
export AWS_ENDPOINT_URL := http://127.0.0.1:1
export AWS_EC2_METADATA_DISABLED := true
export SAM_CLI_TELEMETRY := 0

# The commit that released format 1. The upgrade tests start from its binaries and its template.
RELEASE := e1d84ace3f6db951b633ffbcecd44e7abfa60c53
RELEASED := $(TARGET)/released

SEEDS ?= 100000
FIRST ?= 0
FUZZ_SECONDS ?= 30

.PHONY: test test-browser lint lint-page tools released watch sim mutants rule-mutants soak fuzz bench bench-recovery install-check deploy-check dependency-check
.NOTPARALLEL:

# The test that is skipped runs the first 2,000 of the seeds that `mutants` starts with, in a debug build.
test: tools released
	cargo build --locked --workspace --all-targets
	$(DEV)/python dev/local_aws.py cargo test --locked --workspace -- --include-ignored \
		--skip every_promise_is_kept_and_every_kind_of_fault_happens
	$(MAKE) mutants
	$(DEV)/pytest

# The console, in the Chromium on PATH or the one that CHROMIUM names.
test-browser: tools
	cargo build --locked --workspace --all-targets
	$(DEV)/pytest -n0 tests/browser

lint: tools dependency-check lint-page
	cargo fmt --all --check
	cargo fmt --manifest-path tests/fuzz/Cargo.toml --check
	cargo clippy --locked --workspace --all-targets -- --deny warnings
	cargo clippy --locked --manifest-path tests/fuzz/Cargo.toml --target-dir "$(TARGET)" -- --deny warnings
	RUSTDOCFLAGS="--deny warnings" cargo doc --locked --workspace --no-deps --lib
	$(SAM)/cfn-lint template.yaml
	$(DEV)/ruff format --check
	$(DEV)/ruff check
	$(DEV)/mypy

lint-page: .tools/page/installed
	$(PAGE)/biome ci --error-on-warnings
	$(PAGE)/tsc --allowJs --checkJs --noEmit --strict --target es2025 --module es2022 cli/src/console/page/*.js

.tools/page/installed: dev/package.json
	mkdir -p .tools/page
	cp $< .tools/page
	cd .tools/page && $(NPM_INSTALL) --ignore-scripts
	touch $@

tools: .tools/dev/installed .tools/sam/installed

.tools/%/installed: dev/requirements-%.txt
	python3 -m venv --clear .tools/$*
	.tools/$*/bin/pip install --quiet --requirement $<
	touch $@

released: $(RELEASED)/$(RELEASE)

# It shares our build folder, and so every dependency that has not changed. Its own crates have the
# same names and versions as ours, and would overwrite them: a wrapper, even one that does nothing,
# makes cargo keep them apart. `tar -m` dates the files now, so that cargo takes none for built.
$(RELEASED)/$(RELEASE):
	@git cat-file -e $(RELEASE) || { echo "The history is missing: run git fetch --unshallow" >&2; exit 1; }
	rm -rf "$(RELEASED)"
	mkdir -p "$(RELEASED)/source"
	git archive $(RELEASE) | tar -xm -C "$(RELEASED)/source"
	cd "$(RELEASED)/source" && RUSTC_WORKSPACE_WRAPPER=env CARGO_BUILD_BUILD_DIR="$(TARGET)" \
		cargo build --locked --workspace --bins --examples --target-dir "$(RELEASED)"
	touch $@

watch: tools
	cargo build --locked --workspace
	@exec $(DEV)/python dev/watch.py

sim:
	cargo run --locked --profile sim --package whasp-inbox-sim -- $(SEEDS) $(FIRST)

mutants: .tools/dev/installed
	$(DEV)/python dev/mutants.py

.tools/bin/cargo-mutants:
	cargo install --locked --root .tools cargo-mutants@27.1.0

# Each change to the state machine must fail one of the tests beside it.
rule-mutants: .tools/bin/cargo-mutants
	.tools/bin/cargo-mutants mutants --package whasp-inbox-core --file 'shared/inbox/src/rules/*.rs' \
		--output "$(TARGET)" -- --lib rules::

soak: .tools/dev/installed
	cargo build --locked --release --package whasp-inbox
	PROFILE=release SOAK_EVENTS=100000 SOAK_KILLS=50 $(DEV)/pytest -n0 --capture=no tests/e2e/test_soak.py

.tools/bin/cargo-fuzz:
	cargo install --locked --root .tools cargo-fuzz@0.13.2

# The product has no unsafe code, so it needs no sanitizer, and so no nightly compiler.
fuzz: .tools/bin/cargo-fuzz
	for target in signature event reply ticket; do \
		.tools/bin/cargo-fuzz run --fuzz-dir tests/fuzz --sanitizer none $$target -- \
			-max_total_time=$(FUZZ_SECONDS) -max_len=20000 -dict=tests/fuzz/words.dict || exit; \
	done

.tools/node-peer/dist/index.mjs: tests/bench/node-peer/index.mjs tests/bench/node-peer/package.json
	mkdir -p .tools/node-peer
	cp $^ .tools/node-peer
	cd .tools/node-peer && $(NPM_INSTALL) && npm run --silent build

# Restate's server has a licence of its own. It is only run here, as a peer.
.tools/restate-peer/node_modules: $(wildcard tests/bench/restate-peer/*)
	mkdir -p .tools/restate-peer
	cp $^ .tools/restate-peer
	cd .tools/restate-peer && $(NPM_INSTALL) --ignore-scripts
	touch $@

bench: tools .tools/node-peer/dist/index.mjs .tools/restate-peer/node_modules
	cargo lambda build --release
	cargo build --locked --release --package whasp-inbox
	$(DEV)/python tests/bench/main.py --target "$(TARGET)" --only "$(ONLY)" --guide "$(GUIDE)" --peers .tools

bench-recovery: tools
	cargo build --locked --workspace --all-targets
	PYTHONPATH=dev:tests/e2e $(DEV)/python tests/bench/recovery.py

dependency-check: .tools/dev/installed
	$(DEV)/python dev/dependency_check.py

install-check: tools
	cargo build --locked --workspace
	$(DEV)/pytest -n0 tests/e2e/check_install.py

deploy-check: tools
	cargo build --locked --workspace
	$(DEV)/pytest -n0 tests/e2e/check_deploy.py
