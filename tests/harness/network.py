# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Network namespaces, which keep a test's traffic and ports away from the host."""

from harness.processes import missing, need, run, sh, start_paused, words

WITH_LOOPBACK = sh('ip link set lo up && exec "$@"')


def unshare(options: str = "--net") -> list[str]:
    """Returns the prefix for a command that is root in new namespaces, a user namespace too."""
    need("ip")
    prefix = words("unshare --map-root-user", options)
    if run(prefix, "true", status=None).status != 0:
        missing(f"this user cannot run {' '.join(prefix)}")
    return prefix


class Network:
    """A namespace with a loopback interface. It lasts until the test ends."""

    def __init__(self) -> None:
        need("ip")
        create, join = words("unshare --net"), "--net"
        if run(create, "true", status=None).status != 0:
            create, join = unshare(), "--net --user --preserve-credentials"
        holder = start_paused(create, WITH_LOOPBACK, sh("echo waiting; cat"))
        self.prefix = words("nsenter --target", holder.pid, join)

    def add_ethernet(self, address: str = "192.0.2.1") -> str:
        """Adds an interface for programs that shun loopback, and returns its address."""
        script = """ip link add sim0 type veth peer name sim1 && ip address add "$1/24" dev sim0 &&
            ip link set sim0 up && ip link set sim1 up"""
        run(sh(script), address)
        return address
