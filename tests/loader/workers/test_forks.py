"""Batches that a forked child of the consumer holds."""

import pytest
from support.scripts import run_script


@pytest.mark.parametrize("then", ["del held; list(batches)", "loader.close()"])
def test_neither_process_changes_the_batches_of_the_other(then, tmp_path):
    text = f"""
        import itertools, os, recfeed as rf
        from support.datasets import Numbers
        loader = rf.Loader(Numbers(200, 20_000), batch_size=2, workers=1, isolation="fork")
        batches = iter(loader)
        held = list(itertools.islice(batches, 6))
        reading, writing = os.pipe()
        if not (child := os.fork()):
            os.read(reading, 1)
            os._exit(sum(bool((b.images != b.targets[:, None]).any()) for b in held))
        held[0].images[:] = -1
        assert (held[0].images == -1).all() and (held[1].images[0] == 2).all()
        later = itertools.islice(batches, 20)
        assert all((b.images == b.targets[:, None]).all() for b in later)
        {then}
        os.write(writing, b"!")
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    assert run_script(tmp_path, text) == "0"
