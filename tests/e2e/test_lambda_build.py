"""What `sam build` makes of the workspace's build settings, on a program that builds in seconds."""

import re
import shlex
import shutil
import signal
import subprocess

import pytest

from local_aws import ROOT, environment
from manual import documented, shell

PROGRAM = """
fn main() {
    assert!(std::panic::catch_unwind(|| panic!("on purpose")).is_err());
    println!("survived, and lean: {}", shared::LEAN);
}
"""
TEMPLATE = """
Transform: AWS::Serverless-2016-10-31
Resources:
  Worker:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: worker}}
    Properties: {CodeUri: ., Runtime: provided.al2023, Handler: bootstrap, Architectures: [x86_64]}
"""
# cargo-lambda asks rustc what the host is.
RUSTC_ON_ARM = """#!/bin/sh
[ "$1" = -vV ] || exec {rustc} "$@"
{rustc} -vV | sed 's/^host: .*/host: aarch64-unknown-linux-gnu/'
"""
ELF_X86_64 = b"\x3e\x00"
# Link-time optimization is nearly all of a build's time, so only one build has it.
NO_LTO = {"CARGO_PROFILE_RELEASE_LTO": "off"}


@pytest.fixture
def workspace(tmp_path):
    """Our Cargo.toml, with tiny crates. As ours does, the tool turns on a feature of a shared one."""
    manifest = (ROOT / "Cargo.toml").read_text()
    (tmp_path / "Cargo.toml").write_text(re.sub(r"(?m)^members = .*", 'members = ["crates/*"]', manifest))
    (tmp_path / "template.yaml").write_text(TEMPLATE)

    def crate(name, settings, file, source):
        folder = tmp_path / "crates" / name
        (folder / "src").mkdir(parents=True)
        (folder / "Cargo.toml").write_text(f'[package]\nname = "{name}"\nedition = "2024"\n{settings}')
        (folder / "src" / file).write_text(source)

    crate("shared", "[features]\nstack = []", "lib.rs", 'pub const LEAN: bool = !cfg!(feature = "stack");')
    for name, features in {"ingress": [], "worker": [], "monitor": [], "whasp-inbox": ["stack"]}.items():
        crate(name, f'[dependencies.shared]\npath = "../shared"\nfeatures = {features}', "main.rs", PROGRAM)
    return tmp_path


def build(workspace, start, **settings):
    env = environment("http://127.0.0.1:1") | {"CARGO_TARGET_DIR": str(workspace / "target")} | settings
    shell(documented("README.md", start), env, cwd=workspace)
    return workspace / "target/lambda/worker/bootstrap"


def test_a_panic_unwinds_because_the_profile_says_so(workspace):
    assert b"survived" in subprocess.check_output(build(workspace, "sam build"))

    manifest = workspace / "Cargo.toml"
    manifest.write_text(manifest.read_text().replace('panic = "unwind"', ""))
    assert (
        subprocess.run(build(workspace, "sam build", **NO_LTO), cwd=workspace).returncode == -signal.SIGABRT
    )


@pytest.mark.parametrize("start", ["sam build", "cargo lambda build"])
def test_the_functions_get_none_of_the_tools_features(workspace, start):
    assert b"lean: true" in subprocess.check_output(build(workspace, start, **NO_LTO))


@pytest.mark.parametrize("start", ["sam build", "cargo lambda build"])
def test_an_arm_machine_builds_for_the_stack_and_not_for_itself(workspace, start):
    rustc = workspace / "rustc"
    rustc.write_text(RUSTC_ON_ARM.format(rustc=shlex.quote(shutil.which("rustc"))))
    rustc.chmod(0o755)
    assert build(workspace, start, RUSTC=str(rustc), **NO_LTO).read_bytes()[18:20] == ELF_X86_64
