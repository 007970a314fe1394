"""The Trainer beside the stock one, in one process or under torchrun."""

import os
import sys
import warnings

import numpy
import torch
import transformers as hf
from common import Spike, assert_same, log_parts, raises, room, run_checks, sentences

import brim
from brim.integrations.transformers import MemoryCallback, Trainer

RANK, IS_ALONE = int(os.environ.get("RANK", 0)), "RANK" not in os.environ
SIZES = {"vocab_size": 50, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
log_parts()
warnings.filterwarnings("error", "the batch is being split")


def bert(kind, dropout=0.0, intermediate_size=32):
    dropouts = {"hidden_dropout_prob": dropout, "attention_probs_dropout_prob": dropout}
    return kind(hf.BertConfig(intermediate_size=intermediate_size, **SIZES, **dropouts))


def llama():
    return hf.LlamaForCausalLM(hf.LlamaConfig(intermediate_size=32, **SIZES))


def collator(labels_for):
    def collate(rows):
        tokens = torch.nn.utils.rnn.pad_sequence([row["input_ids"] for row in rows], True)
        return {"input_ids": tokens, "attention_mask": tokens != 0, "labels": labels_for(tokens)}

    return collate


per_sentence = collator(lambda tokens: tokens[:, 0] % 2)
per_token = collator(lambda tokens: tokens.masked_fill(tokens == 0, -100))
few_tokens = collator(lambda tokens: tokens.masked_fill(tokens < 40, -100))


def make(kind, model_for, collate, *, spike=None, longest=12, extras=None, **arguments):
    hf.set_seed(0)
    model = model_for()
    if spike:
        kinds = torch.nn.Embedding, torch.nn.Conv1d, torch.nn.Conv2d
        layer = next(each for each in model.modules() if isinstance(each, kinds))
        layer.register_forward_hook(lambda _, __, states: spike(states))
    defaults = {"per_device_train_batch_size": 16, "per_device_eval_batch_size": 16, "max_steps": 3}
    quiet = {"save_strategy": "no", "disable_tqdm": True, "use_cpu": True, "logging_steps": 1}
    plain = {"optim": "sgd", "learning_rate": 0.5}
    data = [{"input_ids": each} for each in sentences(128, longest, seed=3)]
    arguments = hf.TrainingArguments(sys.argv[1], **defaults | quiet | plain | arguments)
    trainer = kind(model, arguments, collate, data, data[:40], **extras or {})
    trainer.remove_callback(hf.PrinterCallback)
    return trainer


def results(trainer):
    trainer.train()
    logs = [[log["loss"], log["grad_norm"]] for log in trainer.state.log_history if "loss" in log]
    output = trainer.predict(trainer.eval_dataset)
    assert isinstance(output.predictions, numpy.ndarray)
    outputs = output.predictions, output.label_ids, output.metrics["test_loss"]
    return logs, trainer.model.state_dict(), outputs


def against_stock(*arguments, where="backward", tolerance=2e-5, stock=hf.Trainer, **options):
    expected = results(make(stock, *arguments, **options))
    spike = Spike(where, lambda rows: RANK == 0 and rows > 5)
    kind = Trainer if stock is hf.Trainer else type("Mine", (Trainer, stock), {})
    trainer = make(kind, *arguments, spike=spike, **options)
    with room(1024):
        assert_same(results(trainer), expected, tolerance)
    assert bool(spike.failures) == (RANK == 0)


def check_a_loss_that_divides_by_the_count_it_is_given():
    against_stock(llama, per_token, gradient_accumulation_steps=2)
    against_stock(llama, per_token, where="forward")


def check_a_loss_that_takes_the_count_and_ignores_it():
    against_stock(lambda: bert(hf.BertForMaskedLM), few_tokens, gradient_accumulation_steps=2)


def check_a_classifier():
    against_stock(lambda: bert(hf.BertForSequenceClassification), per_sentence, where="forward")


def speech(reduction):
    front = {"conv_dim": [8], "conv_stride": [4], "conv_kernel": [4], "mask_time_prob": 0}
    positions = {"num_conv_pos_embeddings": 4, "num_conv_pos_embedding_groups": 2}
    names = ["hidden_dropout", "activation_dropout", "attention_dropout", "final_dropout"]
    steady = dict.fromkeys([*names, "layerdrop"], 0.0)
    options = SIZES | front | positions | steady
    return hf.Wav2Vec2ForCTC(
        hf.Wav2Vec2Config(intermediate_size=32, ctc_loss_reduction=reduction, **options)
    )


def noise_for(rows, *shape):
    draws = [torch.Generator().manual_seed(int(row["input_ids"].sum())) for row in rows]
    return torch.stack([torch.randn(shape, generator=draw) for draw in draws])


def utterances(rows):
    return {"input_values": noise_for(rows, 128), "labels": per_token(rows)["labels"]}


def segformer():
    stage = {"depths": [1], "sr_ratios": [1], "hidden_sizes": [8], "num_attention_heads": [1]}
    steady = {"classifier_dropout_prob": 0.0, "drop_path_rate": 0.0}
    config = hf.SegformerConfig(
        num_encoder_blocks=1, decoder_hidden_size=8, num_labels=3, **stage, **steady
    )
    model = hf.SegformerForSemanticSegmentation(config)
    model.decode_head.batch_norm = torch.nn.GroupNorm(1, 8)
    return model


def scenes(rows):
    pixels = noise_for(rows, 3, 12, 12)
    labels = pixels.argmax(dim=1)
    for each, row in zip(labels, rows, strict=True):
        each[len(row["input_ids"]) :] = 255
    return {"pixel_values": pixels, "labels": labels}


def detr():
    stages = {"embedding_size": 4, "hidden_sizes": [4], "depths": [1], "layer_type": "basic"}
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 8}
    both = {f"{side}_{name}": sizes[name] for side in ("encoder", "decoder") for name in sizes}
    backbone = hf.ResNetConfig(out_features=["stage1"], **stages)
    config = hf.DetrConfig(backbone_config=backbone, d_model=8, num_queries=12, **both)
    return hf.DetrForObjectDetection(config)


