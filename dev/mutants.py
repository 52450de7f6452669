"""Shows that the simulation can fail: takes each safeguard out of a copy of the source in turn.

The copy is built once, with every safeguard behind a switch that a variable of the environment turns off.
With all of them on, it must keep every promise.
"""

import os
import re
import shutil
import subprocess
import sys

from local_aws import ROOT, TARGET

SEEDS_TO_PASS = 5000
SEEDS_TO_FAIL = 20_000
SWITCH = """
fn mutant(number: usize) -> bool {
    static OFF: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
    number == *OFF.get_or_init(|| std::env::var("MUTANT").unwrap().parse().unwrap())
}
"""


def either(mutated: str) -> str:
    """For a pattern that is an expression: what stands in its place while the safeguard is off."""
    return rf"(if OFF {{ {mutated} }} else {{ \g<0> }})"


SKIPPED = r"if !OFF { \g<0> }"

# A name, a file in shared/inbox/src, a pattern that occurs once in it, and what replaces that.
MUTANTS = [
    (
        "re-sending on a duplicate",
        "ingress.rs",
        r"stored\.fate == Fate::Waiting",
        either("existing.is_none()"),
    ),
    (
        "asking the worker what is unwanted",
        "unwanted.rs",
        r"word\.unwanted\.contains\(&record\.kind\)",
        either("true"),
    ),
    ("the fence", "commit.rs", r"Some\(std::mem::take\(&mut chat\.version\)\)", either("None")),
    (
        "fixed membership",
        "rules/ticket.rs",
        r"(?<=None => )prepare\(turn\.clone\(\)\)",
        either("prepare(StoredTurn { others: Vec::new(), ..turn.clone() })"),
    ),
    ("the fence of what is recalled", "read/recall.rs", r"it\.version == version", either("true")),
    ("storing the reply", "rules/attempt.rs", r"!turn\.reply\.is_empty\(\)", either("false")),
    (
        "counting a crash",
        "rules/failing.rs",
        r"turn\.clone\(\)(?=, &failure)",
        either("StoredTurn { used: turn.used - 1, ..turn.clone() }"),
    ),
    (
        "the idempotency key",
        "reply/mod.rs",
        r"name\.to_owned\(\)",
        either("fastrand::u64(..).to_string()"),
    ),
    (
        "the turn's id in its keys",
        "reply/mod.rs",
        r'(?<=\{\}", )turn\.id',
        r'if OFF { "" } else { turn.id.as_str() }',
    ),
    (
        "holding back a failed ticket's followers",
        "worker/batch.rs",
        r"let kept = group\.split_off",
        r"for it in group[index + 1..].iter().rev().filter(|_| OFF) { self.settle(it, invocation).await; }"
        r" \g<0>",
    ),
    ("knowing an echo by its text", "transcript/matching.rs", r"self\.match_text\(report\)", either("None")),
    (
        "taking back a failed answer",
        "rules/report.rs",
        r"transcript\.take_back_failed\(&mut chat\);",
        SKIPPED,
    ),
    ("remembering an erasure", "rules/report.rs", r"erasure\.covers\(&report\.line\)", either("false")),
    ("dropping an overtaken draft", "rules/quiet.rs", r"may_fold && is_overtaken", either("false")),
    ("keeping a reply that is no draft", "rules/quiet.rs", r"turn\.is_draft", either("true")),
    ("the limit of three folds", "rules/quiet.rs", r"turn\.folds < MAX_FOLDS", either("true")),
    (
        "keeping a draft that may have been sent",
        "rules/quiet.rs",
        r"!turn\.may_have_sent\(\)",
        either("true"),
    ),
    ("carrying folded messages", "rules/filing.rs", r"fold\.events", either("Vec::new()")),
    ("dropping a draft's state", "rules/attempt.rs", r"step\.changes\.outcome\(\)", either("None")),
    (
        "restoring the state before a stored draft",
        "rules/quiet.rs",
        r"turn\.state_before\.take\(\)",
        either("None"),
    ),
    (
        "holding back a reply in a pause",
        "rules/quiet.rs",
        r"(?s)(if !is_bots\(state, turn\))",
        r"\1 || (OFF && !turn.reply.is_empty() && chat.pause_at(cx.now).is_some())",
    ),
    ("pausing on a handoff", "rules/quiet.rs", r"turn\.hands_off", either("false")),
    (
        "seeing a person behind the turn",
        "rules/quiet.rs",
        r"(?<=let person = )cx\.timing\.pause_on_sent",
        either("false"),
    ),
    (
        "listing a handoff until a person answers",
        "transcript/mod.rs",
        r"is_handed_off\(filed\)",
        either("false"),
    ),
    ("the reply limit", "model/pace.rs", r"turns >= allowed", either("false")),
    ("the limit on one text", "model/pace.rs", r"self\.repeats\(text\) >= MAX_REPEATS", either("false")),
    (
        "stranding what nothing looked at",
        "rules/outage.rs",
        r"is_unreached && !others_succeed",
        either("false"),
    ),
    ("stranding when three chats die", "rules/outage.rs", r"\bis_outage(?= \|\|)", either("false")),
    ("leaving poison dead", "rules/outage.rs", r"turn\.evidence == Evidence::Unreached", either("true")),
    ("stranding the earlier deaths too", "catch_up.rs", r"&trouble\.to_strand(?=\))", either("&[][..]")),
    (
        "holding messages behind a stranded turn",
        "rules/backlog.rs",
        r"event\.is_waiting_message\(\)",
        either("false"),
    ),
    ("holding a turn that had begun", "rules/ticket.rs", r"backlog::park\(state, turn\)", either("None")),
    ("one probe at a time", "catch_up.rs", r"now\.distance\(at\) >= base \* 4", either("true")),
    ("sending a lost ticket again", "catch_up.rs", r"(?<=filter\(\|_\| )is_old", either("false")),
    (
        "clearing dead letters",
        "catch_up.rs",
        r"clear_dead_letters\(self\.inbox, dead_letters\)\.await",
        either("Ok(())"),
    ),
]


