"""Images that buildah makes from scratch, offline, in a folder of the test's."""

import contextlib
import json
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

from harness import PATIENCE_S, environment

BUSYBOX = "/bin/busybox"


class Builder:
    """A layer is made by changing a mounted container: RUN would need subordinate user ids."""

    def __init__(self, folder):
        self.folder = folder

    def buildah(self, *words):
        storage = [f"--root={self.folder}/store", f"--runroot={self.folder}/run"]
        buildah = ["buildah", *storage, "--storage-driver=vfs"]
        as_root = [*buildah, "unshare", "--"] if os.geteuid() else []
        places = dict.fromkeys(["HOME", "TMPDIR", "XDG_RUNTIME_DIR"], str(self.folder))
        done = subprocess.run(
            [*as_root, *buildah, *words],
            capture_output=True,
            text=True,
            timeout=PATIENCE_S,
            env=environment(**places),
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    @contextlib.contextmanager
    def layer(self, base, name, *settings):
        """Yields the root of the new image. `settings` are flags of `buildah config`."""
        container = self.buildah("from", "--pull-never", base)
        root = Path(self.buildah("mount", container))
        root.chmod(0o755)
        yield root
        if settings:
            self.buildah("config", *settings, container)
        self.buildah("commit", "--quiet", container, name)

    def save(self, name, transport, *flags):
        path = self.folder / f"{name.replace(':', '-')}.{transport}{''.join(flags)}.tar"
        self.buildah("push", "--quiet", *flags, name, f"{transport}:{path}:{name}")
        return path

    def digest(self, name):
        return "sha256:" + self.buildah("inspect", "--format={{.FromImageID}}", name)


def install_busybox(root):
    (root / "bin").mkdir()
    shutil.copy(BUSYBOX, root / "bin")
    for applet in subprocess.check_output([BUSYBOX, "--list"], text=True).split():
        if applet != "busybox":
            (root / "bin" / applet).symlink_to("busybox")


def manifest_digest(oci_archive):
    with tarfile.open(oci_archive) as archive:
        return json.load(archive.extractfile("index.json"))["manifests"][0]["digest"]


def folders(node):
    return sorted((node.root / "var/images").glob("*"))
