"""The notify protocol on real sockets, and the packaged unit under a real systemd."""

import contextlib
import json
import os
import re
import secrets
import signal
import socket
from pathlib import Path

import pytest
from harness import FREE_PORTS, PATIENCE_S, Node, descendants_of, sotto, wait_for
from images import Builder, install_busybox
from manual import blocks
from throwaway import booted

READY = "The autonomy node of alice is ready"


class Manager:
    """The receiving end of NOTIFY_SOCKET."""

    def __init__(self, name):
        self.name, self.heard, self.senders = name, [], set()
        self.address = re.sub("^@", "\0", name)
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        self.socket.settimeout(PATIENCE_S)
        self.socket.bind(self.address)

    def await_message(self, **patterns):
        while True:
            text, [(_, _, credentials)], _, _ = self.socket.recvmsg(4096, 64)
            message = dict(line.split("=", 1) for line in text.decode().split("\n"))
            self.heard.append(message)
            self.senders.add(int.from_bytes(credentials[:4], "little"))
            if all(re.search(want, message.get(name, "")) for name, want in patterns.items()):
                return message

    def fill(self):
        """Leaves no room for another message."""
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as other:
            other.connect(self.address)
            with contextlib.suppress(BlockingIOError):
                while True:
                    other.send(b"FILLER=1", socket.MSG_DONTWAIT)


@pytest.fixture
def manager(request, tmp_path_factory):
    path = str(tmp_path_factory.mktemp("n") / "notify")
    is_abstract = getattr(request, "param", "") == "abstract"
    made = Manager(f"@sotto-test-{secrets.token_hex(8)}" if is_abstract else path)
    with made.socket:
        yield made


@pytest.fixture
def node(manager, tmp_path):
    flags = ["--mode=autonomy", "--domain=alice", *FREE_PORTS]
    variables = {"NOTIFY_SOCKET": manager.name}
    with contextlib.closing(Node(tmp_path / "alice", "alice", flags, variables)) as made:
        yield made


@pytest.mark.parametrize("manager", ["path", "abstract"], indirect=True)
def test_a_node_tells_its_life_and_no_child_speaks(node, manager):
    node.env["WATCHDOG_USEC"] = "200000"
    pid = node.launch().process.pid
    assert manager.await_message(READY="1")["STATUS"] == READY
    assert all("is not ready: " in message["STATUS"] for message in manager.heard[:-1])
    assert node.status()["ready"]
    for _ in range(3):
        manager.await_message(WATCHDOG="1")
    assert len(descendants_of(pid)) >= 2
    for child in descendants_of(pid):
        with contextlib.suppress(PermissionError, FileNotFoundError, ProcessLookupError):
            assert not re.search(b"NOTIFY|WATCHDOG", Path(f"/proc/{child}/environ").read_bytes())

    os.kill(node.controllers_pid(), signal.SIGKILL)
    manager.await_message(STATUS="is down: the controllers are restarting")
    manager.await_message(STATUS=READY)
    node.run("drain")
    manager.await_message(STATUS="is draining")
    node.run("undrain")
    manager.await_message(STATUS=READY)
    node.process.send_signal(signal.SIGHUP)
    manager.await_message(RELOADING="1", MONOTONIC_USEC=r"^\d+$")
    manager.await_message(READY="1")
    node.process.terminate()
    manager.await_message(STOPPING="1")
    assert node.await_exit() == 0
    assert manager.senders == {pid}


def test_a_manager_that_does_not_read_stalls_nothing_and_still_learns_of_readiness(node, manager):
    manager.fill()
    node.start()
    node.await_log("notify the service manager")

    assert manager.await_message(READY="1") == {"READY": "1", "STATUS": READY}


def test_a_watchdog_for_another_process_is_not_fed(node, manager):
    node.env |= {"WATCHDOG_USEC": "200000", "WATCHDOG_PID": "1"}
    node.launch()

    assert "WATCHDOG" not in manager.await_message(READY="1")


@pytest.mark.parametrize("name", ["relative", "/" + "long" * 30])
def test_a_wrong_address_is_named_and_stops_nothing(node, name):
    node.env["NOTIFY_SOCKET"] = name
    node.start()

    assert "ignoring NOTIFY_SOCKET" in node.stderr.read_text()


