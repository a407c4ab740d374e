# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The command line of mana-sim: its errors, exit statuses and choice of provider."""

from pathlib import Path

from harness.build import ACTOR, BUILD, SIM
from harness.processes import run, sh, start, start_paused, words


def test_bad_values_are_named_with_their_form():
    for option, value, form in [
        ("--profile", "newest", "legacy"),
        ("--provider", "theirs", "system"),
        ("--fabric", "../x", "letters"),
        ("--loss", "2", "2%"),
        ("--reorder", "nan", "0 to 1"),
        ("--delay", "5", "50us"),
        ("--seed", "-1", "number"),
        ("--memlock", "1T", "64K"),
        ("--part-id", "0x100000000", "below 2"),
    ]:
        refused = run(SIM, f"run {option}={value} -- touch ran", status=2)
        refused.says(f"^mana-sim: {option}: '{value}' is not .*{form}")
    assert not Path("ran").exists()


def test_misuse_is_explained(scratch):
    for line, patterns in {
        "": ["run, status, inject or stop"],
        "run": ["needs a command"],
        "run ls -l": [r"run \[OPTIONS\] -- COMMAND"],
        "run --private --fabric a -- true": [],
        "status -- true": [],
        "inject earthquake": ["'earthquake' is not port-down"],
        "inject": ["inject needs port-down", "Try 'mana-sim inject --help'"],
        "inject qp-fatal": ["needs --qp"],
        "inject remove-device --port 1": [],
    }.items():
        run(SIM, line, status=2).says(*patterns)
    run(SIM, "daemon", scratch, status=1).says("only .mana-sim run")
    run(SIM, "run -- true", status=125, MANA_SIM_TMPDIR=scratch / "absent").says(
        "absent: No such file"
    )
    run(SIM, "run --help").says("--pcap FILE")


def test_a_fabric_that_is_not_running_says_so():
    run(SIM, "status --fabric idle", status=1).says("'idle' is not running$")
    run(SIM, "stop")
    actor = start_paused(SIM, "run --fabric busy --", ACTOR, "pause")
    refused = run(SIM, "inject port-down", status=1)
    refused.says("'default' is not running; give --fabric one of: busy$")
    actor.finish()


def test_the_commands_status_and_words_pass_through():
    run(SIM, "run --", sh("exit 42"), status=42)
    run(SIM, "run --", sh("ulimit -c 0; kill -SEGV $$"), status=139)
    run(SIM, "run -- ./absent", status=127).says("cannot run './absent'")
    run(SIM, "run -- /dev/null", status=126)
    printed = run(SIM, "run -- printf <%s>", ["a b", "", "--", "--trace", "$HOME", "[x,y]"])
    assert printed.output == "<a b><><--><--trace><$HOME><[x,y]>"
    start(SIM, "run -- cat").send("piped\n").finish().says("^piped$")
    run(sh('"$1" run -- true <&- >&- 2>&-'), SIM)


def test_conflicting_options_are_refused_and_omitted_ones_are_not():
    actor = start_paused(SIM, "run --profile extended --loss 1% --", ACTOR, "pause")
    refused = run(SIM, "run --profile legacy -- true", status=125)
    refused.says("running with --profile extended, which conflicts with --profile legacy")
    run(SIM, "run --memlock 1M -- true", status=125).says("running with no --memlock")
    run(SIM, "run --no-guest-rdma -- true", status=125).says("conflicts with --no-guest-rdma")
    run(SIM, "run --loss 0.01 --seed 1 -- true")
    run(SIM, "run --", SIM, "status").says("profile extended")
    run(SIM, "run --fabric other --", SIM, "status").says("profile legacy").never_says("^context")
    actor.finish()


def test_limits_and_identity_reach_the_program():
    run(SIM, "run --", ACTOR, "register part-id").says("^register: ok", "^part-id: 3$")
    limited = run(SIM, "run --memlock 512K --part-id 4119 --", ACTOR, "register part-id")
    limited.says("^register: ENOMEM", "^part-id: 4119$")


def test_an_installation_works_from_any_path(scratch):
    for component in "provider", "simulator":
        run("cmake --install", BUILD, "--prefix", scratch / "installed", "--component", component)
    prefix = Path("installed").rename(scratch / "odd: $prefix; here")
    actor = run(prefix / "bin/mana-sim", "run --", ACTOR, "write provider").says("^write: ok")
    assert f"provider: {prefix}/" in actor.stdout


def test_the_systems_provider_never_stands_in_for_ours(scratch):
    run("mkdir -p copy/bin copy/lib")
    run("cp", SIM, "copy/bin")
    run("cp", BUILD / "lib/libmana-sim-preload.so", "copy/lib")
    run("copy/bin/mana-sim run -- true", status=125).says(r"libmana-rdmav\d+.so is missing")
    run("copy/bin/mana-sim run --provider system -- true")

    # Here the copy plays the system's provider, which libibverbs turns to.
    run("cp -L", list(BUILD.glob("lib/libmana-rdmav*.so")), "copy/lib")
    theirs = words(f"env RDMAV_DRIVERS={scratch}/copy/lib/libmana", ACTOR, "provider")
    refused = run(SIM, "run --", theirs, status=1)
    refused.says(rf"loaded {scratch}/copy/lib/libmana-rdmav\d+.so instead of")
    run(SIM, "run --", SIM, "run --provider system --", theirs).says(f"^provider: {scratch}/copy/")
