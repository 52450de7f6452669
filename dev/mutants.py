"""Shows that the simulation can fail: takes each safeguard out of a copy of the source in turn."""

import re
import shutil
import subprocess
import sys

from local_aws import ROOT, TARGET

SEEDS = "5000"

# A name, a file in shared/inbox/src, a pattern that occurs once in it, and what replaces that.
MUTANTS = [
    ("re-sending on a duplicate", "ingress.rs", r"stored\.fate == Fate::Waiting", "existing.is_none()"),
    ("the fence", "inbox.rs", r"Some\(std::mem::take\(&mut chat\.version\)\)", "None"),
    (
        "fixed membership",
        "rules/ticket.rs",
        r"None => prepare\(turn\.clone\(\)\),",
        "None => prepare(StoredTurn { others: Vec::new(), ..turn.clone() }),",
    ),
    (
        "storing the reply",
        "rules/attempt.rs",
        r"if !turn\.reply\.is_empty\(\) \{",
        "if turn.reply.is_empty() && turn.used > MAX_ATTEMPTS {",
    ),
    (
        "counting a crash",
        "rules/attempt.rs",
        r"fail\(state, state\.chat\.clone\(\), turn\.clone\(\), &failure,",
        "fail(state, state.chat.clone(), StoredTurn { used: turn.used - 1, ..turn.clone() }, &failure,",
    ),
    (
        "the idempotency key",
        "reply/mod.rs",
        r"message_id\.unwrap_or\(turn\.id\.as_str\(\)\)",
        "&fastrand::u64(..).to_string()",
    ),
    ("the turn's id in its keys", "reply/mod.rs", r'generation\} \{\}", turn\.id', 'generation} {}", 0'),
    (
        "holding back a failed ticket's followers",
        "worker/batch.rs",
        r"let kept = group\.split_off\(index\);",
        """for follower in group[index + 1..].iter().rev() { self.settle(follower, invocation).await; }
        let kept = group.split_off(index);""",
    ),
    (
        "knowing an echo by its text",
        "transcript/matching.rs",
        r"\.or_else\(\|\| self\.match_text\(report\)\)",
        "",
    ),
    (
        "taking back what a failed reply had answered",
        "rules/report.rs",
        r"transcript\.take_back_failed\(&mut chat\);",
        "",
    ),
    ("remembering an erasure", "rules/report.rs", r"erasure\.covers\(&report\.line\)", "false"),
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
    build = [
        "cargo",
        "build",
        "--quiet",
        "--profile",
        "sim",
        "-p",
        "whasp-inbox-sim",
        "--target-dir",
        "target",
    ]

    survivors = 0
    for name, file, pattern, replacement in MUTANTS:
        path = copy / "shared/inbox/src" / file
        source = path.read_text()
        mutated, places = re.subn(pattern, replacement, source)
        if places != 1:
            raise SystemExit(f"{name}: the pattern occurs {places} times in {file}; update dev/mutants.py")
        path.write_text(mutated)
        built = subprocess.run(build, cwd=copy, capture_output=True, text=True)
        path.write_text(source)
        if built.returncode:
            raise SystemExit(f"{name}: the mutant does not build\n{built.stderr}")
        run = subprocess.run([copy / "target/sim/whasp-inbox-sim", SEEDS], capture_output=True, text=True)
        caught = re.search(r"^seed \d+: (P\d+|erase).*", run.stdout, re.MULTILINE)
        print(f"without {name}: {caught[0][:150] if caught else 'NOT CAUGHT'}", flush=True)
        survivors += not caught
    return survivors


if __name__ == "__main__":
    sys.exit(main())
