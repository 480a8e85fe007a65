"""Reads every sample of a source, and writes its .seek file."""

import recfeed as rf
from recfeed._tools.seek_index import write_seek_file


def outcomes(source):
    """For each sample its (image, target), or its error."""
    results = []
    for position in range(len(source)):
        try:
            results.append(source[position])
        except rf.SampleError as error:
            results.append(error)
    return results


def failed(source):
    return [result.index for result in outcomes(source) if isinstance(result, rf.SampleError)]


def write_seek(source, advance=lambda _: None, **options):
    """What `recfeed index` does."""
    return write_seek_file(source, 2, advance, **options)
