"""Debug builds, packaged as `sam build` would package them."""

import fcntl
import os
import re
import subprocess
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

from local_aws import ROOT, TARGET


@dataclass(frozen=True)
class Build:
    source: Path
    binaries: Path

    def template(self):
        """The real template, with debug builds in place of `sam build`'s."""
        template = (self.source / "template.yaml").read_text()
        for function in ("ingress", "worker", "monitor"):
            package = zipped(self.binaries / function)
            template = re.sub(
                rf"(Binary: {function}\}}.*?CodeUri: )\.", rf"\g<1>{package}", template, count=1, flags=re.S
            )
        return template


CURRENT = Build(ROOT, TARGET / "debug")
# `make released` builds this one.
RELEASED = Build(TARGET / "released/source", TARGET / "released/debug")


def zipped(binary):
    """A function's package. It is kept beside the binary, with the same date, for other tests to use."""
    package = binary.with_suffix(".zip")
    with binary.open("rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        built = binary.stat().st_mtime_ns
        if not package.exists() or package.stat().st_mtime_ns != built:
            with tempfile.TemporaryDirectory() as scratch:
                subprocess.run(["strip", "-o", f"{scratch}/bootstrap", binary], check=True)
                with zipfile.ZipFile(package, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                    archive.write(f"{scratch}/bootstrap", "bootstrap")
            os.utime(package, ns=(built, built))
    return package
