"""Fine-tune a pretrained image classifier on Parquet files, with transformers' Trainer.

The files are read in place. Run it again after a stop, and it goes on with the very next batch.

    python examples/finetune_from_parquet.py food101 --eval-split validation
    torchrun --nproc-per-node 4 examples/finetune_from_parquet.py data --model microsoft/resnet-50
"""

import argparse
from pathlib import Path

import torch
from transformers import AutoModelForImageClassification, TrainingArguments, set_seed
from transformers.trainer_utils import get_last_checkpoint

import recfeed as rf
from recfeed import transforms as T
from recfeed.compat.transformers import Trainer


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", help="a Hugging Face data set: its folder, or its hf:// address")
    parser.add_argument("--train-split", default="train")
    parser.add_argument("--eval-split", default="test")
    parser.add_argument("--model", default="timm/resnet18.a1_in1k", help="a name or a folder")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--lr", type=float, default=1e-3)
    parser.add_argument("--out", type=Path, default=Path("finetuned"))
    return parser.parse_args()


def accuracy(evaluation):
    return {"accuracy": (evaluation.predictions.argmax(1) == evaluation.label_ids).mean()}


def main():
    options = parse_arguments()
    train = rf.Table(options.data, split=options.train_split)
    held_out = rf.Table(options.data, split=options.eval_split)

    # ImageNet's figures, which both models above were trained with.
    normalize = T.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    augment = [T.RandomResizedCrop(options.size, scale=(0.35, 1)), T.RandomHorizontalFlip()]
    centre = [T.Resize(options.size * 8 // 7), T.CenterCrop(options.size)]
    batches = {
        "batch_size": options.batch_size,
        "fields": {"pixel_values": "image", "labels": "target"},
    }

    set_seed(0)
    model = AutoModelForImageClassification.from_pretrained(
        options.model,
        num_labels=len(train.classes),
        id2label=dict(enumerate(train.classes)),
        label2id={name: number for number, name in enumerate(train.classes)},
        ignore_mismatched_sizes=True,  # the classifier is new
    )
    arguments = TrainingArguments(
        options.out,
        num_train_epochs=options.epochs,
        learning_rate=options.lr,
        save_steps=200,
        save_total_limit=1,
        use_cpu=not torch.accelerator.is_available(),  # which torchrun needs to be told
    )
    trainer = Trainer(
        model,
        arguments,
        train_dataset=rf.Loader(train, [*augment, normalize], shuffle=True, **batches),
        eval_dataset=rf.Loader(held_out, [*centre, normalize], **batches),
        compute_metrics=accuracy,
    )
    options.out.mkdir(parents=True, exist_ok=True)
    trainer.train(resume_from_checkpoint=get_last_checkpoint(options.out))
    trainer.save_model()
    metrics = trainer.evaluate()
    trainer.accelerator.print(f"accuracy {metrics['eval_accuracy']:.3f}")


if __name__ == "__main__":
    main()
