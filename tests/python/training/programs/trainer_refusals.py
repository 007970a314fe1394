"""What the Trainer refuses, in a process to which DeepSpeed seems to be installed.

Until training starts, transformers and accelerate need only its version and its engine's class.
"""

import sys
from pathlib import Path

import torch
from common import raises, run_checks

folder = Path(sys.argv[1])
(folder / "deepspeed.py").write_text("import torch\nclass DeepSpeedEngine(torch.nn.Module): ...")
(folder / "deepspeed-0.18.0.dist-info").mkdir()
(folder / "deepspeed-0.18.0.dist-info/METADATA").write_text("Name: deepspeed\nVersion: 0.18.0\n")
sys.path.insert(0, str(folder))

import transformers as hf  # noqa: E402

from brim.integrations.transformers import Trainer  # noqa: E402


def trainer(**arguments):
    return Trainer(torch.nn.Linear(2, 2), hf.TrainingArguments(sys.argv[1], **arguments))


def check_optimizers_that_step_in_the_backward_pass():
    trainer(optim="sgd")
    for name in "lomo", "adalomo", "galore_adamw_layerwise":
        with raises(ValueError, f"under the {name} optimizer"):
            trainer(optim=name)


def check_deepspeed():
    with raises(ValueError, "under DeepSpeed"):
        trainer(deepspeed={"zero_optimization": {"stage": 2}})


run_checks(globals())
