"""What the audit finds of faults that are planted in sets of photos, and how its time grows."""

import csv
import io
import json
import shutil
from pathlib import Path

import numpy as np
import yaml
from PIL import Image

from benchmarks.photos import SETS, whole_job
from benchmarks.rounds import summary_of

COPIES, SWAPPED = 10, 0.1
SIZES, SIDE, ONE_IN = (10_000, 100_000), 64, 100


def copy_of(image: Image.Image, random: np.random.Generator, least: float = 0.5) -> bytes:
    """Resized and saved as JPEG. Every other one also loses up to 8% at each edge."""
    left, top, right, bottom = random.uniform(0, 0.08, 4) * (2 * image.size) * random.integers(2)
    image, zoom = image.crop((left, top, image.width - right, image.height - bottom)), random.uniform(least, 1.25)
    content, size = io.BytesIO(), (round(image.width * zoom), round(image.height * zoom))
    image.resize(size).save(content, "jpeg", quality=int(random.integers(50, 95)))
    return content.getvalue()


def audited(folder: Path, *words: str) -> tuple[float, list[dict[str, str]], list[dict[str, str]]]:
    """The stage's seconds, its pairs and its suspects."""
    stage = summary_of("pipeline=pipeline.yaml", "until=audit", *words, folder=folder)["stages"]["audit"]
    paths = (Path(stage["path"], name) for name in ("near_copies.csv", "suspect_labels.csv"))
    pairs, suspects = (list(csv.DictReader(io.StringIO(path.read_text() if path.exists() else ""))) for path in paths)
    return stage["seconds"], pairs, suspects


def _planted(photos: Path, data: Path, random: np.random.Generator) -> tuple[set[frozenset[str]], dict[str, str]]:
    """The pairs of copies, and the true class of each file that was moved to another."""
    shutil.rmtree(data, ignore_errors=True)
    files = list(random.permutation(sorted(shutil.copytree(photos, data).glob("*/*/*.jpg"))))
    classes, pairs, true = sorted({path.parent.name for path in files}), set(), {}
    for number, path in enumerate(files[:COPIES]):
        copy = data / ("train", "val")[number % 2] / path.parent.name / f"copy{number}.jpg"
        copy.write_bytes(copy_of(Image.open(path), random))
        pairs.add(frozenset((path.name, copy.name)))
    for path in files[COPIES : COPIES + round(SWAPPED * len(files))]:
        other = str(random.choice([name for name in classes if name != path.parent.name]))
        true[path.rename(path.parent.with_name(other) / f"moved{len(true)}.jpg").name] = path.parent.name
    return pairs, true


def main(scratch: Path, rounds: int) -> None:
    for photos in sorted(path for path in SETS.iterdir() if path.is_dir()):
        job = whole_job(photos, folder := scratch / photos.name)
        stages = json.loads((folder / "summary.json").read_bytes())["stages"]
        _, pairs, suspects = audited(folder)
        print(f"\n{photos.name}: of {job.seconds:.0f} s, {stages['audit']['seconds']:.1f} s are the audit's", end="")
        print(f", and {stages['evaluate']['seconds']:.1f} s the report's")
        print(f"  untouched: {len(pairs)} pairs, {len(suspects)} labels", *pairs, *suspects, sep="\n    ")
        before = {frozenset(Path(row[side]).name for side in ("input", "original")) for row in pairs}
        for seed in range(rounds):
            planted, true = _planted(photos, folder / "data", np.random.default_rng(seed))
            _, pairs, suspects = audited(folder, "data.train=data/train", "data.val=data/val")
            found = {frozenset(Path(row[side]).name for side in ("input", "original")) for row in pairs}
            hits = [row["suggested"] == true[name] for row in suspects if (name := Path(row["input"]).name) in true]
            print(
                f"  seed {seed}: {len(found & planted)} of {COPIES} copies, "
                f"{len(found - planted - before)} other pairs; "
                f"{len(hits) / len(true):.0%} of {len(true)} swapped labels named, "
                f"{len(hits) / max(1, len(suspects)):.0%} of {len(suspects)} named are swapped, "
                f"{sum(hits) / max(1, len(hits)):.0%} of those with their true class",
                flush=True,
            )


def _mosaics(count: int, random: np.random.Generator) -> np.ndarray:
    """Each of four patches of the photos, so that no two are alike. The last hundredth are copies of the first."""
    photos = np.stack([np.asarray(Image.open(path).convert("RGB").resize((96, 96))) for path in SETS.rglob("*.jpg")])
    pictures, half = np.empty((count, SIDE, SIDE, 3), np.uint8), SIDE // 2
    for picture in pictures:
        for top, left in np.ndindex(2, 2):
            which, y, x = random.integers(len(photos)), *random.integers(0, 96 - half, 2)
            picture[top * half :, left * half :][:half, :half] = photos[which, y : y + half, x : x + half]
    for number in range(count // ONE_IN):
        copy = Image.open(io.BytesIO(copy_of(Image.fromarray(pictures[number]), random, least=0.9)))
        pictures[-1 - number] = copy.resize((SIDE, SIDE))
    return pictures


def growth(scratch: Path, rounds: int) -> None:
    print(f"\nThe audit of pictures of {SIDE}×{SIDE}, of which one in {ONE_IN} is a copy")
    for count in SIZES:
        (folder := scratch / str(count)).mkdir()
        np.savez(folder / "a.npz", data=_mosaics(count, np.random.default_rng(0)), label=np.arange(count) % 2)
        pipeline = {"data": {"train": "a.npz", "layout": "nhwc"}, "network": {"preset": "mlp"}}
        (folder / "pipeline.yaml").write_text(yaml.safe_dump(pipeline))
        results = [audited(folder, "force=audit") for _ in range(rounds)]
        rows = ([int(row[side].strip("a.npz[]")) for side in ("input", "original")] for row in results[0][1])
        are_planted = [sum(pair) == count - 1 and min(pair) < count // ONE_IN for pair in rows]
        print(
            f"  {count:9,}: {np.median([seconds for seconds, *_ in results]):.1f} s; "
            f"{sum(are_planted):,} of {count // ONE_IN:,} copies, {are_planted.count(False)} other pairs",
            flush=True,
        )
        shutil.rmtree(folder)
