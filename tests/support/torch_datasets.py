"""Data sets that need torch. Only tests that have skipped without it may import this."""

import os
import traceback

import torch


class Witness(torch.utils.data.Dataset):
    """y is 2x. Each sample says whether one of our workers made it, by the frames above it."""

    def __len__(self):
        return 32

    def __getitem__(self, index):
        ours = any(
            frame.filename.endswith("workers/child.py") for frame in traceback.extract_stack()
        )
        return torch.tensor([index / 32]), torch.tensor([index / 16, ours, os.getpid(), index])
