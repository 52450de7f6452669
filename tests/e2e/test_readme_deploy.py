"""The README's AWS commands as typed, on debug builds, with each way of naming a region."""

import json
import re
import zipfile

import pytest

from builds import CURRENT, zipped
from local_aws import REGION, ROOT, TARGET, free_port, ministack
from manual import documented, shell
from receivers import CLI, until

# One worker takes them all, so that one emulator does.
pytestmark = pytest.mark.xdist_group("readme")


@pytest.fixture(scope="module")
def account():
    """An emulator of its own, so that these stacks' monitors disturb no other test."""
    with ministack(free_port()) as running:
        yield running


@pytest.fixture
def checkout(tmp_path):
    (tmp_path / "template.yaml").write_text(CURRENT.template())
    return tmp_path


def user(account, **settings):
    env = {name: value for name, value in account.env.items() if not name.endswith("_REGION")}
    usual = {"SAM_CLI_POLL_DELAY": "0.5", "WHASP_API_URL": "http://127.0.0.1:1", "AGENT_URL": ""}
    return env | usual | settings


def readme(start):
    return documented("README.md", start)


@pytest.mark.parametrize(
    ("region", "settings"),
    [
        ("eu-west-1", {"AWS_REGION": "eu-west-1"}),
        ("eu-west-2", {"AWS_DEFAULT_REGION": "eu-west-2", "AGENT_URL": "http://127.0.0.1:1/it's?a=b&c=d,e"}),
        ("eu-west-3", {"AWS_REGION": "eu-west-3", "AWS_DEFAULT_REGION": REGION}),
    ],
)
def test_every_command_goes_to_the_same_region(account, checkout, region, settings):
    env, functions = user(account, **settings), account.client("lambda", region)
    shell(readme("sam validate"), env)
    shell(readme("sam deploy"), env, cwd=checkout)
    (stack,) = account.client("cloudformation", region).describe_stacks(StackName="whasp-inbox")["Stacks"]
    (worker,) = (it["OutputValue"] for it in stack["Outputs"] if it["OutputKey"] == "WorkerFunction")
    before = functions.get_function_configuration(FunctionName=worker)
    assert before["Environment"]["Variables"]["AGENT_URL"] == env["AGENT_URL"]
    assert "No events" in shell(f"{CLI} list --stack whasp-inbox 2>&1", env, cwd=checkout)

    with zipfile.ZipFile(zipped(TARGET / "debug/monitor")) as other_code:
        other_code.extractall(checkout / "lambda/worker")
    shell(readme("cargo lambda deploy"), env | {"WORKER": worker, "CARGO_TARGET_DIR": str(checkout)})
    assert functions.get_function_configuration(FunctionName=worker)["CodeSha256"] != before["CodeSha256"]
    assert account.client("lambda").list_functions()["Functions"] == []

    shell(documented("docs/deploying.md", "sam delete"), env, cwd=checkout, input="y\ny\n")
    until(lambda: not functions.list_functions()["Functions"])
    assert len(account.client("dynamodb", region).list_tables()["TableNames"]) == 1


@pytest.mark.parametrize("start", ["sam deploy", "cargo lambda deploy"])
def test_with_no_region_nothing_is_guessed(account, checkout, start):
    said = shell(readme(start), user(account, WORKER="worker"), cwd=checkout, check=False)
    assert "AWS_DEFAULT_REGION: parameter" in said


def test_the_manual_names_the_regions_with_no_function_urls(account, tmp_path):
    url = {"Type": "AWS::Lambda::Url", "Properties": {"AuthType": "NONE", "TargetFunctionArn": "ingress"}}
    (tmp_path / "url.json").write_text(json.dumps({"Resources": {"Url": url}}))
    said = shell("cfn-lint url.json --regions ALL_REGIONS", account.env, cwd=tmp_path, check=False)
    listed = (ROOT / "docs/deploying.md").read_text().split("these regions have none:")[1].split(".")[0]
    assert set(re.findall("`(.+?)`", listed)) == set(re.findall("does not exist in '(.+?)'", said))


def test_a_failed_first_deploy_leaves_no_table(account, checkout):
    region, template = "eu-north-1", checkout / "template.yaml"
    doomed = """
Resources:
  Doomed:
    Type: AWS::Lambda::Url
    DependsOn: Table
    Properties: {AuthType: NONE, TargetFunctionArn: no-such-function}
"""
    template.write_text(template.read_text().replace("\nResources:\n", doomed))
    shell(readme("sam deploy"), user(account, AWS_REGION=region), cwd=checkout, check=False)
    events = account.client("cloudformation", region).describe_stack_events(StackName="whasp-inbox")
    steps = [(event["LogicalResourceId"], event["ResourceStatus"]) for event in events["StackEvents"]]
    assert ("Table", "CREATE_COMPLETE") in steps and ("whasp-inbox", "ROLLBACK_COMPLETE") in steps
    assert account.client("dynamodb", region).list_tables()["TableNames"] == []