def test_a_lite_that_cannot_enrol_says_why_and_is_not_ready(node, manager, tmp_path):
    flags = ["--mode=master", "--domain=hub", *FREE_PORTS]
    with contextlib.closing(Node(tmp_path / "hub", "hub", flags)) as hub:
        invitation = hub.start().invite("alice", "--lite")
        hub.stop()
        node.launch("--mode=lite", "--join", invitation)
        manager.await_message(STATUS="is not ready: not enrolled with hub yet: ")
        assert not any("READY" in message for message in manager.heard)

        hub.start_again()
        assert manager.await_message(READY="1")["STATUS"] == "The lite node of alice is ready"


def test_a_failed_start_is_told_and_is_never_ready(node, manager):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        node.launch(f"--listen=127.0.0.1:{taken.getsockname()[1]}")
        manager.await_message(STOPPING="1", STATUS="has failed: .*already in use")

    assert node.await_exit() == 1
    assert not any("READY" in message for message in manager.heard)


def test_the_demos_nodes_do_not_speak_for_whoever_runs_it(manager):
    sotto("demo", env={"NOTIFY_SOCKET": manager.name})

    manager.socket.setblocking(False)
    with pytest.raises(BlockingIOError):
        manager.socket.recv(1)


@pytest.mark.parametrize(
    ("group", "message"), [("no-such-group", "has no group"), ("a b", "is not a group's name")]
)
def test_a_wrong_group_is_a_wrong_config(node, group, message):
    assert node.launch("--cli-group", group).await_exit() == 2
    assert message in node.stderr.read_text()
    assert not node.root.exists()


@pytest.fixture(scope="module")
def installed():
    with booted() as made:
        made.receive_package()
        made.run("dpkg --install sotto_*.deb; cp /etc/sotto/sotto.yaml packaged.yaml")
        made.run("useradd carol; useradd dave")
        yield made


@pytest.fixture
def host(installed):
    """alice runs there as the manual sets her up, with the state that earlier tests left."""
    installed.run("""
        systemctl stop sotto
        rm -rf /etc/systemd/system/sotto.service.d
        systemctl daemon-reload
        systemctl reset-failed
    """)
    assert READY in installed.run(blocks("The service")[0])
    return installed


def status_of(host):
    return json.loads(host.run("sotto status --json"))


def run_app(host, name, script, user="root", image=None):
    """What a script prints as an engine."""
    container = {"name": name, "command": ["sh", "-ec", script]}
    templates = [{"name": name, "containers": [container]}]
    app = {"name": name, "image": image or {"name": "host"}, "deploy_templates": templates}
    task = {"alias": name, "app_image": name, "parties": [{"domain_id": "alice"}]}
    job = {"job_id": name, "tasks": [task]}
    host.run("sotto app add -", user, stdin=json.dumps(app).encode())
    host.run("sotto job submit - --wait", user, stdin=json.dumps(job).encode())
    return host.run(f"sotto job logs {name}", user)


def test_the_hardened_unit_leaves_the_whole_sandbox(host):
    status = status_of(host)
    sandbox, process = status["sandbox"], host.run(f"cat /proc/{status['pid']}/status")
    said = run_app(host, "look", "id -u; hostname; env; cat /proc/self/oom_score_adj")

    assert (sandbox["level"], sandbox["seccomp"]) == ("namespaces", True)
    assert sandbox["images"] and sandbox["private_network"]
    assert "\n1000\n" in f"\n{said}" and "\n500\n" in said and "NOTIFY" not in said
    assert re.search(r"CapBnd:\t0+\n.*NoNewPrivs:\t1\nSeccomp:\t2\n", process, re.S)
    assert int(host.unit("MainPID")) == status["pid"]
    group = f"/sys/fs/cgroup{host.unit('ControlGroup')}"
    assert host.run(f"stat -c %U /proc/{status['pid']} {group}").split() == ["sotto", "sotto"]


