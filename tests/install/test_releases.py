# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What happens in another rdma-core."""

import shutil
from pathlib import Path

from harness.build import SIM, SOURCE, setting
from harness.fabric import DEVICE
from harness.processes import need, run


def test_the_name_of_libibverbs_does_not_matter(scratch):
    need("ibv_devinfo")
    for name in "libibverbs-1a2b3c.so.1.14.44.7", "libibverbs.so.1.14.35.0", "libibverbs.so.1":
        # It is the same library under another name, so the loader has no objection of its own.
        folder = scratch / f"with-{name}"
        folder.mkdir()
        shutil.copy(setting("IBVERBS_LIBRARY"), folder / name)
        if name != "libibverbs.so.1":
            (folder / "libibverbs.so.1").symlink_to(name)
        devinfo = run(SIM, "run -- ibv_devinfo -v -d", DEVICE, LD_LIBRARY_PATH=folder)
        devinfo.says("max_cqe:.*1048576")  # Only libmana offers so large a CQ.


def test_only_a_release_that_is_too_old_stops_the_build(scratch):
    Path("rdma/lib/pkgconfig").mkdir(parents=True)
    Path("CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.21)
        project(probe NONE)
        set(IBVERBS_LIBRARY [[{setting("IBVERBS_LIBRARY")}]] CACHE FILEPATH "")
        include([[{SOURCE}/cmake/rdma_core.cmake]])
    """)

    def configure(release):
        description = f"Name: libibverbs\nDescription:\nVersion: 1.14.{release}.0\n"
        Path("rdma/lib/pkgconfig/libibverbs.pc").write_text(description)
        return f"cmake -S . -B build{release} -G Ninja -DCMAKE_PREFIX_PATH={scratch}/rdma"

    run(configure(35), status=1).says("rdma-core 35 is not supported")
    run(configure(66))