def photos(rows):
    """A dict of labels for each example, with as many boxes as it has tokens."""
    labels = [
        {"class_labels": row["input_ids"] % 2, "boxes": row["input_ids"][:, None].repeat(1, 4) / 50}
        for row in rows
    ]
    return {"pixel_values": noise_for(rows, 3, 16, 16), "labels": labels}


ANY_COLUMNS = {"remove_unused_columns": False}


def check_ctc_losses_that_are_a_sum_or_a_mean_over_examples():
    # Unclipped, so that a gradient of the wrong size shows in the weights too.
    for reduction, rate in ("sum", 1e-5), ("mean", 1e-2):
        options = {"learning_rate": rate, "max_grad_norm": 1e9, **ANY_COLUMNS}
        against_stock(lambda each=reduction: speech(each), utterances, where="forward", **options)


if not IS_ALONE:

    def check_a_loss_that_communicates_is_refused_on_every_rank():
        """DETR's counts the boxes of all ranks."""
        trainer = make(Trainer, detr, photos, **ANY_COLUMNS)
        for run in trainer.train, trainer.evaluate:
            with raises(ValueError, "calls torch.distributed (allreduce)"):
                run()

    def check_every_rank_raises_if_one_cannot_evaluate():
        trainer = make(Trainer, llama, per_token, spike=Spike("forward", lambda _: RANK == 1))
        with room(1024), raises(brim.DoesNotFit, "of length" if RANK else "rank 1 cannot go on"):
            trainer.evaluate()


