"""The callback is imported before the library, so it has to suit both of its names."""

import csv
import importlib
import pickle
import sys
from pathlib import Path

import torch
from common import MiB, raises, room

import brim
from brim.integrations.lightning import MemoryCallback


class Steps:
    def __init__(self, spike):
        super().__init__()
        self.layer, self.spike = torch.nn.Linear(2, 1), spike

    def training_step(self, batch, index):
        torch.ones(self.spike if self.global_step == 2 else 1, dtype=torch.uint8)
        return self.layer(batch).mean()

    validation_step = training_step

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())


def fit(name, spike):
    library = importlib.import_module(name)
    module = type("Module", (Steps, library.LightningModule), {})(spike)
    callback = pickle.loads(pickle.dumps(MemoryCallback()))
    logger = library.loggers.CSVLogger(sys.argv[1])
    quiet = {"enable_progress_bar": False, "enable_checkpointing": False, "accelerator": "cpu"}
    trainer = library.Trainer(
        callbacks=[callback], logger=logger, max_epochs=1, log_every_n_steps=2, **quiet
    )
    trainer.fit(module, *[torch.utils.data.DataLoader(torch.ones(6, 2))] * 2)
    return trainer


with brim.record() as run:
    trainer = fit("lightning.pytorch", 100 * MiB)
names = [phase["name"] for phase in run.summary().to_dict()["phases"]]
assert names == ["validate", "train", "validate"], names
with Path(trainer.log_dir, "metrics.csv").open() as file:
    before, during, after, _ = [int(row["memory_peak/cpu"]) for row in csv.DictReader(file)]
assert during - 90 * MiB > max(before, after)
assert trainer.callback_metrics["memory_peak/cpu"] > 0

with brim.record() as run, room(1024), raises(RuntimeError, "can't allocate memory"):
    fit("pytorch_lightning", 4096 * MiB)
assert "can't allocate memory" in str(run.summary()), run.summary()
