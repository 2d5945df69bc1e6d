"""How many cores there are. It loads no library, as the HTTP process asks too."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

# A quota and its period, in the kernel's cgroup v2 and v1.
_CGROUP, _CPU_QUOTAS = (
    Path("/sys/fs/cgroup"),
    (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]),
)


@cache
def usable_cores() -> int:
    """The cores that this process may use, within its container's CPU quota.

    loky does this too, but loading it takes a third as long as a million rows.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for files in _CPU_QUOTAS:
        # Without a quota, the first number is "max" or −1.
        with suppress(OSError, ValueError):
            quota, period = (int(each) for file in files for each in (_CGROUP / file).read_text().split())
            return min(cores, math.ceil(quota / period)) if quota > 0 else cores
    return cores
