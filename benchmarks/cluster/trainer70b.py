"""A full fine-tune of Llama 3 70B from the Hub, with the Trainer, FSDP2 and a checkpoint."""

import torch
from resting import print_figures
from transformers import AutoModelForCausalLM, Trainer, TrainingArguments

settings = TrainingArguments(
    "out",
    max_steps=3,
    per_device_train_batch_size=1,
    bf16=True,
    gradient_checkpointing=True,
    fsdp=True,
    fsdp_config={"version": 2, "reshard_after_forward": True},
    report_to=[],
)
model = AutoModelForCausalLM.from_pretrained("a/llama-70b")
parameters = model.num_parameters()
texts = [{"input_ids": each, "labels": each} for each in torch.randint(128256, (192, 4096))]
trainer = Trainer(model, settings, train_dataset=texts)
trainer.train()
print_figures(parameters)
