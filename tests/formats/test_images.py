import io
import struct
import sys
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from orchestrator.formats.images import ImageReading, fit_image, starts_as_image
from tests.data.making import decode_image, refusal

RGB = (200, 100, 20)


def saved(kind, mode="RGB", size=(16, 8)):
    content = io.BytesIO()
    image = Image.new("RGB", size, RGB)
    if kind == "HEIF":
        pillow_heif.from_pillow(image).save(content, quality=100)
    else:
        image.convert(mode, palette=Image.Palette.ADAPTIVE).save(content, kind)
    return content.getvalue()


@pytest.mark.parametrize(
    ("kind", "mode"),
    [(kind, "RGB") for kind in ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM", "HEIF")]
    + [("GIF", "P"), ("PNG", "P"), ("PNG", "RGBA"), ("TIFF", "RGBA"), ("JPEG", "CMYK"), ("TIFF", "CMYK")],
)
def test_every_kind_of_file_gives_bgr_planes_and_none_is_read_in_part(kind, mode):
    content = saved(kind, mode)
    planes = decode_image(content, ImageReading())
    assert (planes.shape, planes.dtype) == ((3, 8, 16), np.uint8)
    np.testing.assert_allclose(planes[:, 4, 4], RGB[::-1], atol=3)
    assert decode_image(content, ImageReading(channels=1))[0, 4, 4].item() == pytest.approx(121, abs=3)
    assert starts_as_image(content[:16])
    assert "truncated" in refusal(decode_image, content[: len(content) * 2 // 3], ImageReading())


def test_heic_without_its_extra_is_an_error(monkeypatch):
    content = saved("HEIF")
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    assert "pip install '.[heic]'" in refusal(decode_image, content, ImageReading())


@pytest.mark.parametrize("reduced", [False, True])
def test_exif_rotation_is_applied(samples, reduced):
    reading = ImageReading(size=(45, 30), reduced_decoding=reduced)
    upright, *others = (decode_image(file.read_bytes(), reading) for file in sorted(samples.glob("exif-*/*.jpg")))
    assert [np.median(np.abs(other.astype(int) - upright)) < 4 for other in others] == [True] * 7


def test_reduced_decoding_changes_pixels_only_where_it_is_asked_for_and_can_help(samples):
    content = (samples / "exif-orientation/Portrait_1.jpg").read_bytes()
    for size, differs in ((64, True), (700, False)):
        exact, reduced = (decode_image(content, ImageReading(size=(size, size), reduced_decoding=r)) for r in (0, 1))
        assert (exact != reduced).any() == differs


def test_fit_squashes_crops_or_pads():
    stripes = np.uint8([[10, 10, 20, 20, 20, 20, 30, 30]] * 4)
    fitted = {
        fit: fit_image(stripes, ImageReading(size=(4, 4), fit=fit, channels=1))[0] for fit in ("squash", "crop", "pad")
    }
    assert fitted["squash"].tolist() == [[10, 20, 20, 30]] * 4
    assert fitted["crop"].tolist() == [[20] * 4] * 4
    assert fitted["pad"].tolist() == [[0] * 4, [10, 20, 20, 30], [10, 20, 20, 30], [0] * 4]


def test_an_image_over_the_limit_is_refused_from_its_header():
    header = b"IHDR" + struct.pack(">II5B", 40_000, 40_000, 8, 2, 0, 0, 0)
    content = saved("PNG")
    huge = content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]
    assert "250 megapixels" in refusal(decode_image, huge, ImageReading())
