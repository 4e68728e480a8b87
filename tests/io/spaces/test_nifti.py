import gzip
import logging
import tracemalloc

import nibabel as nb
import numpy as np
import pytest
from image_files import AFFINE, SHAPE, noise, save

from nipype_pronto.errors import InputError
from nipype_pronto.io.spaces import nifti


def read(path):
    header = nifti.read_header(str(path))
    return header, np.concatenate([header.scaled(stored) for stored in nifti.read_stored(header)]).ravel()


def assert_as_nibabel(path):
    header, values = read(path)
    image = nb.load(path, mmap=False)
    if isinstance(image, nb.Nifti1Image) and not image.dataobj.offset:  # nibabel would read the header.
        image.dataobj._offset = image.header.single_vox_offset
    np.testing.assert_array_equal(values, image.get_fdata().ravel("F"))
    np.testing.assert_array_equal(header.affine, image.affine)
    assert header.dimensions == image.shape


@pytest.fixture(params=["whole", "streamed"])
def either_way(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(nifti, "WHOLE_FILE_BYTES", 0)
        monkeypatch.setattr(nifti, "CHUNK_BYTES", 2000)


@pytest.mark.parametrize("dtype", ["<f4", ">f4", ">f8", "<i2", ">i2", "u1"])
@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (nb.Nifti1Image, "a.nii"),
        (nb.Nifti1Image, "a.nii.gz"),
        (nb.Nifti1Pair, "a.hdr"),
        (nb.Nifti1Pair, "a.img.gz"),
        (nb.Nifti2Image, "a.nii.gz"),
        (nb.Spm2AnalyzeImage, "a.img"),
    ],
)
def test_formats_types_and_scale_factors(tmp_path, either_way, kind, name, dtype):
    header = kind.header_class(endianness=">" if dtype[0] == ">" else "<")
    header.set_data_dtype(dtype)
    nb.save(kind(noise(*SHAPE, 5) + 9.0, AFFINE, header), tmp_path / name)
    assert_as_nibabel(tmp_path / name)


@pytest.mark.parametrize("name", ["a.mgz", "a.mgh"])
def test_mgh(tmp_path, either_way, name):
    nb.save(nb.MGHImage(noise(*SHAPE), AFFINE), tmp_path / name)
    assert_as_nibabel(tmp_path / name)


def test_header_extensions(tmp_path):
    image = nb.Nifti1Image(noise(*SHAPE), AFFINE)
    image.header.extensions.append(nb.nifti1.Nifti1Extension("comment", b"history " * 300))
    nb.save(image, tmp_path / "a.nii.gz")
    assert_as_nibabel(tmp_path / "a.nii.gz")


@pytest.mark.parametrize("cut", [1, 200, 352, 700, 1192])
@pytest.mark.parametrize("padding", [0, 1000])
def test_gzip_in_several_members(tmp_path, cut, padding):
    content = nb.Nifti1Image(noise(*SHAPE), AFFINE).to_bytes() + bytes(padding)
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(content[:cut]) + gzip.compress(content[cut:]))
    assert_as_nibabel(tmp_path / "a.nii.gz")


def test_real_files(real_data):
    names = ["anatomical.nii", "example4d.nii.gz", "example_nifti2.nii.gz", "functional.nii", "test.mgz"]
    for path in [
        real_data / "reappraisal/con_00810001.img",
        *(real_data / "formats" / name for name in names),
    ]:
        assert_as_nibabel(path)


def test_a_compressed_run_is_read_in_bounded_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(nifti, "WHOLE_FILE_BYTES", 2**20)
    monkeypatch.setattr(nifti, "CHUNK_BYTES", 2**18)
    header = nifti.read_header(save(tmp_path / "a.nii.gz", np.ones((32, 32, 32, 200), "f4")))
    tracemalloc.start()
    total = sum(int(stored.sum()) for stored in nifti.read_stored(header))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == 32**3 * 200
    assert peak < header.end / 8


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
@pytest.mark.parametrize("keep", [0, 100, 500, -3])
def test_a_cut_file_is_named(tmp_path, either_way, name, keep):
    path = tmp_path / name
    save(path, noise(*SHAPE))
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(InputError, match=f"{name} cannot be read"):
        read(path)


def test_a_wrong_checksum_is_noticed(tmp_path, either_way):
    content = bytearray(gzip.compress(nb.Nifti1Image(noise(*SHAPE), AFFINE).to_bytes(), 0))
    content[-20] ^= 1
    (tmp_path / "a.nii.gz").write_bytes(content)
    with pytest.raises(InputError, match="corrupt"):
        read(tmp_path / "a.nii.gz")


