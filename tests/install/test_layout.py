# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What `cmake --install` lays out, used as its users would."""

import re
from pathlib import Path

import pytest

from harness.build import BUILD, SIM, SOURCE, setting
from harness.fabric import DEVICE
from harness.processes import missing, need, run, sh, words

pytestmark = pytest.mark.ctest(RESOURCE_LOCK="install_manifest")

EXAMPLE = SOURCE / "examples/fast_register.c"


def install_in(prefix):
    run("cmake --install", BUILD, "--prefix", Path(prefix))
    return Path(prefix).resolve()


def pkg_config(prefix, options=""):
    folders = next(prefix.rglob("libmana.so")).parent, Path(setting("IBVERBS_LIBRARY")).parent
    path = ":".join(f"{folder}/pkgconfig" for folder in folders)
    return words(run("pkg-config --cflags --libs", options, "libmana", PKG_CONFIG_PATH=path).stdout)


def compile_example(*flags):
    run([setting("CMAKE_C_COMPILER")], EXAMPLE, "-o example", *flags)


def test_a_program_builds_with_pkg_config_in_a_prefix_with_a_space(scratch):
    prefix = install_in(scratch / "my prefix")
    compile_example(pkg_config(prefix))
    run(prefix / "bin/mana-sim", "run --strict --profile proposed -- ./example")


def test_the_driver_file_names_the_installed_provider():
    need("ibv_devinfo")
    prefix = install_in("prefix")
    keyword, driver = (prefix / "etc/libibverbs.d/mana.driver").read_text().split()
    assert keyword == "driver" and Path(driver).is_relative_to(prefix)
    # libibverbs treats this variable as it does a driver file. Only libmana offers so large a CQ.
    devinfo = run(SIM, "run --provider system -- ibv_devinfo -v -d", DEVICE, RDMAV_DRIVERS=driver)
    devinfo.says("max_cqe:.*1048576")


def test_destdir_holds_everything_and_is_named_nowhere(scratch):
    stage = scratch / "stage"
    run(sh('umask 077; cmake --install "$1" --prefix /usr'), BUILD, DESTDIR=stage)
    texts = run("cat stage/etc/libibverbs.d/mana.driver", next(stage.rglob("libmana.pc")))
    texts.says("^driver /usr/lib.*/libibverbs/libmana$", "^includedir=/usr/include$")
    assert str(scratch) not in texts.stdout
    # These would be broken links, absolute links and unreadable files.
    assert run("find stage -xtype l -o -type l -lname /* -o -type f ! -perm -o=r").stdout == ""
    staged = run(r"find stage ! -type d -printf '/%P\n'").stdout.splitlines()
    assert sorted(staged) == sorted((BUILD / "install_manifest.txt").read_text().splitlines())


def test_a_static_program_uses_the_static_library(scratch):
    if not Path(setting("IBVERBS_LIBRARY")).with_name("libibverbs.a").exists():
        missing("this rdma-core has no libibverbs.a")
    flags = pkg_config(install_in(scratch / "prefix"), "--static")
    # libc stays shared, for the simulator's sake.
    compile_example("-DRDMA_STATIC_PROVIDERS=mana -pthread -Wl,-Bstatic", flags, "-Wl,-Bdynamic")
    run("readelf --dynamic example").never_says("libmana|libibverbs|libstdc")
    run(SIM, "run --strict --provider system --profile proposed -- ./example")


def test_every_call_and_option_is_in_the_manual(scratch, monkeypatch):
    need("mandoc")
    prefix = install_in(scratch / "prefix")
    monkeypatch.chdir(prefix / "share/man")
    header = (prefix / "include/infiniband/manadv.h").read_text()
    calls = re.findall(r"^[a-z].*\b(manadv_\w+)\(", header, re.MULTILINE)
    assert calls and [call for call in calls if not Path(f"man3/{call}.3").exists()] == []
    for program in (prefix / "bin").iterdir():
        page = run(f"mandoc -Tascii -Owidth=1000 man1/{program.name}.1").stdout
        page = re.sub(".\b", "", page)
        subcommands = ["run", "status", "inject", "stop"] if program.name == "mana-sim" else []
        for subcommand in ["", *subcommands]:
            for option in re.findall("--[a-z][a-z-]+", run(program, subcommand, "--help").stdout):
                assert re.search(rf"(?<!\w){option}\b", page), f"{program.name}.1 lacks {option}"
    run("mandoc -Tlint -Werror", list(Path().glob("man?/*")))
