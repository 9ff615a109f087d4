"""Images whose colours show their classes, and masks of those in every form."""

from pathlib import Path

import numpy as np
from PIL import Image

COLOURS = np.array([(0, 0, 0), (200, 30, 30), (30, 200, 30), (30, 30, 200), (155, 155, 155)], np.uint8)
GREYS = np.array([0, 100, 200], np.uint8)
SIZE = (40, 56)


def classes_of(seed, count=3, size=SIZE):
    """A disc of each class but the first, side by side."""
    random, (rows, columns), classes = np.random.default_rng(seed), np.indices(size), np.zeros(size, np.uint8)
    for place, index in enumerate(random.permutation(count - 1) + 1):
        row, column = random.uniform(0.3, 0.7) * size[0], (place + 0.5) / (count - 1) * size[1]
        classes[np.hypot(rows - row, columns - column) < random.uniform(0.16, 0.24) * min(size)] = index
    return classes


def image_of(classes, seed=0):
    noise = np.random.default_rng(seed).integers(0, 50, (*classes.shape, 3))
    return Image.fromarray((COLOURS[classes % len(COLOURS)] + noise).astype(np.uint8))


def with_palette(indices, colours=COLOURS):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(np.ravel(colours).tolist())
    return image


def shuffled_palette(classes):
    order = np.roll(np.arange(len(COLOURS)), 1)
    return with_palette(np.argsort(order)[classes], COLOURS[order])


FORMS = {
    "indices": Image.fromarray,
    "deep": lambda classes: Image.fromarray(classes.astype(np.uint16)),
    "indices_in_rgb": lambda classes: Image.fromarray(classes).convert("RGB"),
    "greys": lambda classes: Image.fromarray(GREYS[classes]),
    "deep_greys": lambda classes: Image.fromarray(GREYS[classes] * np.uint16(257)),
    "grey_palette": lambda classes: with_palette(classes, GREYS.repeat(3)),
    "palette": with_palette,
    "shuffled_palette": shuffled_palette,
    "rgb": lambda classes: Image.fromarray(COLOURS[classes]),
    "rgba": lambda classes: Image.fromarray(COLOURS[classes]).convert("RGBA"),
    "on_nothing": lambda classes: Image.fromarray(
        np.where(classes[..., None], np.insert(COLOURS, 3, 128, axis=1)[classes], (255, 255, 255, 0)).astype(np.uint8)
    ),
    "white": lambda classes: Image.fromarray(classes * np.uint8(255)),
    "deep_white": lambda classes: Image.fromarray(classes * np.uint16(65535)),
    "bits": lambda classes: Image.fromarray(classes > 0),
    "alpha": lambda classes: Image.fromarray(np.dstack([0 * classes] * 3 + [classes * np.uint8(255)])),
}


def save(path, image, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)


def write_pairs(folder, forms=("indices",), count=6, classes=3, names=("images/{}.png", "masks/{}.png"), first=0):
    """Each mask in the next of `forms`, which are names or functions. Gives the classes of each."""
    found = [classes_of(number, classes) for number in range(first, first + count)]
    for number, own in enumerate(found, first):
        form = forms[number % len(forms)]
        save(Path(folder, names[0].format(number)), image_of(own, number))
        save(Path(folder, names[1].format(number)), FORMS.get(form, form)(own))
    return found
