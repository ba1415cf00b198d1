"""Tests the dashboard and the hub behind nginx's bare `proxy_pass` with TLS, visited from another host."""

import json
import sys

import pytest

from paceline.web.access import TOKEN_VARIABLE, page_key
from tests.support.commands import TINY, require_program, rows, wait_until
from tests.support.hosts import Host
from tests.support.servers import TOKEN

SERVER, CLIENT = "10.78.0.1", "10.78.0.2"
HUB, DASHBOARD = f"https://{SERVER}:8443", f"https://{SERVER}:8443/runs/"
NGINX = """
user root; pid {home}/nginx.pid; error_log stderr; daemon off; events {{}}
http {{
  access_log off;
  client_body_temp_path {home}; proxy_temp_path {home};
  fastcgi_temp_path {home}; uwsgi_temp_path {home}; scgi_temp_path {home};
  server {{
    listen {server}:8443 ssl; ssl_certificate {home}/cert.pem; ssl_certificate_key {home}/key.pem;
    location / {{ proxy_pass http://127.0.0.1:8471; }}
    location /runs/ {{ proxy_pass http://127.0.0.1:8470/; }}
    location /no-token/ {{ proxy_pass http://127.0.0.1:8469/; }}
  }}
}}
"""
VISIT = """
import json, shutil, sys
from playwright.sync_api import sync_playwright

token, key, without_token, *urls = sys.argv[1:]
with sync_playwright() as playwright:
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    browser = playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])
    stranger = browser.new_page(ignore_https_errors=True).request
    asked = [url + path for url in (without_token, *urls) for path in ("", "state")]
    print(json.dumps([stranger.get(url).status for url in asked]))
    password = {"http_credentials": {"username": "me", "password": token}}
    for url, login in ((urls[0], password), (f"{urls[1]}?key={key}", {})):
        page = browser.new_page(ignore_https_errors=True, **login)
        page.goto(url)
        page.wait_for_selector("#rewards svg", timeout=60_000)
        print(json.dumps(page.locator("#workers td").first.inner_text()))
"""


@pytest.fixture
def hosts(tmp_path):
    for program in ("nginx", "openssl"):
        require_program(program)
    environment = {TOKEN_VARIABLE: TOKEN, "WANDB_MODE": "disabled"}
    server = Host(tmp_path / "server", environment)
    try:
        client = Host(tmp_path / "client", environment, beside=server)
        server.run(*f"ip link add eth0 type veth peer name eth0 netns {server.inner_pid(client)}".split())
        for host, address in ((server, SERVER), (client, CLIENT)):
            host.run("ip", "addr", "add", f"{address}/24", "dev", "eth0")
            host.run("ip", "link", "set", "eth0", "up")
        yield server, client
        client.power_off()
    finally:
        server.power_off()


def test_a_worker_joins_and_a_browser_watches_through_tls(hosts):
    server, client = hosts
    home, paceline = server.home, (sys.executable, "-m", "paceline")
    request = f"req -x509 -newkey rsa:2048 -nodes -subj /CN=hub -addext subjectAltName=IP:{SERVER}"
    server.run("openssl", *request.split(), "-keyout", home / "key.pem", "-out", home / "cert.pem")
    (home / "nginx.conf").write_text(NGINX.format(home=home, server=SERVER))
    server.start("nginx", "-e", "stderr", "-c", home / "nginx.conf")
    server.start(*paceline, "hub", *TINY, "run.steps=null", f"run.dir={home}/hub")
    server.start(*paceline, "dashboard", home / "hub")
    server.start("env", f"{TOKEN_VARIABLE}=", *paceline, "dashboard", home / "hub", "--port=8469")

    worker = *paceline, "join", HUB, "--name=laptop", "run.steps=200", f"run.dir={client.home}/worker"
    client.run(*worker, env={"REQUESTS_CA_BUNDLE": str(home / "cert.pem")})
    wait_until(
        lambda: rows(home / "hub", "episodes") and '"stopped"' in (home / "hub/status.json").read_text()
    )
    seen = client.run(
        sys.executable, "-c", VISIT, TOKEN, page_key(TOKEN), f"{HUB}/no-token/", f"{HUB}/", DASHBOARD
    )
    assert [json.loads(line) for line in seen.splitlines()] == [[401] * 6, "laptop stopped", "laptop stopped"]
