"""A test that takes `inbox` runs on both back ends. Every test's logs are checked for leaks."""

import pytest

from local_aws import free_port, ministack
from mocks import Agent, AwsProxy, Whasp
from receivers import Serve
from stacks import Stack, deploy

pytest_plugins = ["scheduling"]


@pytest.fixture(scope="session")
def agent():
    return Agent()


@pytest.fixture(scope="session")
def whasp():
    return Whasp()


@pytest.fixture(scope="session")
def proxy():
    return AwsProxy(free_port())


@pytest.fixture(autouse=True)
def fresh_mocks(agent, whasp, proxy):
    for mock in (agent, whasp, proxy):
        mock.reset()


@pytest.fixture(scope="session")
def aws(proxy):
    with ministack(proxy.port, functions_endpoint=proxy.url) as running:
        yield running


@pytest.fixture(scope="session")
def packages(tmp_path_factory):
    return tmp_path_factory.mktemp("packages")


@pytest.fixture(scope="session")
def deployed(aws, agent, whasp, packages):
    deploy(aws, "inbox", packages, AgentUrl=agent.url, WhaspApiUrl=whasp.url, HandlerTimeoutSeconds=10)
    stack = Stack(aws, "inbox", packages, whasp)
    stack.stop_schedule()
    return stack


@pytest.fixture
def stack(deployed, proxy):
    deployed.reset()
    yield deployed
    proxy.faults.clear()
    deployed.settle()
    deployed.check_logs()


@pytest.fixture
def unstarted(tmp_path, agent, whasp):
    receiver = Serve(tmp_path, agent, whasp)
    yield receiver
    receiver.stop()
    if "--print-replies" not in receiver.arguments:
        receiver.check_logs()


@pytest.fixture
def serve(unstarted):
    unstarted.start()
    return unstarted


@pytest.fixture(params=["serve", "stack"])
def inbox(request):
    return request.getfixturevalue(request.param)
