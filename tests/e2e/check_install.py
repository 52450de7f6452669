"""`make install-check`: the ways of getting whasp-inbox outside the checkout. It uses what is committed."""

import os
import shutil
import subprocess
import tarfile
import tomllib

import pytest

from local_aws import ROOT, TARGET
from receivers import CHAT

# Debug builds in one target folder, so that the dependencies are built once.
ENV = os.environ | {"CARGO_TARGET_DIR": str(TARGET / "install-check")}

BOT = """
use whasp_inbox::{Failure, Reply, Turn};

pub async fn shout(turn: Turn) -> Result<Reply, Failure> {
    Ok(Reply::text(turn.text.to_uppercase()))
}
"""
LOCAL = """
fn main() -> std::process::ExitCode {
    whasp_inbox::run(|_| Ok(my_bot::shout))
}
"""
WORKER = """
fn main() -> std::process::ExitCode {
    whasp_inbox::run_worker(|_| Ok(my_bot::shout))
}
"""


def cargo(*args, cwd):
    subprocess.run(["cargo", *map(str, args)], cwd=cwd, env=ENV, check=True)


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    subprocess.run(["git", "clone", "--quiet", ROOT, folder], check=True)
    return folder


def serves_sends_and_lists(receiver, program):
    receiver.program, receiver.settings = program, {"BURST_WINDOW": "0s"}
    receiver.start()
    sent, listed = (
        subprocess.check_output([program, *args], cwd=receiver.folder, env=receiver.env, text=True)
        for args in (["send", "--text", "hello"], ["list"])
    )
    assert sent.split()[0] in listed
    receiver.settle()


def test_it_installs_from_git(clone, unstarted, tmp_path):
    cargo(
        "install",
        "--locked",
        "--debug",
        "--root",
        tmp_path,
        "--git",
        clone.as_uri(),
        "whasp-inbox",
        cwd=tmp_path,
    )
    serves_sends_and_lists(unstarted, tmp_path / "bin/whasp-inbox")
    for shell in ("bash", "zsh", "fish"):
        assert b"print-replies" in subprocess.check_output([unstarted.program, "completions", shell])


def test_it_installs_from_its_packages(clone, unstarted, tmp_path):
    shutil.rmtree(TARGET / "install-check/package", ignore_errors=True)
    cargo("package", "--workspace", "--no-verify", cwd=clone)
    patches = {}
    for crate in (TARGET / "install-check/package").glob("whasp-inbox*.crate"):
        with tarfile.open(crate) as archive:
            archive.extractall(tmp_path, filter="data")
        package = tomllib.loads((tmp_path / crate.stem / "Cargo.toml").read_text())["package"]
        patches[package["name"]] = tmp_path / crate.stem
    # The libraries stand in for the registry that they have not been published to.
    cli = patches.pop("whasp-inbox")
    config = [f'--config=patch.crates-io.{name}.path="{path}"' for name, path in patches.items()]
    cargo("install", "--debug", "--root", tmp_path, "--path", cli, *config, cwd=tmp_path)
    serves_sends_and_lists(unstarted, tmp_path / "bin/whasp-inbox")


def test_another_crate_builds_both_around_its_own_handler(clone, unstarted, stack, whasp, tmp_path):
    crate = tmp_path / "my-bot"
    cargo("new", "--lib", "--vcs", "none", crate, cwd=tmp_path)
    cargo(
        "add",
        "--git",
        clone.as_uri(),
        "whasp-inbox",
        cwd=crate,
    )
    (crate / "src/bin").mkdir()
    for name, source in {"lib.rs": BOT, "bin/local.rs": LOCAL, "bin/worker.rs": WORKER}.items():
        (crate / "src" / name).write_text(source)
    cargo("build", cwd=crate)

    built = TARGET / "install-check/debug"
    unstarted.program = built / "local"
    unstarted.start()
    stack.example = shutil.copy(built / "worker", tmp_path / "my-worker")
    stack.replace_worker(stack.example)
    stack.configure()
    for inbox in (unstarted, stack):
        inbox.say("hello")
        inbox.settle()
    assert whasp.got[CHAT] == ["HELLO", "HELLO"]
    assert "aborts on a panic" not in stack.logs()

    # This is what cargo-lambda does to a profile that names no strategy.
    cargo("build", "--bin", "worker", '--config=profile.dev.panic="abort"', cwd=crate)
    stack.replace_worker(shutil.copy(built / "worker", tmp_path / "my-aborting-worker"))
    stack.configure()
    stack.say("again")
    stack.settle()
    assert "aborts on a panic" in stack.logs()