def test_missing_files_and_empty_links(tmp_path):
    (tmp_path / "link.nii.gz").symlink_to(".git/annex/objects/absent")
    nb.save(nb.Nifti1Pair(noise(*SHAPE), AFFINE), tmp_path / "pair.hdr")
    (tmp_path / "pair.img").unlink()
    for name, message in [
        ("link.nii.gz", "link.nii.gz is a link with no content"),
        ("absent.nii", "absent.nii does not exist"),
        ("pair.hdr", "pair.img does not exist"),
    ]:
        with pytest.raises(InputError, match=message):
            nifti.read_header(str(tmp_path / name))


@pytest.mark.parametrize("shape", [(30000, 30000, 30000), (600, 600, 600), (6, 7, 5, 32000), (6, 7, 1, 2, 2)])
def test_absurd_sizes_are_refused_from_the_header(tmp_path, shape):
    header = nb.Nifti1Header()
    header.set_data_shape(shape)
    header.set_data_offset(352)
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(1000)))
    with pytest.raises(InputError, match=r"a\.nii\.gz"):
        nifti.read_header(str(tmp_path / "a.nii.gz"))


def test_complex_voxels_are_refused(tmp_path):
    with pytest.raises(InputError, match="not real numbers"):
        read(save(tmp_path / "a.nii", np.ones(SHAPE, "c8")))


@pytest.mark.parametrize("ending", [".nii", ".nii.gz"])
@pytest.mark.parametrize("kind", [nb.Nifti1Image, nb.Nifti2Image])
def test_an_offset_of_zero_means_after_the_header(tmp_path, kind, ending):
    content = bytearray(kind(data := noise(*SHAPE), AFFINE).to_bytes())
    dtype, at = kind.header_class.template_dtype.fields["vox_offset"]
    content[at : at + dtype.itemsize] = bytes(dtype.itemsize)
    (path := tmp_path / f"a{ending}").write_bytes(gzip.compress(content) if "gz" in ending else content)
    np.testing.assert_array_equal(read(path)[1], data.ravel("F"))


def test_an_afni_bucket_has_its_volumes_on_the_fifth_axis(tmp_path):
    header, values = read(save(tmp_path / "a.nii", data := noise(*SHAPE, 1, 4)))
    assert header.count == 4
    np.testing.assert_array_equal(values.reshape(4, -1)[2], data[..., 0, 2].ravel("F"))


def damaged_file(rng, folder):
    """An image with a few header fields, bytes of its gzip stream, or its length changed."""
    kind = rng.choice([nb.Nifti1Image] * 4 + [nb.Nifti2Image, nb.MGHImage])
    data = (noise(*rng.integers(2, 6, rng.integers(3, 5)), seed=rng.integers(99)) * 20 + 99).astype(
        rng.choice(["f4", "i2", "u1"])
    )
    header = None if kind is nb.MGHImage else kind.header_class(endianness=rng.choice(["<", ">"]))
    content = bytearray(kind(data, AFFINE, header).to_bytes())
    fields = list(kind.header_class.template_dtype.fields.values())
    for _ in range(rng.integers(4)):
        dtype, offset = fields[rng.integers(len(fields))]
        at = offset + dtype.base.itemsize * rng.integers(dtype.itemsize // dtype.base.itemsize)
        odd = np.array(rng.choice([0, 1, -1, 2, 4, 16, 0.5, 368, 32767, 2e9, np.nan, np.inf]))
        patch = odd.astype(dtype.base).tobytes() if rng.random() < 0.8 else rng.bytes(1)
        content[at : at + len(patch)] = patch
    if packed := rng.random() < 0.6:
        cut = rng.integers(len(content)) if rng.random() < 0.3 else 0
        content = bytearray(b"".join(gzip.compress(part) for part in (content[:cut], content[cut:]) if part))
    if rng.random() < 0.15:
        content[rng.integers(len(content))] = rng.integers(256)
    if rng.random() < 0.1:
        content = content[: rng.integers(len(content))] if rng.random() < 0.5 else content + bytes(9)
    path = folder / (("a.mgh", "a.mgz") if kind is nb.MGHImage else ("a.nii", "a.nii.gz"))[int(packed)]
    path.unlink(missing_ok=True)  # Overwriting makes some file systems wait for the disk.
    path.write_bytes(content)
    return path


@pytest.mark.filterwarnings("ignore")
def test_damaged_files_give_nibabels_values_or_a_message(tmp_path, caplog, either_way):
    caplog.set_level(logging.CRITICAL, "nibabel.global")
    rng, accepted = np.random.default_rng(0), 0
    for _ in range(300):
        path = damaged_file(rng, tmp_path)
        try:
            read(path)
        except InputError as error:
            assert path.name in str(error)
        else:
            assert_as_nibabel(path)
            accepted += 1
    assert 100 < accepted < 300
