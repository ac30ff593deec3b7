"""What an engine can do at each level. Its targets are the test's own nodes and sockets."""

import contextlib
import itertools
import json
import os
import re
import select
import socket
import sys
import tempfile
from pathlib import Path

import pytest
from harness import FREE_PORTS, Node, faults, wait_for
from jobs import add_app, app, job, processes_in, submit, task

HERE = Path(__file__).parent
PYTHON = "/usr/bin/python3"
CONTAINED = [sys.executable, HERE / "contained.py"]
CONFIG = "taskLogMaxSizeMB: 1\nsandbox:\n  maxProcesses: 64\n"
DOCKER_OPTION = "--security-opt seccomp=unconfined"

# How each kind of node is started: its flags, what it runs under, and the shim's switches.
SETTINGS = {
    "namespaces": ([], [], {}),
    "namespaces-rlimits": ([], [], {"cgroups_read_only": 1}),
    "landlock": (["--sandbox-level", "landlock"], [], {}),
    "docker-abi-1": ([], CONTAINED, {"cgroups_read_only": 1, "landlock_abi": 1}),
    "docker-abi-2": ([], CONTAINED, {"cgroups_read_only": 1, "landlock_abi": 2}),
    "none": (["--sandbox-level", "none"], [], {}),
}
numbers = itertools.count()


def at(*settings):
    return pytest.mark.parametrize("setting", settings)


@pytest.fixture
def controllers_mode():
    return "in-process"


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    """One node of each kind, started when it is first wanted."""
    started = {}
    with contextlib.ExitStack() as stack:

        def get(setting):
            if setting not in started:
                flags, prefix, switches = SETTINGS[setting]
                folder = tmp_path_factory.mktemp("n")
                (folder / "sotto.yaml").write_text(CONFIG)
                usual = ["--mode=autonomy", "--domain=alice", "-c", str(folder / "sotto.yaml")]
                env = faults(**switches) | {"NODE_SECRET": "for the node alone"}
                node = Node(folder / "a", "alice", [*usual, *FREE_PORTS, *flags], env)
                stack.callback(node.close)
                started[setting] = node.start(prefix=prefix)
            return started[setting]

        yield get


@pytest.fixture
def node(nodes, setting):
    return nodes(setting)


def port(scope):
    return {"ports": [{"name": "web", "protocol": "HTTP", "scope": scope}]}


def launch(node, *command, container=None, party=None, **fields):
    """Runs a command as a new app in a new job, and returns the name of both."""
    name = f"job-{next(numbers)}"
    definition = app(name, *command) | {"proxy_aware": True}
    definition["deploy_templates"][0]["containers"][0] |= container or {}
    add_app(node, definition)
    own = {"domain_id": node.domain} | (party or {})
    submit(node, job(task("main", own, app_image=name, **fields), job_id=name))
    return name


def output(node, name):
    return node.run("job", "logs", name, status=None).out


def await_end(node, name):
    return wait_for(lambda: "ended_ms" in (view := node.job(name)) and view, f"{name} to end")


def await_failure(node, name):
    """The cause, and all that its owner is shown."""
    return await_end(node, name)["failure"]["cause"], node.run("job", "show", name).out


def run(node, *command, **how):
    """The output of a command that must succeed."""
    name = launch(node, *command, **how)
    view = await_end(node, name)
    assert view["state"] == "Succeeded", (view.get("failure"), output(node, name))
    return output(node, name)


def await_output(node, name, pattern):
    return wait_for(lambda: re.search(pattern, output(node, name), re.M), f"{pattern} from {name}")


def await_no_engine(node):
    wait_for(lambda: not processes_in(node), "the engines to be gone")