if IS_ALONE:

    def check_a_mean_over_pixels_with_an_ignore_index_of_its_own():
        against_stock(segformer, scenes, **ANY_COLUMNS)

    def check_evaluation_keeps_labels_that_are_a_list_of_examples():
        options = {"eval_do_concat_batches": False, **ANY_COLUMNS}
        stock = make(hf.Trainer, detr, photos, **options)
        expected = stock.predict(stock.eval_dataset)
        for limit, reason in (1, "do not fit together"), (5, "neither a sum nor"), (16, None):
            spike = Spike("forward", lambda rows, limit=limit: rows > limit)
            trainer = make(Trainer, detr, photos, spike=spike, **options)
            with room(1024), warnings.catch_warnings(record=True, action="always") as caught:
                output = trainer.predict(trainer.eval_dataset)
            assert_same(output.label_ids, expected.label_ids, 0)
            logits = [[each[1:] for each in side.predictions] for side in (output, expected)]
            assert_same(*logits, 2e-5)
            doubts = [str(each.message) for each in caught if "being split" in str(each.message)]
            assert [reason in each for each in doubts] == ([True] if reason else []), doubts
        assert output.metrics["test_loss"] == expected.metrics["test_loss"]

    def check_a_loss_of_the_users_own_that_is_a_sum():
        def loss(outputs, labels, num_items_in_batch):
            return outputs.logits[labels != -100].square().sum() / 100

        against_stock(llama, per_token, extras={"compute_loss_func": loss})

    def check_a_subclass_that_says_whether_its_loss_spans_the_step():
        classifier = lambda: bert(hf.BertForSequenceClassification), per_sentence
        for is_scaled, setting in (False, (llama, per_token)), (True, classifier):
            stock = type("Declaring", (hf.Trainer,), {"loss_is_scaled_for_ga": is_scaled})
            against_stock(*setting, stock=stock, gradient_accumulation_steps=2, max_steps=1)

    def check_class_weights_warn_only_when_the_batch_is_split():
        def loss(outputs, labels, num_items_in_batch):
            return torch.nn.functional.cross_entropy(outputs.logits, labels, torch.tensor([1.0, 2]))

        setting = lambda: bert(hf.BertForSequenceClassification), per_sentence
        extras = {"compute_loss_func": loss}
        make(Trainer, *setting, extras=extras).train()
        spike = Spike("forward", lambda rows: rows > 5)
        with room(1024), raises(UserWarning, "class weights"):
            make(Trainer, *setting, extras=extras, spike=spike).train()

    def check_mixed_precision_finds_the_same_rule():
        options = {"bf16": True, "max_steps": 1, **ANY_COLUMNS}
        for setting in (llama, per_token), (segformer, scenes):
            against_stock(*setting, tolerance=0.03, **options)

    def check_label_smoothing_and_checkpointing():
        against_stock(llama, per_token, label_smoothing_factor=0.1, gradient_checkpointing=True)

    def check_logits_are_preprocessed_once_in_each_part():
        extras = {"preprocess_logits_for_metrics": lambda logits, labels: logits.sum(dim=-1)}
        against_stock(llama, per_token, where="forward", extras=extras)

    def check_a_batch_that_fits_keeps_its_dropout():
        setting = lambda: bert(hf.BertForSequenceClassification, dropout=0.3), per_sentence
        assert_same(*(results(make(kind, *setting)) for kind in (Trainer, hf.Trainer)), 0)

    def check_a_batch_that_is_really_too_large():
        def wide(kind):
            sizes = {"per_device_train_batch_size": 64, "per_device_eval_batch_size": 40}
            model_for = lambda: bert(hf.BertForMaskedLM, intermediate_size=8192)  # noqa: E731
            return make(kind, model_for, per_token, longest=48, max_steps=2, **sizes)

        expected, stock, trainer = results(wide(hf.Trainer)), wide(hf.Trainer), wide(Trainer)
        with room(80):
            assert_same(results(trainer), expected, 2e-5)
            with raises(RuntimeError, "can't allocate memory"):
                stock.train()

    def check_the_callback_names_phases_and_logs_peaks():
        schedule = {"eval_strategy": "steps", "save_strategy": "steps", "save_steps": 2}
        extras = {"callbacks": [MemoryCallback()]}
        trainer = make(hf.Trainer, llama, per_token, extras=extras, eval_steps=3, **schedule)
        with brim.record() as run:
            trainer.train()
            trainer.evaluate()
        names = [phase["name"] for phase in run.summary().to_dict()["phases"]]
        assert names == ["train", "save", "evaluate", "save", "evaluate"], names
        assert all(log["memory_peak/cpu"] > 2**27 for log in trainer.state.log_history)


run_checks(globals())
