"""`sotto image`, and jobs that run from images."""

import gzip
import os
import shutil
import signal
import subprocess
import types
from pathlib import Path

import pytest
from harness import children_of, command_line, is_alive, wait_for
from images import Builder, folders, install_busybox, manifest_digest
from jobs import add_app, await_clean, await_failure, job, submit, task

pytestmark = pytest.mark.parametrize("controllers_mode", ["subprocess"])


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """engine:2 is engine:1 and a layer that deletes and replaces files."""
    builder = Builder(tmp_path_factory.mktemp("buildah"))
    with builder.layer("scratch", "engine:1") as root:
        install_busybox(root)
        (root / "app/old").mkdir(parents=True)
        (root / "app/old/file").write_text("old\n")
        (root / "app/gone").write_text("gone\n")
        (root / "数据").write_text("data\n")
        (root / "app/version").write_text("1\n")
    settings = ['--entrypoint=["sh","-c"]', '--cmd=["echo $GREETING $PWD; cat version; ls"]']
    settings += ["--env=GREETING=hello", "--workingdir=/app"]
    with builder.layer("engine:1", "engine:2", *settings) as root:
        shutil.rmtree(root / "app/old")
        (root / "app/gone").unlink()
        (root / "app/version").write_text("two\n")
        (root / "app/version").chmod(0o4755)
    return types.SimpleNamespace(
        first=builder.save("engine:1", "docker-archive"),
        docker=builder.save("engine:2", "docker-archive"),
        oci=builder.save("engine:2", "oci-archive"),
        zstd=builder.save("engine:2", "oci-archive", "--compression-format=zstd"),
        first_digest=builder.digest("engine:1"),
        digest=builder.digest("engine:2"),
    )


def listed(node):
    return {image["name"]: image["digest"] for image in node.json("image", "ls")}


def await_folders(node, count):
    wait_for(lambda: len(folders(node)) == count, f"{count} folders of images")
    return folders(node)


