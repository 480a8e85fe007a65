"""`recfeed.ray` gives one machine's results. test_ray.py runs these, in order, on one cluster."""

import os
import threading
import time
import zipfile

import numpy as np
import pytest
from support import ROOT, jpegs, write_rec
from support.doc_examples import copy_demo, script_of
from support.files import contents, offsets_of, overwrite
from support.ray_cluster import NODE, local_cluster
from support.sources import write_seek
from support.tar_shards import write_shards
from test_docstrings import public_callables, run_examples

import recfeed as rf
from recfeed import transforms as T

IMAGES = [*jpegs(4, 24, 32), *jpegs(3, 40, 20)]


@pytest.fixture(scope="module")
def cluster():
    with local_cluster() as made:
        yield made


@pytest.fixture
def on_ray(cluster):
    import recfeed.ray

    return recfeed.ray


@pytest.fixture
def damaged(tmp_path):
    """Enough records for several tasks, of which two are bad."""
    images = [IMAGES[i % 7] for i in range(2200)]
    images[5] = IMAGES[0][:-99]
    path = write_rec(tmp_path / "damaged.rec", images, [i % 3 for i in range(2200)])
    overwrite(path, offsets_of(path)[2100], b"junk")
    return path


def test_a_node_that_is_killed_during_pack_changes_nothing(cluster, on_ray, tmp_path):
    victim = cluster.add_node(**NODE)
    victim_id, stalled, images, reads = victim.node_id, tmp_path / "stalled", IMAGES, []

    class Plain(rf.Source):
        classes = ("a", "b", "c")

        def __len__(self):
            return 1500

        def read(self, index):
            return images[index % 7], index % 3

    class Stalling(Plain):
        """The victim finishes one task and stalls in its second. The head waits for that."""

        def read(self, index):
            import ray

            is_victim = ray.get_runtime_context().get_node_id() == victim_id
            if is_victim:
                with open(f"{stalled}.count", "ab") as count:
                    count.write(b".")
                    is_due = count.tell() > 40
                if is_due:
                    stalled.touch()
                    time.sleep(3600)
            while not is_victim and not stalled.exists():
                time.sleep(0.05)
            return super().read(index)

    def kill():
        while not stalled.exists():
            time.sleep(0.05)
        reads.append(os.path.getsize(f"{stalled}.count"))
        cluster.remove_node(victim, allow_graceful=False)

    options = {"resize": 16, "shuffle": True, "val": 0.1, "shards": 2}
    killer = threading.Thread(target=kill, daemon=True)
    killer.start()
    done = on_ray.pack(Stalling(), tmp_path / "cluster/set.rec", **options)
    killer.join()
    assert reads == [41]
    assert not victim.any_processes_alive()
    rf.pack(Plain(), tmp_path / "alone/set.rec", **options)
    assert done.samples == 1500
    assert contents(tmp_path / "cluster") == contents(tmp_path / "alone")


def test_pack_refuses_or_lists_the_same_bad_samples(on_ray, damaged, tmp_path):
    with pytest.raises(rf.SampleError, match="sample 5") as caught:
        on_ray.pack(damaged, tmp_path / "cluster/set.rec")
    assert (caught.value.index, contents(tmp_path / "cluster")) == (5, {})
    results = []
    for pack, folder in ((on_ray.pack, "cluster"), (rf.pack, "alone")):
        with pytest.warns(rf.DataWarning, match="leaves out 2"):
            done = pack(damaged, tmp_path / folder / "set.rec", on_error="skip")
        results.append((list(map(str, done.errors)), contents(tmp_path / folder)))
    assert results[0] == results[1]


def test_check_gives_the_same_report(on_ray, damaged):
    report = on_ray.check(damaged, limit=5)
    assert not report.ok
    assert report.as_dict() == rf.check(damaged, limit=5).as_dict()


