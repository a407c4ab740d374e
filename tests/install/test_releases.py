# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What happens in another rdma-core: a fork, a later release, or conda's."""

import os
import shutil
from pathlib import Path

from harness.build import BUILD, SIM, SOURCE, setting
from harness.fabric import DEVICE, reference_prefix
from harness.processes import need, run

# Only libmana offers so large a CQ.
SERVED_BY_LIBMANA = "max_cqe:.*1048576"
DRIVER = BUILD / "lib/libmana"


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
        devinfo.says(SERVED_BY_LIBMANA)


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


def compile_c(*words):
    run([setting("CMAKE_C_COMPILER")], *words)


def test_a_fork_is_served_unless_its_table_cannot_be_verified(scratch):
    need("ibv_devinfo")
    libibverbs = Path(setting("IBVERBS_LIBRARY"))
    source = SOURCE / "tests/install/fork.c"
    compile_c("-shared -fPIC -o fork.so", source, "-Wl,--no-as-needed", libibverbs)
    # create_cq_ex has a slot from 16 to 19, by release. Nothing tells it from a new neighbour.
    declined = 0
    for slot in 0, *range(15, 22), 60:
        fork = {"LD_PRELOAD": scratch / "fork.so", "ADDED_SLOT": slot}
        devinfo = run(SIM, "run -- ibv_devinfo -v -d", DEVICE, status=None, **fork)
        if not devinfo.find(SERVED_BY_LIBMANA):
            assert devinfo.stderr.count("libmana: cannot verify the slot of create_cq_ex in /") == 1
            declined += 1
    assert declined == 2


def test_one_setting_gives_condas_programs_libmana():
    devinfo = [SIM, "run --provider system --", reference_prefix() / "bin/ibv_devinfo", "-v"]
    run(*devinfo).says("max_cqe").never_says(SERVED_BY_LIBMANA)
    run(*devinfo, RDMAV_DRIVERS=DRIVER).says(SERVED_BY_LIBMANA)


def test_a_releases_own_pingpong_runs_with_no_setting(pair):
    """It was compiled with that release's structures. scripts/test-releases names each release."""
    prefix = Path(os.environ.get("MANA_TEST_RDMA_CORE") or reference_prefix())
    options = f"--ib-dev {DEVICE} --gid-idx 0 --iters 200 --new_send --chk --events".split()
    server = [prefix / "bin/ibv_rc_pingpong", *options]
    pair(server, [*server, "127.0.0.1"], expect=["^200 iters"])


def test_a_program_that_links_condas_libmana_needs_ours_preloaded():
    libraries = reference_prefix() / "lib"
    Path("main.c").write_text("""
        #include <infiniband/manadv.h>
        int main(void) {
          struct ibv_context* context = ibv_open_device(*ibv_get_device_list(NULL));
          struct ibv_device_attr device;
          struct manadv_ctx_allocators allocators = {0};
          return !context || ibv_query_device(context, &device) || device.max_cqe != 1048576 ||
                 manadv_set_context_attr(context, MANADV_CTX_ATTR_BUF_ALLOCATORS, &allocators);
        }
    """)
    # conda's compilers link like this, and such a path counts for more than LD_LIBRARY_PATH.
    link = [f"-L{libraries}", f"-Wl,--disable-new-dtags,-rpath,{libraries}"]
    compile_c("main.c -o main -I", SOURCE / "include", link, "-lmana -libverbs")
    run(SIM, "run -- ./main", status=1).says("instead of .* LD_PRELOAD")
    run(SIM, "run -- ./main", LD_PRELOAD=BUILD / "lib/libmana.so.1")


def test_a_second_copy_of_libmana_changes_nothing(scratch):
    need("ibv_devinfo")
    for link in BUILD.glob("lib/libmana-rdmav*.so"):
        shutil.copy(link, scratch)
    drivers = f"{DRIVER}:{scratch}/libmana:{DRIVER}"
    devinfo = run(SIM, "run --provider system -- ibv_devinfo -v", RDMAV_DRIVERS=drivers)
    assert devinfo.says(SERVED_BY_LIBMANA).stdout.count(f"hca_id:\t{DEVICE}\n") == 1
