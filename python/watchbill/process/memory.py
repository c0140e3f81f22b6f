"""How much memory this process holds."""

from __future__ import annotations


def memory_kib() -> dict[str, int]:
    """By the kernel's names: VmHWM (the peak), VmRSS, and its parts RssAnon, RssFile, RssShmem."""
    with open("/proc/self/status", errors="replace") as status:
        fields = (line.split() for line in status if line.startswith(("VmHWM", "VmRSS", "Rss")))
        return {name[:-1]: int(size) for name, size, _ in fields}