def begin_load(node, archive):
    """Returns a load that has had half of its archive, and the unpacker's process id."""

    def unpackers():
        return {pid for pid in children_of(node.process.pid) if "unpack" in command_line(pid)}

    others = unpackers()
    load = node.begin("image", "load", "-", stdin=subprocess.PIPE)
    load.stdin.write(archive.read_bytes()[: archive.stat().st_size // 2])
    load.stdin.flush()
    return load, wait_for(lambda: unpackers() - others, "the unpacker").pop()


def test_every_format_gives_the_same_files(alice, built):
    assert "No images yet" in alice.run("image", "ls").err
    for archive in built.docker, built.oci, built.zstd:
        for words, stdin in ([archive], b""), (["-"], gzip.compress(archive.read_bytes(), 1)):
            loaded = alice.run("image", "load", *words, stdin=stdin)
            assert f"Loaded image engine:2, {built.digest}." in loaded.out
            (root,) = await_folders(alice, 1)
            assert list((root / "app").iterdir()) == [root / "app/version"]
            assert (root / "app/version").read_text() == "two\n"
            assert (root / "数据").read_text() == "data\n"
            assert (root / "app/version").stat().st_mode & 0o7777 == 0o755
    image = next(each for each in alice.json("image", "ls") if each["name"] == "engine:2")
    assert image["manifests"] == [manifest_digest(built.zstd)]
    assert (image["entrypoint"], image["working_dir"]) == (["sh", "-c"], "/app")
    assert built.digest in alice.run("image", "ls").out


def test_files_stay_for_as_long_as_a_name_does(alice, built):
    alice.run("image", "load", built.oci, "--name", "r.example/a")
    alice.run("image", "load", built.docker, "--name", "b:1")
    alice.run("image", "load", built.first, "--name", "r.example/a")
    alice.stop(signal.SIGKILL)
    alice.start()
    assert listed(alice) == {"r.example/a:latest": built.first_digest, "b:1": built.digest}
    await_folders(alice, 2)

    assert "though b:1 is" in alice.run("image", "rm", "b", status=1).err
    assert alice.run("image", "rm", "b:1").out == "Removed image b:1.\n"
    (root,) = await_folders(alice, 1)
    assert (root / "app/version").read_text() == "1\n"
    alice.run("image", "rm", "r.example/a")
    await_folders(alice, 0)


def test_a_bad_archive_is_refused_and_leaves_nothing(new_node, built):
    alice = new_node(config="image: {maxSizeMB: 1}").start()
    for archive, reason in [
        (b"not an archive\n" * 2000000, "not a tar archive"),
        (b"", "not an archive of images"),
        (gzip.compress(built.docker.read_bytes()[:5000])[:-100], "cut short"),
        (built.docker.read_bytes(), "more than 1Mi; the setting image.maxSizeMB"),
    ]:
        assert reason in alice.run("image", "load", "-", stdin=archive, status=1).err
    assert "image name" in alice.run("image", "load", built.oci, "--name", "A", status=2).err
    assert listed(alice) == {}
    await_folders(alice, 0)


def test_a_damaged_archive_does_not_replace_an_image(alice, built):
    alice.run("image", "load", built.first, "--name", "engine")
    before = await_folders(alice, 1)
    for archive in built.docker, built.oci:
        damaged = bytearray(archive.read_bytes())
        damaged[len(damaged) // 2] ^= 1
        refusal = alice.run("image", "load", "-", "--name", "engine", stdin=damaged, status=1)
        assert "is damaged: its digest is sha256:" in refusal.err
    assert listed(alice) == {"engine:latest": built.first_digest}
    assert await_folders(alice, 1) == before


@pytest.mark.parametrize("victim", ["command", "unpacker", "node", "stopped node"])
def test_a_load_that_is_cut_off_leaves_nothing(alice, built, victim):
    load, unpacker = begin_load(alice, built.docker)
    await_folders(alice, 1)
    if victim == "command":
        load.kill()
    elif victim == "unpacker":
        os.kill(unpacker, signal.SIGKILL)
        assert "the unpacker was killed by SIGKILL" in alice.finish(load, status=1).err
    else:
        alice.stop(signal.SIGKILL if victim == "node" else signal.SIGTERM)
        alice.start()
    wait_for(lambda: not is_alive(unpacker), "the unpacker to end")
    await_folders(alice, 0)
    assert listed(alice) == {}


def test_the_unpacker_is_confined_and_has_nothing_of_the_node(alice, built):
    _, unpacker = begin_load(alice, built.docker)
    process = Path(f"/proc/{unpacker}")
    wait_for(
        lambda: "NoNewPrivs:\t1\nSeccomp:\t2\n" in (process / "status").read_text(), "a filter"
    )
    assert (process / "environ").read_bytes() == b""
    held = [link.readlink() for link in (process / "fd").iterdir()]
    assert {
        path.parts[len(alice.root.parts) + 1] for path in held if alice.root in path.parents
    } == {"images"}


def test_loads_run_side_by_side_up_to_a_limit(alice, built):
    loads = [begin_load(alice, built.oci)[0] for _ in range(4)]
    assert "4 archives are being loaded" in alice.run("image", "load", built.oci, status=1).err
    for load in loads:
        load.stdin.write(built.oci.read_bytes()[built.oci.stat().st_size // 2 :])
    for load in loads:
        alice.finish(load)
    assert listed(alice) == {"engine:2": built.digest}
    (root,) = await_folders(alice, 1)
    assert (root / "app/version").read_text() == "two\n"


def test_a_master_takes_no_image(new_node, built):
    master = new_node("hub", mode="master").start()
    assert "load images on its lites" in master.run("image", "load", built.oci, status=1).err


def add_engine(node, *containers, tag="2", pin="", **fields):
    named = [{"name": f"c{index}", **each} for index, each in enumerate(containers or [{}])]
    definition = {
        "name": "engine",
        "image": {"name": "engine", "tag": tag, "id": pin},
        "deploy_templates": [{"name": "main", "containers": named}],
    }
    add_app(node, definition | fields, "--replace")


def start_job(node):
    job_id = f"job-{len(node.json('job', 'ls'))}"
    submit(node, job(task("work", node.domain, app_image="engine"), job_id=job_id))
    return job_id


def log_of(node, job_id):
    node.await_job(job_id, "Succeeded")
    return node.run("job", "logs", job_id).out


def run_engine(node, *containers, **how):
    add_engine(node, *containers, **how)
    return log_of(node, start_job(node))


@pytest.fixture(params=["sotto", "runc"])
def runner(request, new_node):
    node = new_node("alice", "--runtime", request.param).start()
    assert node.status()["sandbox"]["runtime"] == request.param
    return node


def test_a_job_runs_as_its_image_and_its_app_say(runner, built):
    usual = "hello /app\ntwo\nkuscia\nversion\n"  # its certificates are in `kuscia`
    for archive in built.docker, built.oci:
        runner.run("image", "load", archive)
        assert run_engine(runner) == usual
    greeting = [{"name": "GREETING", "value": "hi"}]
    own = {"args": ["echo $GREETING $PWD"], "env": greeting, "working_dir": "/new"}
    assert run_engine(runner, own) == "hi /new\n"
    assert run_engine(runner, {"command": ["cat", "version"]}) == "two\n"
    assert run_engine(runner, {"resources": {"limits": {"memory": "32Mi"}}}) == usual

    change = "echo changed >version; rm /bin/ls; echo >new; cat version"
    assert run_engine(runner, {"args": [change]}) == "changed\n"
    assert run_engine(runner) == usual
    await_clean(runner)


def test_an_image_has_its_config_files_probes_and_services(runner, built):
    runner.run("image", "load", built.oci)
    # The server ends once the client has its page and the probe has seen the server's own file.
    server = {
        "args": [
            "httpd -p $KUSCIA_PORT_WEB_NUMBER -h /www; "
            "until [ -e /fetched -a -s /probed ]; do sleep 0.02; done; cat /probed"
        ],
        "ports": [{"name": "web", "protocol": "HTTP", "scope": "Cluster"}],
        "config_volume_mounts": [{"mount_path": "/www/index.html", "sub_path": "page"}],
        "readiness_probe": {
            "exec": {"command": ["sh", "-c", "cp /www/index.html /probed && pidof httpd"]},
            "period_seconds": 1,
            "timeout_seconds": 30,
        },
    }
    client = {
        "args": [
            "until [ -s /probed ]; do sleep 0.02; done; "
            "wget -qO- http://$TASK_ID-0-web.alice.svc/ && touch /fetched"
        ]
    }
    log = run_engine(
        runner, server, client, config_templates={"page": "at {{.KUSCIA_DOMAIN_ID}}\n"}
    )
    assert log == "at alice\nat alice\n"


def test_a_replica_keeps_its_image_when_that_is_removed(runner, built):
    runner.run("image", "load", built.oci)
    runner.run("image", "load", built.first)
    await_folders(runner, 2)
    wait = "touch $HOME/up; until [ -e $HOME/go ]; do sleep 0.02; done; cat version /数据"
    add_engine(runner, {"args": [wait]})
    job_id = start_job(runner)
    (mark,) = wait_for(lambda: list((runner.root / "var/work").glob("*/up")), "the engine")

    runner.run("image", "rm", "engine:2")
    for name in listed(runner):
        runner.run("image", "rm", name)
    await_folders(runner, 1)
    mark.with_name("go").touch()
    assert log_of(runner, job_id) == "two\ndata\n"
    await_folders(runner, 0)


def test_a_job_needs_the_very_image_that_its_app_names(runner, built):
    def failure(**how):
        add_engine(runner, **how)
        job_id = start_job(runner)
        await_failure([runner], "alice", "image_missing", job_id)
        return runner.run("job", "show", job_id).out

    assert "engine:2 is not loaded on this machine; `sotto image load" in failure()
    runner.run("image", "load", built.oci)
    text = failure(pin=built.first_digest)
    assert f"to {built.first_digest}, but the one loaded on this machine is {built.digest}" in text
    for pin in built.digest, manifest_digest(built.oci):
        assert "two" in run_engine(runner, pin=pin)


def test_a_node_does_not_start_without_the_runtime_that_it_asks_for(new_node, tmp_path):
    node = new_node("alice", "--runtime", "runc", env={"PATH": str(tmp_path)}).launch()
    assert node.await_exit() == 1
    assert "neither runc nor crun is in PATH" in node.stderr.read_text()
