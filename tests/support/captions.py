"""Writing captioned folders, and reading one field of a source."""

import recfeed as rf


def write_files(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def column(source, name, **options):
    """The field of all samples, as one batch has it."""
    with rf.Loader(source, batch_size=len(source), fields=[name], **options) as loader:
        return next(iter(loader))[name]
