"""Depth, photometric interpretation, pages, and the white level."""

import io
import itertools
import struct
import tracemalloc
import zlib

import numpy as np
import png
import pytest
import tifffile
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

import classguard
import toys
from classguard import Guard, InputError
from classguard.data.fitting import fitted
from classguard.data.formats import decoding
from classguard.data.formats.decoding import from_pillow, read_image
from classguard.data.loading import load_images
from classguard.data.scaling import Scale
from classguard.data.settings import DataSettings
from classguard.data.sources.new_images import new_images
from classguard.frames import Frame

RAMP = np.linspace(0, 1, 48).reshape(6, 8)
GREY = (255 * RAMP).round().astype(np.uint8)
COLOURS = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)


def unit(pixels):
    return fitted(pixels, Frame()).transpose(1, 2, 0).squeeze()


def shown(content, white=None):
    return unit(Scale(white).pixels(read_image(io.BytesIO(content), None)))


def settings(source="python:", **given):
    return DataSettings.parse({"data": source, **given})


def every(images):
    return np.array([unit(images.pixels(index, None)) for index in range(len(images))])


def tiff(*pages, byteorder=None, **options):
    with tifffile.TiffWriter(file := io.BytesIO(), byteorder=byteorder) as writer:
        for page in pages:
            values, own = page if isinstance(page, tuple) else (page, {})
            writer.write(values, metadata=None, **options, **own)
    return file.getvalue()


def saved(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("dtype", "white"),
    [("?", 1), ("u1", 255), ("u2", 65535), ("i2", 4095), ("u4", 2**32 - 1), ("i4", 10**6)]
    + [(kind, 1) for kind in ("f2", "f4", "f8")],
)
def test_grey_tiff_in_every_byte_order_compression_and_sense(dtype, white):
    values = RAMP > 0.4 if dtype == "?" else (RAMP * white).astype(dtype)
    for order, packing, sense in itertools.product("<>", (None, "zlib"), (0, 1)):
        content = tiff(values, byteorder=order, compression=packing, photometric=sense)
        expected = values / white if sense else 1 - values / white
        found = shown(content, white if dtype in ("i2", "u4", "i4") else None)
        assert found == pytest.approx(expected, abs=1e-3), (order, packing, sense)


def twelve_bit_tiff(values):
    bits = np.unpackbits(values.astype(">u2").view(np.uint8).reshape(-1, 2), axis=1)[:, 4:]
    content = bytearray(tiff(values))
    with tifffile.TiffFile(io.BytesIO(content)) as file:
        page = file.pages[0]
        depth, start = page.tags["BitsPerSample"].valueoffset, page.dataoffsets[0]
    content[depth : depth + 2] = struct.pack("=H", 12)
    packed = np.packbits(bits).tobytes()
    content[start : start + len(packed)] = packed
    return bytes(content)


def png_with_sbit(values, bits):
    content = saved(Image.fromarray(values.astype(np.uint16)), "PNG")
    chunk = b"sBIT" + bytes([bits])
    return content[:33] + b"\0\0\0\1" + chunk + struct.pack(">I", zlib.crc32(chunk)) + content[33:]


@pytest.mark.parametrize("white", [None, 255, 4095, 65535])
def test_a_file_that_states_its_depth_is_scaled_by_it_whatever_the_white(white):
    twelve = (4095 * RAMP).round().astype(np.uint16)
    for content in (
        twelve_bit_tiff(twelve),
        b"P5 8 6 4095\n" + twelve.astype(">u2").tobytes(),
        b"P2 8 6 4095\n" + " ".join(map(str, twelve.ravel())).encode(),
        png_with_sbit((twelve / 4095 * 65535).round(), 12),
        png_with_sbit(twelve << 4 | twelve >> 8, 12),
        png_with_sbit(twelve << 4, 12),
    ):
        assert shown(content, white) == pytest.approx(twelve / 4095, abs=2**-12)
    assert shown(b"P5 3 1 15\n\0\5\x0f", white) == pytest.approx([0, 1 / 3, 1])
    assert shown(b"P1 3 1 1 0 1", white).tolist() == [0, 1, 0]


