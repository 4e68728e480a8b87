"""A reused work folder gives the answer of a fresh one, and repeats no work that it need not."""

import shutil
from pathlib import Path

import nibabel as nb
import numpy as np
import pytest
from nipype import MapNode, Node, Workflow
from sklearn.svm import NuSVC
from studies import SHAPE, decisions, make_study, run, save

from nipype_pronto import interfaces
from nipype_pronto.interfaces import CollectSamples, ComputeKernel, MaskImages, ReadTable, TrainModel
from nipype_pronto.workflows import run_workflow

GIFTI = (
    '<?xml version="1.0" encoding="UTF-8"?><GIFTI Version="1.0" NumberOfDataArrays="1"><DataArray '
    'ArrayIndexingOrder="RowMajorOrder" DataType="NIFTI_TYPE_FLOAT32" Dim0="60" Dimensionality="1" '
    'Encoding="ExternalFileBinary" Endian="LittleEndian" ExternalFileName="R&amp;D {}.bin" '
    'ExternalFileOffset="0" Intent="NIFTI_INTENT_NONE"><Data></Data></DataArray></GIFTI>'
)


@pytest.fixture(params=["stock", "Linear", "MultiProc"])
def outputs_of(request, tmp_path):
    """Run a workflow in one work folder, and return the outputs of a node."""

    def outputs(workflow, name):
        workflow.base_dir = str(tmp_path / "work")
        if request.param != "stock":
            return run_workflow(workflow, plugin=request.param, nprocs=1)[name]
        workflow.config["execution"]["crashdump_dir"] = str(tmp_path)
        return next(node for node in workflow.run() if node.name == name).result.outputs

    return outputs


def slab(path, depth):
    return str(save((np.indices(SHAPE)[2] < depth).astype("u1"), path))


def test_a_mapnode_sees_a_redrawn_mask_and_new_region_names(tiny, tmp_path, outputs_of):
    masks = [slab(tmp_path / f"mask{depth}.nii", depth) for depth in (1, 2)]
    mask = MapNode(MaskImages(images=tiny.images[:6]), "mask", name="mask")
    kernel = MapNode(ComputeKernel(), ["store", "atlas"], name="kernel")
    mask.inputs.mask, kernel.inputs.atlas = masks, [shutil.copy(tiny.atlas, tmp_path)] * 2
    workflow = Workflow("masks")
    workflow.connect(mask, "store", kernel, "store")
    for depth in (1, 3):
        slab(masks[0], depth)
        found = outputs_of(workflow, "kernel")
        X = tiny.values[:6, :, :, :depth].reshape(6, -1)
        np.testing.assert_allclose(
            np.load(found.kernel_files[0][0])[0], (X - X.mean(0)) @ (X - X.mean(0)).T, atol=1e-2
        )
    (tmp_path / "atlas.tsv").write_text(
        "index\tname\n" + "".join(f"{n}\thippocampus{n}\n" for n in range(1, 7))
    )
    assert b"hippocampus" in Path(outputs_of(workflow, "kernel").kernel[1], "record.pickle").read_bytes()


def test_a_mapnode_sees_a_new_delay(task_table, tmp_path, outputs_of):
    def kernel(delay, name):
        read = MapNode(
            ReadTable(target="trial_type", events="events", tr=2, hrf_delay=delay), "table", name="read"
        )
        read.inputs.table = [str(task_table)]
        mask, kernel = (
            MapNode(MaskImages(), "sources", name="mask"),
            MapNode(ComputeKernel(), "store", name="kernel"),
        )
        workflow = Workflow(name)
        workflow.connect([(read, mask, [("sources", "sources")]), (mask, kernel, [("store", "store")])])
        return np.load(outputs_of(workflow, "kernel").kernel_files[0][0])

    first, second = kernel(0, "reused"), kernel(4, "reused")
    np.testing.assert_array_equal(second, kernel(4, "fresh"))
    assert not np.array_equal(first, second)


def mapped_hash(interface, field, values):
    node = MapNode(interface, field, name="mapped")
    setattr(node.inputs, field, values)
    node.config = {"execution": {"hash_method": "timestamp", "remove_unnecessary_outputs": "false"}}
    return node._get_hashval()[1]


FILE_INPUTS = [
    (name, field)
    for name in interfaces.__all__
    for field in getattr(interfaces, name).input_spec().trait_names(files=True)
]


@pytest.mark.parametrize(("name", "field"), FILE_INPUTS)
def test_every_file_input_is_stamped_as_an_iterfield(tmp_path, name, field):
    (path := tmp_path / "file.nii").write_text("one")
    before = mapped_hash(getattr(interfaces, name)(), field, [str(path)])
    assert mapped_hash(getattr(interfaces, name)(), field, [str(path)]) == before
    path.write_text("other")
    assert mapped_hash(getattr(interfaces, name)(), field, [str(path)]) != before


def test_a_mapnode_over_machines_is_cached_only_for_our_own():
    ours, theirs = ["svm", "gpc"], ["svm", NuSVC(kernel="precomputed")]
    assert mapped_hash(TrainModel(), "machine", ours) == mapped_hash(TrainModel(), "machine", ours)
    assert mapped_hash(TrainModel(), "machine", theirs) != mapped_hash(TrainModel(), "machine", theirs)


def test_the_images_behind_fixed_sources_are_stamped(tmp_path):
    study = make_study(tmp_path, n=4)
    sources = CollectSamples(images=study.images, labels=[0, 1] * 2).run(cwd=tmp_path).outputs.sources
    masks = [MaskImages(sources=sources), MaskImages(images=[f"{path}\n" for path in study.images])]
    before = {one.inputs.get_hashval()[1] for one in masks}
    nb.save(nb.load(study.images[0]), study.images[1])
    assert not before & {one.inputs.get_hashval()[1] for one in masks}


@pytest.mark.parametrize("changed", ["sub-00", "mask", "atlas"])
def test_the_external_data_of_gifti_files_are_stamped(tiny, tmp_path, changed):
    values = dict(zip(tiny.columns["participant_id"], tiny.values.reshape(30, -1)[:, :60], strict=True))
    values |= {"mask": np.arange(60) < 40, "atlas": 1 + np.arange(60) // 25}
    for name, vector in values.items():
        (tmp_path / f"{name}.gii").write_text(GIFTI.format(name))
        vector.astype("<f4").tofile(tmp_path / f"R&D {name}.bin")
    options = ["--image", tmp_path / "{participant_id}.gii", "--mask", tmp_path / "mask.gii"]
    options += ["--atlas", tmp_path / "atlas.gii"]

    def answer(*more):
        results = run(tiny.table, tmp_path / "out", *options, *more, permutations=0)
        return decisions(results).tolist(), results.table("regions")

    first = answer("--work-dir", tmp_path / "work")
    values[changed][::-1].astype("<f4").tofile(tmp_path / f"R&D {changed}.bin")
    assert first != answer("--work-dir", tmp_path / "work") == answer()


def test_an_identical_rerun_repeats_nothing_after_it(tiny, tmp_path):
    mask = Node(MaskImages(images=tiny.images), name="mask", overwrite=True)
    workflow = Workflow("again")
    workflow.connect(mask, "store", Node(ComputeKernel(), name="kernel"), "store")
    times = []
    for _ in range(2):
        outputs = run_workflow(workflow, work_dir=tmp_path)
        folders = outputs["mask"].store, outputs["kernel"].kernel
        times.append([Path(folder, "record.pickle").stat().st_mtime_ns for folder in folders])
    assert times[0][0] != times[1][0] and times[0][1] == times[1][1]
