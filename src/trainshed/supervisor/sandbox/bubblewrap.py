"""Builds the bubblewrap command that shows a host its own disk and little else."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath

from trainshed.core.workspace import HostFolder

SYSTEM_FOLDERS = ("/usr", "/etc", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/sys", "/nix")
# Enough to act as root on one's own files and ports. None of them reaches the machine.
CAPABILITIES = ("DAC_OVERRIDE", "FOWNER", "CHOWN", "SETUID", "SETGID", "NET_BIND_SERVICE")
# An image may have no Python for our launcher, so that starts outside it, and then changes root.
IMAGE_ROOT = "/image"


class Sandbox:
    """Collects a host's mounts, and turns them into a bubblewrap command."""

    def __init__(
        self,
        bubblewrap: str,
        folder: HostFolder,
        hostname: str,
        shm_bytes: int,
        has_image: bool = False,
    ) -> None:
        self._folder = folder
        self._root = IMAGE_ROOT if has_image else ""
        capabilities = (*CAPABILITIES, "SYS_CHROOT") if has_image else CAPABILITIES
        self._options = [
            *(bubblewrap, "--die-with-parent", "--new-session", "--as-pid-1"),
            *("--unshare-pid", "--unshare-ipc", "--unshare-uts", "--hostname", hostname),
            *("--cap-drop", "ALL"),
            *(word for name in capabilities for word in ("--cap-add", f"CAP_{name}")),
        ]
        self._visible: list[PurePosixPath] = []
        self._mounts = {"/": ["--bind", str(folder.root), "/"]}
        self._mount("/proc", "--proc")
        self._mount("/dev", "--dev")
        self._mount("/dev/shm", "--perms", "1777", "--size", str(shm_bytes), "--tmpfs")
        for path in SYSTEM_FOLDERS:
            if os.path.islink(path):
                folder.outside(path).symlink_to(os.readlink(path))
            elif os.path.isdir(path):
                self.bind_for_launcher(path, path)
        if has_image:
            self.bind("/sys", "/sys")

    def bind(self, source: str, target: str, writable: bool = False) -> None:
        if writable or self._root:
            self._mount(target, "--bind" if writable else "--ro-bind", source)
        else:
            self.bind_for_launcher(source, target)

    def bind_for_launcher(self, source: str, target: str) -> None:
        """Mounts a path read-only for the launcher. A job with no image of its own sees it too."""
        if source == target:
            self._visible.append(PurePosixPath(source))
            # Already there by way of a link such as /lib -> usr/lib.
            if self._folder.outside("/".join(target.split("/")[:2])).is_symlink():
                return
        self._mounts[target] = ["--ro-bind", source, target]

    def pin(self, folder: Path) -> None:
        """Makes a folder a mount point, as on AWS, so that the job can't swap it for a link."""
        self.bind(str(folder), self._folder.inside(folder), writable=True)

    def overlay(self, layers: Sequence[str], target: str, name: str) -> None:
        """Mounts `layers`, lowest first. Writes land on the host's disk and never in a layer."""
        upper, work = (self._folder.overlays / name / part for part in ("upper", "work"))
        upper.mkdir(parents=True)
        work.mkdir()
        sources = [word for layer in layers for word in ("--overlay-src", layer)]
        self._mount(target, *sources, "--overlay", str(upper), str(work))

    def add_devices(self, paths: Iterable[str]) -> None:
        for path in paths:
            self._mount(path, "--dev-bind-try", path)

    def replace_files(self, contents: Mapping[str, str]) -> None:
        for path, content in contents.items():
            # /etc/resolv.conf is often a link into /run, which is the host's own here.
            target = path if self._root else os.path.realpath(path)
            if self._root or os.path.exists(target):
                source = self._folder.path / PurePosixPath(path).name
                source.write_text(content)
                self.bind(str(source), target)

    def hide(self, paths: Iterable[str]) -> None:
        """Covers each of these paths that the job could otherwise see with an empty folder."""
        for path in map(PurePosixPath, paths):
            if any(folder in path.parents for folder in self._visible):
                cover = self._folder.outside(str(path))
                cover.mkdir(parents=True, exist_ok=True)
                self._mounts.setdefault(str(path), ["--bind", str(cover), str(path)])

    def command(self) -> list[str]:
        outermost_first = sorted(self._mounts, key=lambda path: len(PurePosixPath(path).parts))
        mounts = (word for target in outermost_first for word in self._mounts[target])
        return [*self._options, *mounts, "--chdir", "/"]

    def _mount(self, target: str, *how: str) -> None:
        place = (self._root + target).rstrip("/")
        self._mounts[place] = [*how, place]
