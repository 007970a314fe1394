"""The transformers Trainer, with each batch split to fit."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
import transformers

from .. import _core
from .._runner import Runner
from .._training import examples, models, ranks, step
from ._transformers_batch import Rule, TrainerBatch, rules_for
from ._transformers_shares import Loss, Shares


class Trainer(transformers.Trainer):  # type: ignore[misc]
    """`transformers.Trainer`, but a batch that does not fit is run in parts that do.

    The effective batch size, and so the result, stays what the arguments say. Running out of
    memory in a forward or backward pass costs a retry, in evaluation and prediction too.

    Raises:
        ValueError: If passes cannot be repeated on one rank alone, as under FSDP or DeepSpeed.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if obstacle := next(self._obstacles(), None):
            raise models.refusal(*obstacle)
        self._start_afresh()
        self._items_in_part: list[Any] = []
        self._preprocess: Callable[[Any, Any], Any] | None = None

    def _start_afresh(self) -> None:
        self._stepper = step.Stepper()
        self._waiting: list[step.Batch] = []
        self._predictors: dict[bool, Runner] = {}
        self._shares: Shares | None = None

    def _obstacles(self) -> Iterator[tuple[str, str]]:
        if self.is_fsdp_enabled or self.is_fsdp_xla_enabled:
            yield "FSDP", models.COMMUNICATES
        if self.is_deepspeed_enabled:
            yield "DeepSpeed", models.COMMUNICATES
        parallelism = getattr(self.accelerator, "parallelism_config", None)
        if parallelism is not None and parallelism.non_data_parallel_size > 1:
            yield "tensor, context or sequence parallelism", models.COMMUNICATES
        if self.args.n_gpu > 1:
            yield (
                "DataParallel",
                "it splits each part again, and weighs the pieces wrongly. The Trainer chose it "
                "because it sees several GPUs, which torchrun or CUDA_VISIBLE_DEVICES avoids",
            )
        optimizer = getattr(self.args.optim, "value", self.args.optim)
        if optimizer.endswith(("lomo", "layerwise")):
            yield f"the {optimizer} optimizer", models.STEPS_EARLY

    def train(self, *args: Any, **kwargs: Any) -> Any:
        """As `transformers.Trainer.train`."""
        self._start_afresh()  # `model_init` or a search may have changed the model.
        return super().train(*args, **kwargs)

    def training_step(self, model: Any, inputs: Any, num_items_in_batch: Any = None) -> Any:
        """Add the batch's gradient, and return its loss.

        With `gradient_accumulation_steps`, all of a step's batches run in the last call, so that a
        failure can be made good by running them again, with no spare copy of the gradients.
        """
        model.train()
        if callable(getattr(self.optimizer, "train", None)):
            self.optimizer.train()
        self._waiting.append(self._for_training(model, inputs, num_items_in_batch))
        loss = 0.0
        if self.accelerator.sync_gradients:
            batches, self._waiting = self._waiting, []
            models.require_supported(model)
            scaler = self.accelerator.scaler
            loss = self._stepper.backward(model, ranks.ranks_of(model), batches, scaler)
            if self._stepper.has_split:
                self._known_shares().warn_if_in_doubt()
        return torch.tensor(loss, device=self.args.device)

    def _for_training(self, model: Any, inputs: Any, items: Any) -> step.Batch:
        batch = self._batch(inputs, items)
        loss = self._loss_of(model, batch)
        share = self._known_shares().of(batch, loss)
        batches = getattr(self, "current_gradient_accumulation_steps", 1)
        divisor = 1 if self._loss_spans_the_step(items) else batches
        return step.Batch(batch.lengths, loss, lambda indices: share(indices) / divisor)

    def _loss_spans_the_step(self, items: Any) -> bool:
        """Whether a batch's loss is already its share of all the batches that are accumulated."""
        can_declare = hasattr(transformers.Trainer, "loss_is_scaled_for_ga")  # Newer versions do.
        if can_declare and self.loss_is_scaled_for_ga is not None:
            return bool(self.loss_is_scaled_for_ga)
        is_told_the_count = self.model_accepts_loss_kwargs and items is not None
        return is_told_the_count or self.compute_loss_func is not None

    def _loss_of(self, model: Any, batch: TrainerBatch) -> Loss:
        def loss(indices: list[int]) -> Any:
            part = self._prepare_inputs(batch.part(indices))
            with self.compute_loss_context_manager():
                return self.compute_loss(model, part, num_items_in_batch=batch.items_in(indices))

        return loss

    def evaluation_loop(self, *args: Any, **kwargs: Any) -> Any:
        """As `transformers.Trainer.evaluation_loop`."""
        if type(self).prediction_step is not Trainer.prediction_step:
            return super().evaluation_loop(*args, **kwargs)
        # It is applied to each part instead, since a whole batch's logits may not fit anywhere.
        self._preprocess = self.preprocess_logits_for_metrics  # type: ignore[has-type]
        self.preprocess_logits_for_metrics = None
        try:
            return super().evaluation_loop(*args, **kwargs)
        finally:
            self.preprocess_logits_for_metrics, self._preprocess = self._preprocess, None

    def prediction_step(
        self, model: Any, inputs: Any, prediction_loss_only: bool, *args: Any, **kwargs: Any
    ) -> tuple[Any, Any, Any]:
        """Return the batch's loss, logits and labels. In one process, the last two on the host."""
        batch = self._batch(inputs, self._get_num_items_in_batch([inputs], self.args.device))
        whole_step = super().prediction_step

        def predict(indices: list[int]) -> Any:
            self._items_in_part = [batch.items_in(indices)]
            try:
                part = batch.part(indices)
                loss, logits, labels = whole_step(
                    model, part, prediction_loss_only, *args, **kwargs
                )
            finally:
                self._items_in_part = []
            if logits is not None and self._preprocess is not None:
                logits = self._preprocess(logits, labels)
            return loss, *examples.moved((logits, labels), "cpu")

        if prediction_loss_only not in self._predictors:
            self._predictors[prediction_loss_only] = step.new_runner()
        runner = self._predictors[prediction_loss_only]
        is_alone = self.args.world_size == 1
        everyone = ranks.Alone() if is_alone else ranks.Peers(None, self.args.device)
        try:
            with everyone.apart():
                parts = _in_parts(runner, batch.lengths, predict)
                if len(parts) > 1 and _core.Parts([batch.lengths]).fit_whole(runner.sizer()):
                    parts.clear()  # They only measured. A batch that fits gets the stock result.
                    parts = _in_parts(runner, batch.lengths, predict)
                result = self._joined(model, batch, parts)
            if not is_alone:
                result = examples.moved(result, self.args.device)  # Where they are gathered.
        except Exception as error:
            everyone.sum([], error)
            raise
        everyone.sum([], None)
        return result

    def _joined(
        self, model: Any, batch: TrainerBatch, parts: list[tuple[list[int], Any]]
    ) -> tuple[Any, Any, Any]:
        indices = [each for each, _ in parts]
        losses, logits, labels = map(list, zip(*(result for _, result in parts), strict=True))
        loss: Any = losses[0]
        if loss is not None and len(parts) > 1:
            shares = map(self._known_shares().of(batch, self._loss_of(model, batch)), indices)
            terms = [
                each.float() * share for each, share in zip(losses, shares, strict=True) if share
            ]
            loss = torch.stack(terms).sum().to(loss.dtype)
            self._known_shares().warn_if_in_doubt()
        sizes = [*map(len, indices)]
        return (
            loss,
            examples.joined(logits, sizes, are_inputs=False),
            examples.joined(labels, sizes, are_inputs=True),
        )

    def _get_num_items_in_batch(self, *args: Any, **kwargs: Any) -> Any:
        """Counting involves every rank, so a part is told its count."""
        if self._items_in_part:
            return self._items_in_part[0]
        return super()._get_num_items_in_batch(*args, **kwargs)

    def _batch(self, inputs: Any, items: Any) -> TrainerBatch:
        return TrainerBatch(inputs, self._base_model(), items, self._rules()[0])

    def _known_shares(self) -> Shares:
        if self._shares is None or self._shares.model is not self.model:
            self._shares = Shares(self.model, self._rules(), self.args.fp16 or self.args.bf16)
        return self._shares

    def _rules(self) -> list[Rule]:
        shifts_labels = getattr(self, "_loss_shifts_labels", False)
        return rules_for(self._base_model(), shifts_labels=shifts_labels)

    def _base_model(self) -> Any:
        model = self.accelerator.unwrap_model(self.model, keep_torch_compile=False)
        return model.get_base_model() if hasattr(model, "get_base_model") else model  # PEFT


def _in_parts(
    runner: Runner, lengths: list[int], run: Callable[[list[int]], Any]
) -> list[tuple[list[int], Any]]:
    """Each part's indices and result. Examples of one length are handed out in order."""
    parts, results = _core.Parts([lengths]), []
    while part := parts.next(runner.sizer()):
        finished = runner.attempt(functools.partial(run, part.indices), part.shape, part.indices[0])
        if finished is None:
            parts.failed()
        else:
            results.append((part.indices, finished.result))
            parts.finished()
    return results
