"""DICOM files. Expected values come from the standard's formulas, or from pydicom."""

import io
import subprocess
import sys

import imagecodecs
import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi_lut

import classguard
import toys
from classguard import Guard, InputError
from classguard.data.fitting import fitted
from classguard.data.formats import dicom_codecs
from classguard.data.formats.decoding import read_image
from classguard.data.loading import load_images
from classguard.data.scaling import Scale
from classguard.data.settings import DataSettings
from classguard.frames import Frame

RAMP = np.linspace(0, 4095, 48).astype(np.uint16).reshape(6, 8)
COLOURS = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)


def item(**tags):
    data = Dataset()
    data.update(tags)
    return data


def table(entries, first, bits):
    data = item()
    data.add_new("LUTDescriptor", "SS" if first < 0 else "US", [len(entries), first, bits])
    data.add_new("LUTData", "OW", np.asarray(entries, "<u2").tobytes())
    return [data]


def dicom(values=RAMP, syntax=uid.ExplicitVRLittleEndian, frames=None, bare=False, **tags):
    colour = values.ndim == 3
    data = item(
        Modality="OT",
        Rows=values.shape[0],
        Columns=values.shape[1],
        SamplesPerPixel=3 if colour else 1,
        PlanarConfiguration=0,
        PhotometricInterpretation="RGB" if colour else "MONOCHROME2",
        BitsAllocated=8 * values.itemsize,
        BitsStored=8 if values.itemsize == 1 else 12,
        PixelRepresentation=int(values.dtype.kind == "i"),
    )
    data.update(tags)
    data.add_new("PixelData", "OW", encapsulate(frames) if frames else values.tobytes())
    if not bare:
        data.preamble, data.file_meta = bytes(128), FileMetaDataset()
        data.file_meta.TransferSyntaxUID = syntax
    data.save_as(file := io.BytesIO(), implicit_vr=True if bare else None)
    return file.getvalue()


def shown(content, window=None, white=None):
    pixels = Scale(white).pixels(read_image(io.BytesIO(content), None, window))
    return fitted(pixels, Frame()).transpose(1, 2, 0).squeeze()


def linear(values, centre, width):
    return np.clip((values - (centre - 0.5)) / (width - 1) + 0.5, 0, 1)  # PS3.3 C.11.2.1.2.1


def load(source, **settings):
    return load_images(DataSettings.parse({"data": source, **settings}))


def test_every_reference_file_gives_pydicoms_pixels_or_has_several_frames(reference):
    paths, refused = sorted((reference / "dicom").glob("*.dcm")), []
    assert len(paths) == 15
    for path in paths:
        data = pydicom.dcmread(path)
        if int(data.get("NumberOfFrames", 1)) > 1:
            with pytest.raises(ValueError, match="several pages or frames"):
                toys.decode(path, None)
            refused.append(path)
            continue
        if path.name == "JPEG-LL.dcm":  # pydicom has no decoder for it; these are from GDCM
            stored = dicom_codecs.stored_values(data)
            assert (stored.sum(), stored.max(), stored[420, 140]) == (3596452, 278, 227)
        else:
            is_jpeg_2000 = data.file_meta.TransferSyntaxUID in uid.JPEG2000TransferSyntaxes
            stored = pydicom.pixels.pixel_array(data, decoding_plugin="pillow" * is_jpeg_2000)
        ends = np.array([0, 2**data.BitsStored - 1]) - data.PixelRepresentation * 2 ** (
            data.BitsStored - 1
        )
        if data.PhotometricInterpretation == "PALETTE COLOR":
            values, ends = apply_color_lut(stored, data), (0, 65535)
        else:
            values = apply_voi_lut(apply_modality_lut(stored, data), data)
            ends = (0, 65535) if "ModalityLUTSequence" in data else apply_modality_lut(ends, data)
        expected = (values.astype(float) - ends[0]) / (ends[1] - ends[0])
        expected = 1 - expected if data.PhotometricInterpretation == "MONOCHROME1" else expected
        assert np.abs(shown(path.read_bytes()) - expected).max() < 1e-6, path
    assert len(refused) == 3


@given(
    signed=st.booleans(),
    slope=st.sampled_from([1, 0.5, 2, -1]),
    intercept=st.integers(-1024, 100),
    window=st.none() | st.tuples(st.integers(-500, 3000), st.integers(2, 4000)),
    typed=st.booleans(),
    kind=st.sampled_from(["MONOCHROME1", "MONOCHROME2"]),
    enhanced=st.booleans(),
)
def test_grey_follows_the_standards_pipeline(
    signed, slope, intercept, window, typed, kind, enhanced
):
    stored = RAMP.astype(np.int16) - 2048 if signed else RAMP
    rescale = {"RescaleSlope": slope, "RescaleIntercept": intercept}
    centre, width = (7, 9) if typed or not window else window
    voi = {"WindowCenter": [centre, 1], "WindowWidth": [width, 5]} if window else {}
    groups = item(
        PixelValueTransformationSequence=[item(**rescale)], FrameVOILUTSequence=[item(**voi)]
    )
    tags = {"SharedFunctionalGroupsSequence": [groups]} if enhanced else rescale | voi
    values = stored * float(slope) + intercept
    expected = linear(values, *window) if window else (values - values.min()) / np.ptp(values)
    found = shown(dicom(stored, PhotometricInterpretation=kind, **tags), window if typed else None)
    assert found == pytest.approx(1 - expected if kind == "MONOCHROME1" else expected, abs=1e-6)


