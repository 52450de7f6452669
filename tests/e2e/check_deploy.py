"""`make deploy-check`: the documented AWS and `make watch` commands, with release builds, on ministack."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess

import pytest

from local_aws import ROOT, TARGET, environment
from manual import documented, shell
from mocks import API_KEY
from receivers import CHAT, until
from stacks import Stack

PANICKING_WORKER = """
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), whasp_inbox_aws::Error> {
    let lambda = whasp_inbox_aws::Lambda::start()?;
    let whasp = whasp_inbox_api::Whasp::new(&lambda.settings()?)?;
    lambda.run_worker(|_| async { panic!("the handler's last words") }, whasp).await
}
"""


def test_the_readmes_deployment_works_and_can_be_updated_and_removed(aws, agent, whasp, tmp_path):
    env = aws.env | {"WHASP_API_URL": whasp.url, "WHASP_API_KEY": API_KEY, "AGENT_URL": agent.url}
    del env["AWS_DEFAULT_REGION"]
    for start in ("sam validate", "sam build", "sam deploy", "cargo run -- webhook register"):
        shell(documented("README.md", start), env, input="y\n")
    stack = Stack(aws, "whasp-inbox", tmp_path, whasp)
    assert stack.status()["problems"] == []

    def answers(text):
        stack.say(text)
        stack.settle()
        assert whasp.got[CHAT][-1] == f"re: {text}"

    answers("deployed")
    assert "aborts on a panic" not in stack.logs()
    before = stack.functions.get_function_configuration(FunctionName=stack.worker)
    shell(documented("README.md", "cargo lambda build"), env)
    shell(documented("README.md", "cargo lambda deploy"), env | {"WORKER": stack.worker})
    after = stack.functions.get_function_configuration(FunctionName=stack.worker)
    assert after["CodeSha256"] != before["CodeSha256"]
    for setting in ("Role", "Timeout", "MemorySize", "Environment", "LoggingConfig"):
        assert after[setting] == before[setting]
    answers("updated")

    shell(documented("docs/deploying.md", "sam delete"), env, input="y\ny\n")
    assert "no stack" in stack.run("status", check=False).stderr and stack.items()


def test_a_panic_in_what_sam_builds_is_a_failed_attempt(stack, tmp_path):
    # The copy keeps the files' times, so only the new program is built. It has a name of its own,
    # so that no later build takes it for the real worker.
    for name in shell("git ls-files --cached --others --exclude-standard", stack.env).splitlines():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(ROOT / name, tmp_path / name)
    (tmp_path / "functions/worker/src/bin").mkdir()
    (tmp_path / "functions/worker/src/bin/panicking.rs").write_text(PANICKING_WORKER)
    template = tmp_path / "template.yaml"
    template.write_text(template.read_text().replace("{Binary: worker}", "{Binary: panicking}"))
    shell("sam build Worker", stack.env | {"CARGO_TARGET_DIR": str(TARGET)}, cwd=tmp_path)
    shutil.rmtree(TARGET / "lambda/panicking")

    stack.example = (tmp_path / ".aws-sam/build/Worker/bootstrap").rename(tmp_path / "panicking")
    stack.replace_worker(stack.example)
    stack.configure()
    event_id = stack.say("hello")
    stack.settle()
    shown = stack.show(event_id)
    assert (shown["status"], shown["attempts"]) == ("dead", 6)
    assert shown["error"].startswith("panicked") and "the handler's last words" in shown["error"]


def test_make_watch_feeds_the_worker_and_cleans_up(tmp_path):
    env, log = environment("http://127.0.0.1:1") | {"PYTHONUNBUFFERED": "1"}, tmp_path / "watch.log"
    with (
        log.open("w") as out,
        subprocess.Popen(
            ["make", "watch"], cwd=ROOT, env=env, stdout=out, stderr=out, start_new_session=True
        ) as watch,
    ):
        try:
            until(lambda: "Ready." in log.read_text(), seconds=900)
            page = "docs/local-development.md"
            shell(documented(page, "cargo run -- send --print-lambda"), env)
            assert (
                json.loads(shell(documented(page, "cargo lambda invoke ingress"), env))["statusCode"] == 204
            )
            assert json.loads(shell(documented(page, "cargo lambda invoke worker"), env)) == {
                "batchItemFailures": []
            }
            shell(documented(page, "cargo lambda invoke monitor"), env)
            sent = shell(documented(page, "cargo run -- send --text hello --url"), env).split()[0]
            until(lambda: re.search(f'"done".*{sent}', log.read_text()))
        finally:
            os.killpg(watch.pid, signal.SIGINT)
    until(lambda: "removed" in log.read_text())
    for port in (9000, int(re.search(r"are at http://127.0.0.1:(\d+)", log.read_text())[1])):
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", port))
