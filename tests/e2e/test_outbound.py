"""The way from `serve` to the agent and to whasp: TLS, proxies, and a password in the URL."""

import base64
import ssl

import pytest

from mocks import Agent
from network import Tunnel, certificate, serving
from receivers import CHAT


@pytest.fixture
def secure(unstarted, tmp_path):
    """An agent behind TLS, which `serve` is to call."""
    agent, tls = Agent(listening=False), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    agent.pem = certificate(tmp_path, "agent")
    tls.load_cert_chain(agent.pem, tmp_path / "agent.key")
    agent.server.socket = tls.wrap_socket(agent.server.socket, server_side=True)
    agent.listen()
    unstarted.env = {
        name: value for name, value in unstarted.env.items() if not name.upper().endswith("_PROXY")
    }
    unstarted.settings["AGENT_URL"] = agent.url.replace("http", "https")
    yield agent
    agent.server.shutdown()


def test_an_agent_is_called_only_if_its_certificate_is_trusted(unstarted, secure, whasp):
    unstarted.settings["RETRY_FOR"] = "0s"
    unstarted.start()
    (event_id,) = unstarted.converse("sekrit")
    assert "certificate" in unstarted.run("show", event_id).stdout
    assert secure.calls == []

    unstarted.configure(SSL_CERT_FILE=secure.pem)
    texts = ["sekrit", "sekrit " + "x" * 2_000_000, "sekrit again"]
    secure.usual = lambda call: (200, {"reply": str(len(call.json["text"])), "unused": "y" * 500_000})
    unstarted.converse(*texts)
    assert whasp.got[CHAT] == [str(len(text)) for text in texts]


def test_calls_go_through_a_proxy_unless_the_host_is_exempt(unstarted, secure):
    with serving(Tunnel) as tunnel:
        proxy = {"SSL_CERT_FILE": secure.pem, "HTTPS_PROXY": f"http://{tunnel.address}"}
        unstarted.configure(**proxy, NO_PROXY="127.0.0.1")
        unstarted.converse("sekrit 1")
        assert tunnel.seen == []
        unstarted.configure(NO_PROXY="")
        unstarted.converse("sekrit 2")
        assert tunnel.seen == [secure.url.removeprefix("http://")]
        unstarted.stop()
    assert secure.texts == ["sekrit 1", "sekrit 2"]


@pytest.mark.parametrize("is_proxied", [False, True])
def test_a_password_in_the_agents_url_is_sent_as_basic_authentication(unstarted, agent, is_proxied):
    url = agent.url.replace("//", "//bot:sekrit%40pass@") + "/hook?to=me"
    proxy = {"HTTP_PROXY": agent.url, "NO_PROXY": "", "no_proxy": ""} if is_proxied else {}
    agent.usual = lambda _: (200, {})
    unstarted.configure(AGENT_URL=url, AGENT_TOKEN="", **proxy)
    unstarted.converse("sekrit")
    (call,) = agent.calls
    assert call.path == (agent.url if is_proxied else "") + "/hook?to=me"
    assert call.headers.get_all("authorization") == ["Basic " + base64.b64encode(b"bot:sekrit@pass").decode()]
