"""One pass over 12-megapixel JPEGs to 224 x 224, as for embedding, beside Pillow's `draft`."""

from PIL import Image

from jobs import Job

PICTURES, IMAGES = 8, 512
WIDTH, HEIGHT, TILE = 4000, 3000, 500
NORMALIZE = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def prepare(folder, photos):
    """Each picture is tiled from 48 photos, so that its file has a camera's size, about 4 MB."""
    corners = [(x, y) for y in range(0, HEIGHT, TILE) for x in range(0, WIDTH, TILE)]
    for number in range(PICTURES):
        picture = Image.new("RGB", (WIDTH, HEIGHT))
        for at, corner in enumerate(corners, number * len(corners)):
            picture.paste(Image.open(photos[at % len(photos)]).resize((TILE, TILE)), corner)
        picture.save(folder / f"{number:03}.jpg", quality=90)
    for number in range(PICTURES, IMAGES):
        (folder / f"{number:03}.jpg").hardlink_to(folder / f"{number % PICTURES:03}.jpg")


def by_pillow(folder, workers):
    from torch.utils.data import DataLoader
    from torchvision import transforms as v1

    paths = sorted(folder.iterdir())
    steps = v1.Compose(
        [v1.Resize(224), v1.CenterCrop(224), v1.ToTensor(), v1.Normalize(*NORMALIZE)]
    )

    class Photos:
        def __len__(self):
            return len(paths)

        def __getitem__(self, index):
            image = Image.open(paths[index])
            image.draft("RGB", (224, 224))
            return steps(image.convert("RGB"))

    return DataLoader(Photos(), batch_size=16, num_workers=workers)


def by_recfeed(folder, workers):
    import recfeed as rf
    from recfeed import transforms as T

    steps = [T.Resize(224), T.CenterCrop(224), T.Normalize(*NORMALIZE)]
    source = rf.Images(folder, draft=True)
    return rf.Loader(source, steps, batch_size=16, workers=workers, output="torch")


JOBS = {
    "draft": Job(
        prepare,
        {"pillow": by_pillow, "recfeed": by_recfeed},
        IMAGES,
        imports=("torchvision.transforms",),
        one_pass=True,
    )
}
