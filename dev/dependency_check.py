"""Checks the dependencies: permissive licences, one TLS stack, and a lean ingress."""

import re
import subprocess
import sys

from local_aws import ROOT

PERMISSIVE = {
    "0BSD",
    "Apache-2.0",
    "BSD-2-Clause",
    "BSD-3-Clause",
    "BSL-1.0",
    "CDLA-Permissive-2.0",
    "ISC",
    "MIT",
}
PERMISSIVE |= {"MIT-0", "Unicode-3.0", "Unlicense", "Zlib"}
OTHER_TLS = {"aws-lc-rs", "aws-lc-sys", "boring", "native-tls", "openssl", "openssl-sys", "s2n-tls"}
NOT_IN_INGRESS = {
    "libsqlite3-sys",
    "reqwest",
    "aws-config",
    "aws-smithy-http-client",
    "h2",
    "whasp-inbox-http",
}


def packages(*selection: str) -> set[tuple[str, str, str]]:
    """The name, version and licence of everything that is linked."""
    tree = [
        "cargo",
        "tree",
        "--locked",
        "--edges",
        "normal",
        "--prefix",
        "none",
        "--format",
        "{p}|{l}|",
        *selection,
    ]
    return set(
        re.findall(
            r"^(\S+) v([^ |]+).*?\|(.*)\|", subprocess.check_output(tree, cwd=ROOT, text=True), re.MULTILINE
        )
    )


def is_permissive(licence: str) -> bool:
    return all(PERMISSIVE & set(re.split(r"[ ()/]+", choice)) for choice in licence.split(" AND "))


def problems() -> list[str]:
    linked = packages("--workspace")
    found = [
        f"{name} has the licence {licence!r}" for name, _, licence in linked if not is_permissive(licence)
    ]
    found += [f"{name} is a second TLS stack" for name, _, _ in linked if name in OTHER_TLS]
    for one in ("rustls", "ring"):
        if len(versions := {version for name, version, _ in linked if name == one}) != 1:
            found.append(f"there must be one {one}, and there are {sorted(versions)}")
    found += [
        f"ingress links {name}" for name, _, _ in packages("--package", "ingress") if name in NOT_IN_INGRESS
    ]
    print(f"{len(linked)} packages checked")
    return found


if __name__ == "__main__":
    sys.exit("\n".join(problems()) or None)