WINDOW = {"WindowCenter": 1000, "WindowWidth": 800}


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        (WINDOW | {"VOILUTFunction": "SIGMOID"}, 1 / (1 + np.exp(-(RAMP - 1000.0) / 200))),
        (WINDOW | {"VOILUTFunction": "LINEAR_EXACT"}, np.clip((RAMP - 600.0) / 800, 0, 1)),
        ({"WindowCenter": 0, "WindowWidth": 0}, RAMP / 4095),
        ({"PresentationLUTShape": "INVERSE"}, 1 - RAMP / 4095),
        (
            {"PresentationLUTShape": "INVERSE", "PhotometricInterpretation": "MONOCHROME1"},
            1 - RAMP / 4095,
        ),
        (
            WINDOW | {"VOILUTSequence": table(np.arange(1024) // 4, 500, 8)},
            np.clip(RAMP - 500.0, 0, 1023) // 4 / 255,
        ),
        ({"ModalityLUTSequence": table(np.arange(4096)[::-1], 0, 16)}, (4095 - RAMP) / 65535),
        (
            WINDOW | {"ModalityLUTSequence": table(np.arange(4096) // 2, 0, 16)},
            linear(RAMP // 2, 1000, 800),
        ),
    ],
)
def test_tables_and_window_functions(tags, expected):
    assert shown(dicom(**tags)) == pytest.approx(expected, abs=1e-6)


def test_white_serves_data_that_fills_less_than_its_stated_depth():
    assert shown(dicom(BitsStored=16), white=4095) == pytest.approx(RAMP / 4095)
    assert shown(dicom(), white=65535) == pytest.approx(RAMP / 4095)


@pytest.mark.parametrize("values", [RAMP, RAMP.astype(np.int16) - 2048, COLOURS])
@pytest.mark.parametrize("syntax", [uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless])
def test_lossless_compression_changes_nothing(values, syntax):
    plain = values if values.ndim == 3 else values.view(np.uint16)
    space = "RGB" if values.ndim == 3 else None
    if syntax == uid.JPEGLosslessSV1:
        frame = imagecodecs.jpeg8_encode(
            plain,
            lossless=True,
            bitspersample=8 * plain.itemsize,
            colorspace=space,
            outcolorspace=space,
        )
    elif syntax == uid.JPEGLSLossless:
        frame = imagecodecs.jpegls_encode(plain)
    else:
        frame = imagecodecs.jpeg2k_encode(values, level=0, codecformat="j2k", mct=False)
    assert np.array_equal(shown(dicom(values, syntax, [frame])), shown(dicom(values)))
    with pytest.raises(ValueError, match="damaged"):
        shown(dicom(values, syntax, [frame[:-20]]))
    with pytest.raises(ValueError, match="several pages or frames"):
        shown(dicom(values, syntax, [frame, frame]))


def test_lossy_jpeg_in_twelve_bits_and_in_colour():
    frame = imagecodecs.jpeg8_encode(RAMP, level=100, bitspersample=12)
    assert shown(dicom(RAMP, uid.JPEGExtended12Bit, [frame])) == pytest.approx(
        RAMP / 4095, abs=0.002
    )
    Image.fromarray(COLOURS).save(file := io.BytesIO(), "JPEG", subsampling=1)
    content = dicom(
        COLOURS, uid.JPEGBaseline8Bit, [file.getvalue()], PhotometricInterpretation="YBR_FULL_422"
    )
    assert shown(content) == pytest.approx(np.asarray(Image.open(file)) / 255, abs=1.5 / 255)


def test_ybr_and_palette_colour():
    ybr = np.asarray(Image.fromarray(COLOURS).convert("YCbCr"))
    found = shown(dicom(ybr, PhotometricInterpretation="YBR_FULL"))
    assert found == pytest.approx(COLOURS / 255, abs=3.5 / 255)
    tags = {"PhotometricInterpretation": "PALETTE COLOR"}
    for name, plane in zip(("Red", "Green", "Blue"), COLOURS.reshape(48, 3).T, strict=True):
        tags[f"{name}PaletteColorLookupTableDescriptor"] = [48, 0, 16]
        tags[f"{name}PaletteColorLookupTableData"] = (plane.astype("<u2") * 257).tobytes()
    found = shown(dicom(np.arange(48, dtype=np.uint8).reshape(6, 8), **tags))
    assert found == pytest.approx(COLOURS / 255)


def test_files_are_found_by_content_and_grouped_by_patient_without_decoding(tmp_path, monkeypatch):
    names = {"1.2.840.7": "A17", "IM0001": "B5", "a.DCM": "A17", "b.dicom": "", "c.ima": "B5"}
    for name, patient in names.items():
        (tmp_path / name).write_bytes(dicom(PatientID=patient, bare=name == "IM0001"))
    (tmp_path / "DICOMDIR").write_bytes(dicom())
    with monkeypatch.context() as patch:
        patch.setattr(dicom_codecs, "stored_values", lambda _: pytest.fail("decoded"))
        images = load(tmp_path)
    assert [images.path(index) for index in range(len(images))] == list(names)
    assert images.groups.tolist() == ["patient 1", "patient 2", "patient 1", "", "patient 2"]
    assert images.white is None
    for index in range(5):
        assert images.pixels(index, 1)[..., 0] == pytest.approx(RAMP / 4095)
    (tmp_path / "l.csv").write_text("path,group\na.DCM,x\nc.ima,x\n")
    assert load(tmp_path / "l.csv").groups.tolist() == ["x", "x"]


def test_one_patient_id_for_all_is_no_group(tmp_path):
    for name in "abc":
        (tmp_path / name).write_bytes(dicom(PatientID="Anonymous"))
    assert load(tmp_path).groups is None


@pytest.mark.parametrize("typed", ["40", "40,0", "a,b", "1,2,3", "nan,4", 40])
def test_a_window_is_a_centre_and_a_width(typed):
    with pytest.raises(InputError, match="such as 40,400"):
        DataSettings.parse({"data": "", "window": typed})
    assert DataSettings.parse({"data": "", "window": "0,400"}).window == (0, 400)


def test_the_window_reaches_the_guard_and_no_tag_reaches_the_run(tmp_path):
    model, folder = toys.convolutional(), tmp_path / "scans"
    folder.mkdir()
    x = toys.images(12)
    for index, image in enumerate(x[:, 0].numpy()):
        stored = (1000 + 400 * image).astype(np.uint16)
        tags = {"PatientID": f"SECRET{index // 2}", "PatientName": "SECRET", **WINDOW}
        (folder / f"{index:02}.dcm").write_bytes(dicom(stored, **tags))
    (folder / "y.dcm").write_bytes(dicom(PhotometricInterpretation="SECRET"))
    (folder / "z.dcm").write_bytes(dicom(syntax=uid.UID("1.2.840.10008.1.2.4.100"), frames=[b"ab"]))
    result = classguard.protect(model, folder, 0, window="1200,400", out=tmp_path / "r.cgrun")
    expected = linear((1000 + 400 * x[3, 0].numpy()).astype(int), 1200, 400)
    assert result.pictures(3).clean.image[0] == pytest.approx(expected, abs=1e-5)
    result.calibrate(tmp_path / "g.json", eps="8/255")
    found = Guard.load(tmp_path / "g.json", model)(folder)
    assert found.prediction.tolist() == result.predictions().tolist()
    assert Guard.load(tmp_path / "g.json", model).info.settings.window == (1200, 400)
    for path in (*tmp_path.glob("r.cgrun*"), tmp_path / "g.json"):
        assert b"SECRET" not in path.read_bytes()
        assert b"MPEG" not in path.read_bytes()


@given(st.data())
def test_a_damaged_file_is_read_or_refused_in_our_own_words(data):
    content = bytearray(dicom(PatientID="SECRET", RescaleSlope=2, RescaleIntercept=1, **WINDOW))
    content[data.draw(st.integers(132, len(content) - 96))] = data.draw(st.integers(0, 255))
    try:
        pixels = shown(bytes(content))
    except ValueError as error:
        assert str(error).startswith(("it ", "its "))  # noqa: PT017
    else:
        assert 0 <= pixels.min() <= pixels.max() <= 1


def test_an_untidy_file_prints_nothing(tmp_path):
    content = dicom(SpecificCharacterSet="ISO_IR 100", PatientID="a")
    (tmp_path / "a.dcm").write_bytes(content.replace(b"ISO_IR 100", b"ISO IR 100"))
    code = (
        "import logging, sys; logging.basicConfig(); "
        "from classguard.data.formats.decoding import read_image; "
        "print(read_image(open(sys.argv[1], 'rb'), 1).values.shape)"
    )
    words = sys.executable, "-c", code, tmp_path / "a.dcm"
    done = subprocess.run(words, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("(6, 8, 1)\n", "")


@pytest.mark.parametrize("kind", [np.uint8, np.int16, np.uint16])
@pytest.mark.parametrize(
    "tags",
    [
        {},
        {"WindowCenter": 40, "WindowWidth": 90, "RescaleSlope": 0.7, "RescaleIntercept": -20},
        {"VOILUTSequence": table(np.arange(99) ** 2, 5, 16), "PresentationLUTShape": "INVERSE"},
    ],
)
def test_a_large_image_is_shown_exactly_as_its_tiles_are(kind, tags):
    tile = (COLOURS[..., 0].astype(int) - 128 * (kind is np.int16)).astype(kind)
    whole = shown(dicom(np.tile(tile, (40, 40)), **tags))
    assert np.array_equal(whole, np.tile(shown(dicom(tile, **tags)), (40, 40)))