def main() -> int:
    copy = TARGET / "mutants"
    for name in ("cli", "examples", "functions", "shared", "tests"):
        shutil.rmtree(copy / name, ignore_errors=True)
        shutil.copytree(
            ROOT / name, copy / name, copy_function=shutil.copy, ignore=shutil.ignore_patterns("target")
        )
    for name in ("Cargo.toml", "Cargo.lock", "README.md"):
        shutil.copy(ROOT / name, copy / name)

    core = copy / "shared/inbox/src"
    (core / "lib.rs").write_text((core / "lib.rs").read_text() + SWITCH)
    for number, (name, file, pattern, replacement) in enumerate(MUTANTS):
        switched = replacement.replace("OFF", f"crate::mutant({number})")
        mutated, places = re.subn(pattern, switched, (core / file).read_text())
        if places != 1:
            raise SystemExit(f"{name}: the pattern occurs {places} times in {file}; update dev/mutants.py")
        (core / file).write_text(mutated)
    # It shares the dependencies that `make sim` has built. The wrapper keeps its own crates apart.
    shared = os.environ | {"CARGO_BUILD_BUILD_DIR": str(TARGET), "RUSTC_WORKSPACE_WRAPPER": "env"}
    build = [
        "cargo",
        "build",
        "--quiet",
        "--profile",
        "sim",
        "--package",
        "whasp-inbox-sim",
        "--target-dir",
        "target",
    ]
    built = subprocess.run(build, cwd=copy, env=shared, capture_output=True, text=True)
    if built.returncode:
        raise SystemExit(f"the mutants do not build\n{built.stderr}")

    def simulate(seeds: int, off: int) -> subprocess.CompletedProcess[str]:
        command = [str(copy / "target/sim/whasp-inbox-sim"), str(seeds)]
        return subprocess.run(command, env=os.environ | {"MUTANT": str(off)}, capture_output=True, text=True)

    whole = simulate(SEEDS_TO_PASS, off=len(MUTANTS))
    if whole.returncode:
        raise SystemExit(f"with every safeguard on: {whole.stdout}{whole.stderr}")
    print(whole.stdout, end="", flush=True)

    survivors = 0
    for number, (name, *_) in enumerate(MUTANTS):
        run = simulate(SEEDS_TO_FAIL, off=number)
        caught = re.search(r"^seed \d+: (P\d+|erase).*", run.stdout, re.MULTILINE)
        print(f"without {name}: {caught[0][:150] if caught else 'NOT CAUGHT'}", flush=True)
        survivors += not caught
    return survivors


if __name__ == "__main__":
    sys.exit(main())
