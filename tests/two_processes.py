"""Running a module as the two processes of one JAX program, on the loopback address."""

import json
import socket
import subprocess
import sys
from pathlib import Path


def reports_of(module, folder):
    """Each process gets an address, its rank and a folder, where it writes `report.json`."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command, root = [sys.executable, "-m", module, address], Path(__file__).parent.parent
    jobs = [subprocess.Popen([*command, rank, folder / rank], cwd=root) for rank in "01"]
    try:
        assert [job.wait(timeout=600) for job in jobs] == [0, 0]
    finally:
        for job in jobs:
            job.kill()
    return [json.loads((folder / rank / "report.json").read_text()) for rank in "01"]