def test_white_serves_files_that_fill_less_than_they_state():
    ten = (1023 * RAMP).astype(np.uint16)
    for content in (twelve_bit_tiff(ten), png_with_sbit(ten, 10)):
        assert shown(content, 1023) == pytest.approx(ten / 1023)


def test_deep_grey_with_alpha_keeps_its_depth():
    values = np.stack([(4095 * RAMP).astype(np.uint16), np.full((6, 8), 9, np.uint16)], 2)
    writer = png.Writer(8, 6, greyscale=True, alpha=True, bitdepth=16)
    writer.write(file := io.BytesIO(), values.reshape(6, 16).tolist())
    for content in (file.getvalue(), tiff(values, photometric=1, extrasamples=[2])):
        assert shown(content, 4095) == pytest.approx(values[..., 0] / 4095)


def test_colour_tiff_in_planes_floats_and_inks():
    deep = COLOURS.astype(np.uint16) * 257
    for content in (
        tiff(deep, photometric="rgb", byteorder=">"),
        tiff(deep.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"),
        tiff(COLOURS.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"),
        tiff(COLOURS / np.float32(255), photometric="rgb"),
        tiff(np.dstack([~COLOURS, np.zeros((6, 8), np.uint8)]), photometric="separated"),
    ):
        assert shown(content) == pytest.approx(COLOURS / 255)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_deep_tiff_is_turned_as_pillow_turns_any_other(orientation):
    picture = Image.fromarray(GREY)
    picture.getexif()[274] = orientation
    content = tiff(GREY.astype(np.uint16) * 257, extratags=[(274, "H", 1, orientation)])
    assert shown(content) == pytest.approx(np.asarray(ImageOps.exif_transpose(picture)) / 255)


def several_frames():
    first, second = Image.fromarray(COLOURS), Image.fromarray(~COLOURS)
    kinds = ("TIFF", "GIF", "PNG", "WEBP", "AVIF")
    return [saved(first, kind, save_all=True, append_images=[second]) for kind in kinds]


def test_several_pages_are_unreadable_but_previews_are_no_pages():
    deep, small = GREY.astype(np.uint16) * 257, (GREY[::2, ::2], {"subfiletype": 1})
    tifffile.imwrite(stack := io.BytesIO(), np.stack([deep] * 2), imagej=True, truncate=True)
    for content in (*several_frames(), tiff(deep, small, deep), stack.getvalue()):
        with pytest.raises(ValueError, match="several pages or frames"):
            shown(content)
    for pages in ((GREY, small), (small, GREY), (small, deep)):
        assert shown(tiff(*pages)) == pytest.approx(GREY / 255)
    photo = Image.fromarray(COLOURS)
    content = saved(photo, "MPO", save_all=True, append_images=[photo.reduce(2)])
    assert np.array_equal(shown(content), shown(saved(photo, "JPEG")))


@pytest.mark.parametrize("loaded", [False, True])
def test_an_opened_image_is_read_as_its_file_is(loaded):
    def opened(content):
        image = Image.open(io.BytesIO(content))
        if loaded:
            image.load()
        return unit(Scale().pixels(from_pillow(image, None)))

    exif, deep = Image.Exif(), (4095 * RAMP).astype(np.uint16)
    exif[274] = 6
    turned = saved(Image.fromarray(COLOURS), "JPEG", exif=exif)
    for content in (turned, tiff(deep, photometric=0), twelve_bit_tiff(deep)):
        assert np.array_equal(opened(content), shown(content))
    for content in several_frames():
        with pytest.raises(ValueError, match="several pages or frames"):
            opened(content)


def test_a_large_image_is_copied_in_strips_to_the_same_pixels(monkeypatch):
    files = [saved(Image.fromarray(COLOURS).convert(mode), "PNG") for mode in ("RGB", "P", "LA")]
    files.append(saved(Image.fromarray(GREY.astype(np.uint16)), "PNG"))
    whole = [shown(content) for content in files]
    monkeypatch.setattr(decoding, "STRIP", 32)
    assert all(map(np.array_equal, whole, map(shown, files)))


def test_a_photo_is_held_once_while_it_is_read_and_fitted():
    content = saved(Image.new("RGB", (4000, 3000), "teal"), "JPEG")
    tracemalloc.start()
    fitted(read_image(io.BytesIO(content), 3), Frame(3, (224, 224), "crop"))
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert most < 1.4 * 4000 * 3000 * 3


def with_peaks(peaks, dtype):
    return [(RAMP * each).astype(dtype) for each in peaks]


@pytest.mark.parametrize(
    ("peaks", "dtype", "white", "level"),
    [
        ((200, 300), "u2", 65535, 65535),
        ((200, 1, 9), "u2", 255, 255),
        ((200, 0.9, 9), "f4", 255, 255),
        ((1, 0.01), "f4", None, 1),
        ((200, 1), "i4", 255, 255),
        ((200, 1), "u1", None, 255),
    ],
)
def test_white_is_settled_once_and_alike_for_every_source(tmp_path, peaks, dtype, white, level):
    arrays = with_peaks(peaks, dtype)
    for index, array in enumerate(arrays):
        tifffile.imwrite(tmp_path / f"{index}.tif", array)
    pictures = list(map(Image.fromarray, arrays))
    for data in (None, arrays, pictures, np.stack(arrays)):
        images = load_images(settings(tmp_path), data)
        assert images.white == white
        assert every(images) == pytest.approx(np.stack(arrays) / level)
        assert not white or f"from 0 to {white}" in images.notes[-1]


@given(
    st.lists(
        st.tuples(st.sampled_from(["u1", "u2", "i8", "f4"]), st.sampled_from([0, 1, 9, 255, 4095])),
        min_size=1,
        max_size=5,
    )
)
def test_reopening_with_the_settled_white_gives_the_very_same_pixels(kinds):
    data = [(RAMP * (top % 256 if kind == "u1" else top)).astype(kind) for kind, top in kinds]

    def outcomes(images):
        for index in range(len(images)):
            try:
                yield images.pixels(index, 1).tobytes()
            except InputError:
                yield None

    try:
        first = load_images(settings(), data)
    except InputError:
        assert len({kind[0] == "f" for kind, _ in kinds}) == 2
    else:
        again = load_images(settings(white=first.white), data)
        assert list(outcomes(first)) == list(outcomes(again))


def test_an_image_beyond_the_settled_level_is_never_read():
    data = with_peaks([200] * 500, "u2")
    images = load_images(settings(), data)
    data[7] = data[7] + 100
    with pytest.raises(InputError, match="outside 0 to 255"):
        images.pixels(7, 1)
    images = load_images(settings(), with_peaks([1, 1, 1, 255], "f4"))
    assert unit(images.pixels(0, 1)) == pytest.approx(RAMP)
    with pytest.raises(InputError, match="outside 0 to 1"):
        images.pixels(3, 1)


def test_a_folder_may_mix_depths(tmp_path):
    for name, array in zip(
        "abc", (GREY, GREY * np.uint16(257), GREY / np.float32(255)), strict=True
    ):
        tifffile.imwrite(tmp_path / f"{name}.tif", array)
    for white in (None, 65535):
        found = every(load_images(settings(tmp_path, white=white)))
        assert found == pytest.approx(np.stack([GREY / 255] * 3))


def test_files_that_are_passed_over_are_counted_by_kind(tmp_path):
    for name in ("a.heic", "b.HEIC", "c.v2.nii.gz", ".hidden"):
        (tmp_path / name).write_bytes(b"x")
    with pytest.raises(InputError, match=r"no images, only 2 \.heic, 1 \.nii\.gz"):
        load_images(settings(tmp_path))
    Image.fromarray(GREY).save(tmp_path / "d.png")
    assert load_images(settings(tmp_path)).notes == (
        "Warning: 3 files were passed over: 2 .heic, 1 .nii.gz.",
    )
    (tmp_path / "tidy").mkdir()
    Image.fromarray(GREY).save(tmp_path / "tidy/d.png")
    (tmp_path / "tidy/notes.txt").touch()
    assert load_images(settings(tmp_path / "tidy")).notes == ("1 file was passed over: 1 .txt.",)


def given_to_guard(images, white=None, channels=3):
    return every(new_images(images, settings(white=white), (channels, 6, 8)))


@pytest.mark.parametrize("white", [None, 1, 100, 255, 4095, 65535])
def test_a_guard_takes_the_documented_calls_and_its_runs_own_scale(tmp_path, white):
    expected = pytest.approx(GREY[None] / 255)
    Image.fromarray(GREY).save(tmp_path / "8.png")
    tifffile.imwrite(tmp_path / "float.tif", GREY / np.float32(255))
    for images in (GREY[None], GREY[None] / 255, [tmp_path / "8.png"], [tmp_path / "float.tif"]):
        assert given_to_guard(images, white) == expected
    if white != 4095:
        Image.fromarray(GREY * np.uint16(257)).save(tmp_path / "16.png")
        assert given_to_guard([tmp_path / "16.png"], white) == expected
    for dtype in ("u2", "i8", "f4") if white else ():
        own = np.stack(with_peaks([white, white / 300, white / 30, 0], dtype))
        as_run = every(load_images(settings(white=white), own))
        assert np.array_equal(given_to_guard(own, white), as_run)


def test_a_guard_takes_single_images_and_lists_of_any_kind():
    planes = torch.from_numpy(COLOURS).permute(2, 0, 1)
    for one in (COLOURS, planes, planes / 255, Image.fromarray(COLOURS), [COLOURS], planes[None]):
        assert given_to_guard(one) == pytest.approx(COLOURS[None] / 255)
    for one in (GREY, GREY[None], GREY[..., None], [GREY.tolist()]):
        assert given_to_guard(one, channels=1) == pytest.approx(GREY[None] / 255)
    assert given_to_guard(np.stack([GREY] * 3), channels=1).shape == (3, 6, 8)
    images = new_images([GREY, COLOURS[:5], Image.new("L", (9, 7))], settings(), (3, 6, 8))
    assert [images.pixels(at, 3).shape[:2] for at in range(3)] == [(6, 8), (5, 8), (7, 9)]


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("mode", Image.MODES)
def test_a_guard_takes_pil_images_of_every_mode(mode, channels):
    if mode[0] in "IF":
        image, expected = Image.new(mode, (8, 6), 1 if mode == "F" else 65535), 1
    else:
        step = {"La": "LA", "RGBa": "RGBA", "PA": "P"}.get(mode, "RGB")
        image, expected = Image.new("RGB", (8, 6), (204,) * 3).convert(step).convert(mode), 0.8
        image, expected = (Image.new("1", (8, 6), 1), 1) if mode == "1" else (image, expected)
    pixels = new_images([image], settings(), (channels, 6, 8)).pixels(0, channels)
    assert fitted(pixels, Frame(channels)) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("images", "white"),
    [
        (GREY[None].astype(np.uint16), None),
        (GREY[None].astype(float), None),
        (RAMP[None] * 1.2, 255),
        (GREY[None] * np.uint16(2), 255),
        ([RAMP, RAMP * 255], 255),
        (np.zeros((6, 8, 4), np.uint8), None),
        ([COLOURS[None]], None),
        ([], None),
        (None, None),
    ],
)
def test_a_guard_refuses_what_is_ambiguous(images, white):
    with pytest.raises(InputError):
        new_images(images, settings(white=white), (3, 6, 8))


def test_a_guard_reads_its_own_array_as_its_run_did_and_reviews_several_pages(tmp_path):
    model = toys.convolutional()
    x = (255 * toys.images(30)).numpy().astype(np.uint16)
    result = classguard.protect(model, x, 0)
    result.calibrate(tmp_path / "g.json", eps="2/255")
    guard = Guard.load(tmp_path / "g.json", model)
    assert guard(x).prediction.tolist() == result.predictions().tolist()
    assert guard(x[4]).prediction.tolist() == [result.predictions()[4]]
    (tmp_path / "stack.tif").write_bytes(tiff(x[0, 0], x[1, 0]))
    found = guard([tmp_path / "stack.tif"])
    assert (found.review[0], found.status[0]) == (True, "inconclusive")
