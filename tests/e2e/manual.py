"""Runs commands as the manual prints them."""

import re
import subprocess

from local_aws import ROOT


def documented(page, start):
    """The one command on a page that starts like this."""
    (command,) = re.findall(rf"^{re.escape(start)}(?:.*\\\n)*.*", (ROOT / page).read_text(), re.MULTILINE)
    return command


def shell(command, env, cwd=ROOT, check=True, **options):
    """What a command prints, with its errors if it is meant to fail."""
    done = subprocess.run(command, shell=True, cwd=cwd, env=env, capture_output=True, text=True, **options)
    assert (done.returncode == 0) == check, done.stdout + done.stderr
    return done.stdout if check else done.stdout + done.stderr
