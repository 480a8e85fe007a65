"""Train CLIP on the tars that img2dataset writes, with open_clip's models and its recipe.

    python examples/train_clip.py "cc3m/{00000..00331}.tar"
    python examples/train_clip.py "cc3m/*.tar::cc12m/*.tar" --model ViT-B-16

A folder of images with caption files, or a packed set, does as well as tars.
"""

import argparse
from pathlib import Path

import open_clip
import torch
import torch.nn.functional as F

import recfeed as rf
from recfeed import transforms as T


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", help='images that have the field "txt"')
    parser.add_argument("--model", default="ViT-B-32", help="open_clip's name, or local-dir:FOLDER")
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--batch-size", type=int, default=256)
    parser.add_argument("--lr", type=float, default=5e-4)
    parser.add_argument("--out", type=Path, default=Path("clip.pt"))
    return parser.parse_args()


def contrastive_loss(model, batch):
    """Each image should pick out its own caption among those of the batch, and the reverse."""
    images = model.encode_image(batch["image"], normalize=True)
    texts = model.encode_text(batch["text"], normalize=True)
    logits = model.logit_scale.exp().clamp(max=100) * images @ texts.T
    own = torch.arange(len(logits), device=logits.device)
    return (F.cross_entropy(logits, own) + F.cross_entropy(logits.T, own)) / 2


def main():
    options = parse_arguments()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.manual_seed(0)
    model = open_clip.create_model(options.model, device=device).train()
    optimizer = torch.optim.AdamW(model.parameters(), options.lr, betas=(0.9, 0.98))

    steps = [
        T.RandomResizedCrop(model.visual.image_size, scale=(0.9, 1.0), interpolation="bicubic"),
        T.Normalize(open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD),
    ]
    loader = rf.Loader(
        rf.open(options.data),
        steps,
        batch_size=options.batch_size,
        shuffle=True,
        # The tokeniser gets each batch's captions as one list.
        fields={"image": "image", "text": ("txt", open_clip.get_tokenizer(options.model))},
        on_error="skip",  # some of what comes from the web is always broken
        max_errors=None,
        output="torch",
    )
    for epoch in range(options.epochs):
        losses = []
        for batch in loader:
            loss = contrastive_loss(model, {key: part.to(device) for key, part in batch.items()})
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
        print(f"epoch {epoch + 1}: loss {torch.stack(losses).mean():.3f}")
    torch.save(model.state_dict(), options.out)


if __name__ == "__main__":
    main()