def test_index_writes_the_same_files(on_ray, damaged):
    other = write_rec(damaged.with_name("other.rec"), IMAGES)
    ticks = []
    done = on_ray.index([damaged, other], progress=lambda *tick: ticks.append(tick))
    assert [[error.index for error in each.errors] for each in done] == [[5, 2100], []]
    assert ticks[-1] == (2207, 2207)
    written = contents(damaged.parent)
    for path in (damaged, other):
        path.with_suffix(".seek").unlink()
        write_seek(rf.open(path))
    assert contents(damaged.parent) == written


def test_a_zip_is_packed_and_indexed(on_ray, tmp_path):
    with zipfile.ZipFile(path := tmp_path / "pets.zip", "w") as archive:
        for n, image in enumerate(IMAGES):
            archive.writestr(f"{n // 4}/{n}.jpg", image, zipfile.ZIP_DEFLATED * (n % 2))
    on_ray.pack(path, tmp_path / "pets.rec")
    packed = rf.open(tmp_path / "pets.rec")
    assert [packed.read(n) for n in range(7)] == [(IMAGES[n], n // 4) for n in range(7)]
    assert [each.tables for each in on_ray.index(path)] == [7]


def test_a_table_is_read_checked_indexed_and_packed(on_ray, tmp_path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    table, labels = pa.table({"image": IMAGES, "label": list("bababab")}), [1, 0, 1, 0, 1, 0, 1]
    pq.write_table(table[:4], tmp_path / "a.parquet")
    pq.write_table(table[4:], tmp_path / "b.parquet")
    assert [each.tables for each in on_ray.index(tmp_path)] == [4, 3]
    assert on_ray.check(tmp_path).bad == 0
    for source in (rf.open(tmp_path), rf.open(table)):
        assert [row["target"] for row in on_ray.read(source, [T.Resize(8)]).take_all()] == labels
    on_ray.pack(tmp_path, tmp_path / "out.rec")
    packed = rf.open(tmp_path / "out.rec")
    assert [packed.read(n) for n in range(7)] == list(zip(IMAGES, labels, strict=True))


def test_index_gives_each_of_several_tars_its_files(on_ray, tmp_path):
    write_shards(tmp_path, IMAGES, 4)
    done = on_ray.index([tmp_path, write_rec(tmp_path / "other.rec", IMAGES)])
    names = ["s-000.tar.seek", "s-001.tar.seek", "other.seek"]
    assert [(os.path.basename(each.path), each.tables) for each in done] == [
        *zip(names, [4, 3, 7], strict=True)
    ]
    assert "2 of 2 with a .seek file" in repr(rf.open(tmp_path / "*.tar"))
    assert len(list(tmp_path.glob("*.toc"))) == 2


@pytest.mark.filterwarnings("ignore::recfeed.DataWarning")
@pytest.mark.parametrize("mixing", [[], [T.MixUp(num_classes=3)]], ids=["plain", "mixed"])
def test_read_gives_a_loaders_samples_in_its_order(on_ray, damaged, mixing):
    # Shuffled, and with whole batches of bad samples.
    source = rf.open(damaged).subset([*range(150), *[5] * 60])
    steps = [T.RandomResizedCrop(8), T.RandomHorizontalFlip(), *mixing]
    options = {"shuffle": True, "seed": 3, "batch_size": 2, "on_error": "skip"}
    dataset = on_ray.read(source, steps, epoch=4, epochs=2, **options)
    (got,) = dataset.iter_batches(batch_size=1000)
    with rf.Loader(source, steps, **options) as loader:
        loader.set_epoch(4)
        batches = [*loader, *loader]
    assert not type(dataset.context).get_current().execution_options.preserve_order
    assert got["epoch"].tolist() == [4] * 149 + [5] * 149
    for column, field in (("index", "indices"), ("image", "images"), ("target", "targets")):
        expected = np.concatenate([getattr(batch, field) for batch in batches])
        np.testing.assert_array_equal(got[column], expected, strict=True)


def test_the_order_survives_the_options_that_ray_train_sets(on_ray):
    from ray.train import DataConfig

    class SlowStart(rf.Source):
        def __len__(self):
            return 1024

        def read(self, index):
            time.sleep(2 * (index == 0))
            return image, index

    image = IMAGES[0]
    dataset = on_ray.read(SlowStart(), [T.Resize((4, 4))]).map_batches(lambda batch: batch)
    (shards,) = DataConfig().configure({"train": dataset}, 1, None, None)
    batches = shards["train"].iter_batches(batch_size=256)
    assert [index for batch in batches for index in batch["index"]] == list(range(1024))


def test_read_gives_boxes_and_images_of_any_size(on_ray):
    # Tasks whose rows all differ, all have no boxes, and all have two.
    counts = [0, 0, 1, 1, 2, 0, 3] + [0] * 505 + [2] * 9
    targets = [rf.Boxes(np.tile([1, 2, 9, 8], (n, 1)), range(n), [True] * n) for n in counts]
    source = rf.Images([IMAGES[min(i, 6)] for i in range(len(counts))], targets)
    dataset = on_ray.read(source, dtype="uint8", layout="NHWC")
    (got,) = dataset.iter_batches(batch_size=1000)
    assert len(got["index"]) == len(source)
    for row, (image, boxes) in enumerate(source):
        np.testing.assert_array_equal(got["image"][row], image, strict=True)
        for name in ("xyxy", "labels", "difficult", "crowd"):
            np.testing.assert_array_equal(
                got[f"target.{name}"][row], getattr(boxes, name), strict=True
            )


def test_read_gives_a_column_for_each_view_and_each_part_of_a_target(on_ray):
    def named(image, target):
        return image, {"label": target, "name": f"class {target}", "pair": [0.5, target]}

    steps = [T.Map(named), T.Views([T.Resize((8, 8))], [T.Resize((4, 4))])]
    row = on_ray.read(rf.Images(IMAGES, range(7)), steps).take_all()[2]
    assert (row.pop("image.0").shape, row.pop("image.1").shape) == ((3, 8, 8), (3, 4, 4))
    parts = {"label": 2, "name": "class 2", "pair.0": 0.5, "pair.1": 2}
    assert row == {"index": 2, "epoch": 0, **{f"target.{key}": v for key, v in parts.items()}}


def test_a_bad_sample_stops_read_with_its_place(on_ray, damaged):
    with pytest.raises(rf.SampleError, match=r"damaged\.rec, sample 5"):
        on_ray.read(rf.open(damaged).subset(range(9))).take_all()


def test_bad_options_are_refused_at_once(on_ray, damaged):
    source = rf.open(damaged)
    for call in (
        lambda: on_ray.read(source, dtype="float8"),
        lambda: on_ray.read(source, epochs=0),
        lambda: on_ray.read([1, 2]),
        lambda: on_ray.pack(source, damaged.with_name("a.rec"), workers=2),
        lambda: on_ray.check(source, workers=2),
        lambda: on_ray.index(source.subset([0])),
        lambda: on_ray.index(source, labels="class"),
    ):
        with pytest.raises(rf.ConfigError):
            call()


def test_the_example_of_the_manual(cluster, tmp_path, tmp_path_factory, monkeypatch):
    # Its fence keeps test_docs.py from starting a cluster of its own, with Ray's defaults.
    section = (ROOT / "docs/scale.md").read_text().partition("\n## Ray\n")[2]
    copy_demo(tmp_path, tmp_path_factory)
    monkeypatch.chdir(tmp_path)
    exec(compile(script_of(section.replace("```py\n", "```python\n")), "scale.md", "exec"), {})
    assert len(list(tmp_path.glob("small*.rec"))) == 2


def test_the_docstrings_examples_run(on_ray, tmp_path, tmp_path_factory, monkeypatch):
    copy_demo(tmp_path, tmp_path_factory)
    monkeypatch.chdir(tmp_path)
    for function in public_callables("recfeed.ray"):
        run_examples(function)
