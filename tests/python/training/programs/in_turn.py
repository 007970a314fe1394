"""Usage: in_turn.py FOLDER PROGRAM...  They share one process, and so one import of PyTorch."""

import gc
import logging
import runpy
import sys
from pathlib import Path

import torch.distributed as dist

# Imported after init_process_group, as DDP would import it, this keeps the group for ever in its
# default arguments. gloo's threads then outlive the interpreter, and can abort the process.
import torch.distributed.nn  # noqa: F401

for program in sys.argv[2:]:
    runpy.run_path(program)
    logging.getLogger("brim").handlers.clear()
if dist.is_initialized():
    dist.barrier()
    gc.collect()
    dist.destroy_process_group()
    threads = [each.read_text() for each in Path("/proc/self/task").glob("*/comm")]
    assert not any("gloo" in name for name in threads), f"something holds a group: {threads}"
