"""tf.data, decoding only the crop. It reads the photo files, having no RecordIO reader."""

import tensorflow as tf

import common


def train(jpeg):
    begin, size, _ = tf.image.sample_distorted_bounding_box(
        tf.image.extract_jpeg_shape(jpeg),
        tf.zeros([1, 0, 4]),
        min_object_covered=0,
        area_range=(0.08, 1),
        aspect_ratio_range=(3 / 4, 4 / 3),
        max_attempts=10,
        use_image_if_no_bounding_boxes=True,
    )
    image = tf.image.decode_and_crop_jpeg(jpeg, tf.concat([begin[:2], size[:2]], 0), channels=3)
    return tf.image.resize(tf.image.random_flip_left_right(image), (224, 224))


def val(jpeg):
    """As TensorFlow's ResNet reference does: decode only the centre square, then resize it."""
    shape = tf.image.extract_jpeg_shape(jpeg)[:2]
    side = tf.reduce_min(shape) * 224 // 256
    image = tf.image.decode_and_crop_jpeg(
        jpeg, tf.concat([(shape - side) // 2, [side, side]], 0), channels=3
    )
    return tf.image.resize(image, (224, 224))


def loader(job):
    mean, scale = tf.reshape(job.mean255, (3, 1, 1)), 1 / tf.reshape(job.std255, (3, 1, 1))

    def load(path, label):
        image = (train if job.workload == "train" else val)(tf.io.read_file(path))
        return (tf.transpose(image, (2, 0, 1)) - mean) * scale, label

    data = tf.data.Dataset.from_tensor_slices((job.files, tf.range(job.count)))
    data = (data.shuffle(job.count) if job.shuffle else data).repeat()
    data = data.map(load, tf.data.AUTOTUNE, deterministic=not job.shuffle).batch(
        common.BATCH, drop_remainder=True
    )
    options = tf.data.Options()
    options.threading.private_threadpool_size, options.threading.max_intra_op_parallelism = (
        job.threads,
        1,
    )
    for images, _ in data.prefetch(tf.data.AUTOTUNE).with_options(options):
        yield images


common.main(loader, ["train", "val"])
