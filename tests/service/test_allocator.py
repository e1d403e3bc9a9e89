import os
import platform
import subprocess
import sys

import pytest

COUNT_HEAPS = """
import ctypes, threading
from sidecar.service.allocator import release_memory, use_one_heap
use_one_heap()
together = threading.Barrier(4)
threads = [threading.Thread(target=lambda: (bytearray(10_000), together.wait())) for _ in range(4)]
[thread.start() for thread in threads]
[thread.join() for thread in threads]
release_memory(0)
ctypes.CDLL(None).malloc_stats()
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc has a heap for each thread")
@pytest.mark.parametrize(("given", "heaps"), [({}, 1), ({"MALLOC_ARENA_MAX": "3"}, 3)])
def test_threads_share_one_heap_unless_the_user_says_otherwise(given, heaps):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MALLOC_")} | given
    done = subprocess.run([sys.executable, "-c", COUNT_HEAPS], env=environment, capture_output=True, check=True)
    assert done.stderr.count(b"Arena ") == heaps