@pytest.fixture
def listeners():
    """Sockets of each kind, in a folder whose name is short enough for one."""
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        sockets = {}
        for name, family, kind, address in [
            ("tcp", socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
            ("udp", socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
            ("path", socket.AF_UNIX, socket.SOCK_STREAM, f"{folder}/socket"),
            ("abstract", socket.AF_UNIX, socket.SOCK_STREAM, f"\0{folder}"),
        ]:
            sockets[name] = stack.enter_context(socket.socket(family, kind))
            sockets[name].bind(address)
            if kind == socket.SOCK_STREAM:
                sockets[name].listen()
        addresses = {name: sockets[name].getsockname()[1] for name in ("tcp", "udp")}
        yield sockets, addresses | {"path": f"{folder}/socket", "abstract": folder}


@at("namespaces", "landlock", "docker-abi-1", "docker-abi-2", "none")
def test_an_engine_reaches_nothing_but_its_own(node, setting, listeners, tmp_path):
    """At `none` every attempt works, which shows that each could."""
    sockets, addresses = listeners
    node.add("withheld", [["id"], ["secret"]])
    (withheld,) = node.root.glob("var/storage/data/withheld.*")
    node.add("given", [["id"], ["1"]])
    (tmp_path / "bystander").write_text("text")
    neighbour = launch(node, "sh", "-c", 'echo x > private; echo "home $HOME"; exec sleep 600')
    targets = addresses | {
        "node": node.process.pid,
        "key": str(next((node.root / "var/certs").glob("*.key"))),
        "token": str(node.root / "var/certs/token"),
        "config": str(node.root.parents[1] / "sotto.yaml"),
        "store": str(max((node.root / "var/store").iterdir(), key=os.path.getsize)),
        "table": str(withheld),
        "neighbour": await_output(node, neighbour, "home (.*)$")[1],
        "bystander": str(tmp_path / "bystander"),
        "api_port": int(node.ports["api"].rpartition(":")[2]),
        "run": str(node.root / "var/run"),
    }

    source = (HERE / "prying_engine.py").read_text()
    inputs = {"inputs": [{"table": "given"}]}
    said = run(node, PYTHON, "-c", source, party=inputs, task_input_config=targets)
    node.run("job", "stop", neighbour)

    worked = json.loads(said[said.index("{") :])
    # A datagram may seem to have been sent, so the listeners have the last word.
    worked |= {name: bool(select.select([sock], [], [], 0)[0]) for name, sock in sockets.items()}
    own = {"read its own input", "write in its home"}
    assert worked == {name: name in own or setting == "none" for name in worked}
    await_no_engine(node)


FROM_ITS_FOLDERS = """
set -e
test . -ef "$HOME" -a "$1" = "$TMPDIR" -a -s "$SERVER_CERT_FILE"
grep -q setting "$SOTTO_TASK_CONFIG"
cp "$SOTTO_INPUTS/given" "$SOTTO_OUTPUTS/copy"
echo "$2"
"""


@pytest.mark.parametrize("level", ["namespaces", "landlock", "none"])
def test_the_path_of_the_root_need_not_be_utf8(new_node, level):
    node = new_node("alice", "--sandbox-level", level)
    node.root = node.root.with_name("caf\udce9")
    node.start().add("given", [["id"], ["1"]])
    tables = {"inputs": [{"table": "given"}], "outputs": [{"table": "copy"}]}
    command = ["sh", "-c", FROM_ITS_FOLDERS, "sh", "$(HOME)", "é数"]

    said = run(node, *command, container=port("Local"), party=tables, task_input_config="setting")

    assert said == "é数\n"


THROUGH_THE_GATEWAY = """
echo "own service" > page
busybox httpd -p "$KUSCIA_PORT_WEB_NUMBER"
curl -sS "http://$TASK_ID-0-web.alice.svc/page"
for how in --no-proxytunnel --proxytunnel; do
    curl -sS $how --noproxy "" -x "${http_proxy:-127.0.0.1:80}" -o /dev/null \\
        -w "refused %{http_code}%{http_connect}\\n" "http://127.0.0.1:$1/"
done
true
"""


@at("namespaces", "docker-abi-2")
def test_the_gateway_leads_to_services_and_nowhere_else(node, listeners):
    sockets, addresses = listeners
    command = ["sh", "-c", THROUGH_THE_GATEWAY, "sh", str(addresses["tcp"])]

    said = run(node, *command, container=port("Cluster"))

    assert "own service" in said
    assert len(re.findall(r"refused (?:000)?4\d\d", said)) == 2, said
    assert not select.select([sockets["tcp"]], [], [], 0)[0]


SELF_PORTRAIT = """
import json, os
status = dict(line.split(":", 1) for line in open("/proc/self/status"))
print(json.dumps({
    "variables": dict(os.environ),
    "descriptors": [fd for fd in range(1024) if os.path.exists(f"/proc/self/fd/{fd}")],
    "status": {key: value.strip() for key, value in status.items()},
}))
"""


@at("namespaces", "landlock", "docker-abi-2")
def test_an_engine_inherits_nothing_and_can_gain_nothing(node):
    said = run(node, PYTHON, "-c", SELF_PORTRAIT)
    seen = json.loads(said[said.index("{") :])

    usual = r"PATH|HOME|TMPDIR|LANG|TASK_ID|(SOTTO|KUSCIA)_\w+|\w+_FILE|(?i:\w+_proxy)"
    assert [name for name in seen["variables"] if not re.fullmatch(usual, name)] == []
    assert seen["descriptors"] == [0, 1, 2]
    status = seen["status"]
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    assert {int(status[key], 16) for key in ("CapEff", "CapPrm", "CapAmb", "SigBlk")} == {0}


ORDINARY_PYTHON = """
import concurrent.futures, multiprocessing, os, shutil, subprocess, tempfile, grpc
tempfile.tempdir = "."
with multiprocessing.Pool(2) as pool, multiprocessing.Manager() as manager:
    assert manager.list(pool.map(abs, [-1, -2]))[:] == [1, 2]
os.chmod(shutil.copy2("/bin/true", "copy"), 0o700)
subprocess.run("./copy", check=True)

server = grpc.server(concurrent.futures.ThreadPoolExecutor(1))
echo = {"Echo": grpc.unary_unary_rpc_method_handler(lambda request, _: request)}
server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Test", echo)])
port = server.add_insecure_port("0.0.0.0:0")
server.start()
with grpc.insecure_channel(f"127.0.0.1:{port}") as channel:
    print(channel.unary_unary("/Test/Echo")(b"grpc works", timeout=60).decode())
server.stop(0)
"""

ORDINARY_SHELL = """
set -e
cat > nginx.conf <<END
daemon off; pid nginx.pid; user $(id -un) $(id -gn); events {}
http {
    access_log off;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t;
    scgi_temp_path t;
    server { listen $KUSCIA_PORT_WEB_NUMBER; return 200 "nginx works\\n"; }
}
END
/usr/sbin/nginx -p . -c nginx.conf -e stderr &
until curl -s "http://127.0.0.1:$KUSCIA_PORT_WEB_NUMBER"; do kill -0 $!; sleep 0.02; done
kill $!
wait $!
"""


@at("namespaces", "docker-abi-2")
def test_ordinary_programs_work(node):
    assert "nginx works" in run(node, "sh", "-c", ORDINARY_SHELL, container=port("Local"))
    assert "grpc works" in run(node, PYTHON, "-c", ORDINARY_PYTHON)


@at("namespaces", "namespaces-rlimits", "landlock", "docker-abi-2")
def test_an_engine_past_its_memory_limit_is_reported_and_the_node_goes_on(node):
    hog = "import time; held = b'x' * (160 << 20); time.sleep(600)"
    limit = {"resources": {"limits": {"memory": "64Mi"}}}

    cause, shown = await_failure(node, launch(node, PYTHON, "-c", hog, container=limit))

    assert cause == "out_of_memory", shown
    peak = re.search(r"the limit is 64Mi, and the peak was (\d+)Mi", shown)
    assert peak and 60 <= int(peak[1]) <= 200, shown
    assert "modest" in run(node, "echo", "modest", container=limit)
    await_no_engine(node)


FORKER = """
import os, signal
for count in range(1, 100):
    try:
        if os.fork() == 0:
            signal.pause()
    except BlockingIOError:
        raise SystemExit(f"refused at {count}")
signal.pause()
"""


@at("namespaces", "namespaces-rlimits", "docker-abi-2")
def test_an_engine_is_held_to_the_process_limit(node):
    name = launch(node, PYTHON, "-c", FORKER)
    cause, shown = await_failure(node, name)

    assert cause == "engine_failed", shown
    if node.status()["sandbox"]["limits"] == "rlimits":
        assert "sandbox.maxProcesses is 64" in shown
    else:
        assert "refused at 64" in output(node, name)
    await_no_engine(node)


@at("namespaces", "docker-abi-2")
def test_a_log_is_capped_and_keeps_its_end(node):
    said = run(node, "sh", "-c", "echo first words; seq 1000000; echo last words")

    assert "first words" in said and "last words" in said
    assert max(log.stat().st_size for log in node.root.glob("var/logs/*/**/*")) < 1.3 * 2**20


DAEMON = "(trap '' TERM HUP; setsid sh -c 'touch away; exec sleep 600' &) ; "
AWAIT_DAEMON = "until [ -e away ]; do sleep 0.02; done; echo away"


@at("namespaces", "landlock", "docker-abi-2", "none")
def test_a_daemon_ends_with_its_task(node):
    run(node, "sh", "-c", DAEMON + AWAIT_DAEMON)
    assert processes_in(node) == []


def test_an_engine_that_ignores_sigterm_is_killed(nodes):
    """The nodes wait out the grace period side by side."""
    stubborn = f"trap '' TERM; {DAEMON}{AWAIT_DAEMON}; exec sleep 600"
    running = [nodes(setting) for setting in ("namespaces", "docker-abi-2", "none")]
    names = [launch(node, "sh", "-c", stubborn) for node in running]
    for node, name in zip(running, names, strict=True):
        await_output(node, name, "away$")
        assert len(processes_in(node)) >= 2
        node.call("/api/v1/job/stop", job_id=name)
    for node in running:
        await_no_engine(node)


@at("namespaces")
def test_the_status_names_the_protections(node):
    sandbox = node.json("status")["sandbox"]

    assert (sandbox["level"], sandbox["seccomp"]) == ("namespaces", True)
    assert re.search(r"^Sandbox +namespaces: seccomp", node.run("status").out, re.M)


@at("docker-abi-2")
def test_the_fall_back_is_loud(node):
    sandbox, text = node.json("status")["sandbox"], node.run("status").out

    assert (sandbox["level"], sandbox["landlock_abi"]) == ("landlock", 2)
    assert not sandbox.get("chosen") and sandbox["limits"] == "rlimits"
    assert "Operation not permitted" in sandbox["lacks"]["namespaces"]
    assert "Read-only file system" in sandbox["lacks"]["cgroups"]
    assert re.search(r"^Sandbox +landlock: seccomp, Landlock ABI 2, limits by rlimits$", text, re.M)
    for what, why in sandbox["lacks"].items():
        assert f"{what}: {why}" in text
    (warning,) = [
        line for line in node.log().splitlines() if sandbox["lacks"]["namespaces"] in line
    ]
    assert "warn" in warning.lower()


@at("docker-abi-1")
def test_psi_works_without_namespaces(node, new_node, tmp_path):
    bob = new_node("bob").start(prefix=CONTAINED)
    node.run("peer", "join", bob.invite("alice"))
    bob.add("members", [["id"], ["1"], ["2"]])
    bob.run("data", "grant", "members", "--to", "alice", "--app", "psi")
    node.add("customers", [["id"], ["2"], ["3"]])

    flags = ["--data", "customers", "--key", "id", "--peer", "bob", "--peer-data", "members"]
    assert node.run("psi", *flags, "--peer-key", "id", "--out", "-").out.split() == ["id", "2"]


def try_app(node, fields, container):
    definition = app(f"app-{next(numbers)}", "true") | fields
    definition["deploy_templates"][0]["containers"][0] |= container
    return node.run("app", "add", "-", stdin=json.dumps(definition).encode(), status=None)


def test_an_app_that_needs_namespaces_is_refused_without_them(nodes):
    mount = {"config_volume_mounts": [{"mount_path": "/etc/engine.conf", "sub_path": "conf"}]}
    for need, fields, container in [
        ("an image", {"image": {"name": "engine", "tag": "1"}}, {}),
        ("config mounts", {"config_templates": {"conf": "text"}}, mount),
        ("Domain ports", {"proxy_aware": True}, port("Domain")),
        ("port 80", {}, port("Cluster")),
    ]:
        refused = try_app(nodes("docker-abi-2"), fields, container)
        assert refused.returncode == 1 and need in refused.err and DOCKER_OPTION in refused.err
        assert try_app(nodes("namespaces"), fields, container).returncode == 0
    assert try_app(nodes("docker-abi-2"), {"proxy_aware": True}, port("Cluster")).returncode == 0


def test_a_machine_that_cannot_confine_takes_no_app_unless_told_to(new_node):
    node = new_node().start(prefix=[*CONTAINED, "--no-landlock"])

    assert node.status()["sandbox"]["level"] == "none"
    refused = try_app(node, {}, {})
    assert refused.returncode == 1 and "sandbox.level: none" in refused.err


@pytest.mark.parametrize("flag", ["--sandbox-require", "--sandbox-level"])
def test_a_node_refuses_to_start_below_the_level_that_it_is_given(new_node, flag):
    node = new_node("alice", flag, "namespaces").launch(prefix=CONTAINED)

    assert node.await_exit() == 1
    said = node.stderr.read_text()
    assert "namespaces" in said and "Operation not permitted" in said
    assert node.start().status()["sandbox"]["level"] == "namespaces"