@pytest.mark.parametrize("runtime", ["sotto", "runc", "crun"])
def test_an_image_runs_under_the_unit(host, tmp_path, runtime):
    """This host shows only cgroup v2, as crun demands."""
    if runtime != "sotto":
        host.run(f"""
            mkdir /etc/systemd/system/sotto.service.d /opt/{runtime}
            ln -s /usr/bin/{runtime} /opt/{runtime}
            printf '[Service]\\nEnvironment=SOTTO_RUNTIME=runc PATH=/opt/{runtime}\\n' \
                > /etc/systemd/system/sotto.service.d/runtime.conf
            systemctl daemon-reload
            systemctl restart sotto
        """)
    builder = Builder(tmp_path)
    with builder.layer("scratch", "engine:1") as root:
        install_busybox(root)
        (root / "mark").write_text("from the image")
    archive = builder.save("engine:1", "docker-archive").read_bytes()
    host.run("sotto image load - --name engine:1", stdin=archive)

    image = {"name": "engine", "tag": "1"}
    said = run_app(host, f"boxed-{runtime}", "cat /mark; echo , as $(id -u).", image=image)
    assert f"from the image, as {1000 if runtime == 'sotto' else 0}." in said


def test_the_service_runs_a_psi_with_a_peer(host):
    said = host.run("""
        bob() { sotto --root /tmp/bob "$@"; }
        systemd-run --unit bob -p Type=notify \
            sotto start --root /tmp/bob --mode autonomy --domain bob --port-offset 1
        bob peer join "$(sotto peer invite bob --address 127.0.0.1:1080)"
        printf 'id\\nk1\\nk2\\n' | sotto data add ours -
        printf 'id\\nk2\\nk3\\n' | bob data add theirs -
        bob data grant theirs --to alice --app psi
        sotto psi --data ours --key id --peer bob --peer-data theirs --peer-key id
        systemctl stop bob
    """)

    assert re.findall(r"^k\d", said, re.M) == ["k2"]


def test_a_folder_is_opened_to_engines_as_the_manual_says(host):
    host.run(blocks("What the unit allows")[0])
    run_app(host, "write", "echo made > /srv/models/model")

    assert host.run("cat /srv/models/model") == "made\n"


def test_a_reload_keeps_the_process_and_a_stop_is_in_order(host):
    def log():
        return host.run("cat /var/lib/sotto/var/logs/sotto.log").rpartition("is starting as")[2]

    pid = host.unit("MainPID")
    host.run("systemctl reload sotto")
    wait_for(lambda: "read the log level again" in log(), "the reload")
    wait_for(lambda: host.unit("ActiveState") == "active", "its end")
    assert host.unit("MainPID") == pid

    host.run("systemctl stop sotto")
    assert (host.unit("Result"), host.unit("ExecMainStatus")) == ("success", "0")
    assert log().endswith("node: stopped\n") and "ERROR" not in log()
    assert "sudo systemctl start sotto" in host.run("sotto status", status=1)


def test_a_frozen_node_is_replaced_by_the_watchdog(host):
    host.run("""
        mkdir /etc/systemd/system/sotto.service.d
        printf '[Service]\\nWatchdogSec=2\\nRestartSec=0\\nWatchdogSignal=KILL\\n' \
            > /etc/systemd/system/sotto.service.d/hasty.conf
        systemctl daemon-reload
        systemctl restart sotto
    """)
    pid, fed = host.unit("MainPID"), host.unit("WatchdogTimestampMonotonic")
    wait_for(lambda: host.unit("WatchdogTimestampMonotonic") != fed, "another feed")
    host.run(f"kill -STOP {pid}")
    wait_for(lambda: host.unit("NRestarts") != "0" and host.unit("SubState") == "running", "it")

    assert status_of(host)["pid"] != int(pid)
    assert "Watchdog timeout" in host.run("journalctl --sync; journalctl -u sotto")


def test_a_wrong_config_is_named_and_not_tried_again(host):
    host.run("echo 'logLevl: debug' > /etc/sotto/sotto.yaml; systemctl restart sotto", status=1)
    assert (host.unit("SubState"), host.unit("ExecMainStatus")) == ("failed", "2")
    wait_for(lambda: "/etc/sotto/sotto.yaml:1: unknown key" in host.journal(), "the cause")

    host.run("rm -r /var/lib/sotto; cp packaged.yaml /etc/sotto/sotto.yaml")
    host.run("systemctl start sotto", status=1)
    assert (host.unit("SubState"), host.unit("ExecMainStatus")) == ("failed", "2")
    wait_for(lambda: "mode and domainID in /etc/sotto/sotto.yaml" in host.journal(), "the cause")


def open_to(host, user, root):
    """What there is in a root that a user can read or write, by names that root lists."""
    paths = host.run(f"find {root} -mindepth 1").encode()
    script = 'while read -r path; do [ ! -r "$path" -a ! -w "$path" ] || echo "$path"; done'
    return {Path(path).name for path in host.run(script, user, stdin=paths).split()}


SHARED = {"api.sock", "token", "logs", "sotto.log"}


def test_a_member_has_the_commands_and_no_other_file(host):
    assert "alice is ready" in host.run(blocks("Who may use the commands")[0])
    host.run("sotto data add secret -", "carol", stdin=b"id\n7\n")
    assert "hello" in run_app(host, "greet", "echo hello", "carol")

    assert "node: ready in" in host.run("sotto logs", "carol")
    assert open_to(host, "carol", "/var/lib/sotto") == SHARED
    assert open_to(host, "dave", "/var/lib/sotto") == set()
    for command in ("sotto status", "sotto logs"):
        assert "sudo usermod -aG sotto dave" in host.run(command, "dave", status=1)
    host.run("systemctl stop sotto")
    assert "no node is running in /var/lib/sotto" in host.run("sotto status", "carol", status=1)


@pytest.mark.parametrize(
    ("before", "loss"),
    [("true", "rm -r /var/lib/sotto/*"), ("systemctl stop sotto", "rm -r /var/lib/sotto")],
    ids=["running, into its folder", "stopped, onto a new host"],
)
def test_root_backs_the_service_up_and_restores_it(host, before, loss):
    host.run("usermod -aG sotto carol; sotto data add kept - --replace", stdin=b"id\n7\n")
    fingerprint, config = status_of(host)["fingerprint"], host.run("cat /etc/sotto/sotto.yaml")
    host.run(f"{before}; cd /root; {blocks('Backing up')[0]}")
    assert host.run("find /var/lib/sotto ! -user sotto") == ""
    host.run(f"systemctl stop sotto; {loss}; cp packaged.yaml /etc/sotto/sotto.yaml")

    restore, copy, start = blocks("Restoring the service")[0].splitlines()
    assert f"`{copy}`" in host.run(f"cd /root; {restore}")
    host.run(f"{copy}; {start}")

    assert status_of(host)["fingerprint"] == fingerprint
    assert host.run("cat /etc/sotto/sotto.yaml") == config
    assert host.run("sotto data get kept", "carol").split() == ["id", "7"]
    assert host.run("find /var/lib/sotto ! -user sotto") == ""
    assert open_to(host, "carol", "/var/lib/sotto") == SHARED


def test_a_member_can_make_a_support_bundle_but_no_backup(host):
    host.run("usermod -aG sotto carol")
    for before in "true", "systemctl stop sotto":
        host.run(before)
        assert "only the node's user or root" in host.run("sotto backup no.tar", "carol", status=1)
        host.run(blocks("Asking for support")[0], "carol")
        files = host.run("tar -xOf support.tar --wildcards '*/settings.yaml' '*/sotto.log'")
        assert "alice.example:1080" in files and "node: ready in" in files

    assert "usermod -aG sotto dave" in host.run("sotto support-bundle no.tar", "dave", status=1)
    host.run("test ! -e no.tar")


@pytest.mark.parametrize("group", ["sotto", "users"])
def test_an_older_root_is_shared_only_while_the_setting_is_there(installed, group):
    def restart(flags):
        installed.run(f"""
            systemctl stop older-{group} || true
            systemd-run --unit older-{group} -p Type=notify -p User=sotto \
                -p SupplementaryGroups=users sotto start --root {root} --mode autonomy \
                --domain older {" ".join(FREE_PORTS)} {flags}
        """)

    root, member = f"/tmp/older-{group}", f"in-{group}"
    installed.run(f"useradd -G {group} {member}")
    restart("")
    installed.run(f"sotto data add old - --root {root}", stdin=b"id\n7\n")
    assert "--cli-group" in installed.run(f"sotto status --root {root}", member, status=1)

    restart(f"--cli-group {group}")
    assert "old" in installed.run(f"sotto data ls --root {root}", member)
    assert open_to(installed, member, root) == SHARED

    restart("")
    assert open_to(installed, member, root) == set()
    installed.run(f"systemctl stop older-{group}")
