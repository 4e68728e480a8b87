"""Single steps against their peers and the machine's limits, and how the cost grows."""

import os
import shutil
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import deflate
import nibabel as nb
import numpy as np
import pandas as pd
import peers
from analyses_timed import AS_THE_PEERS, ours, summary
from harness import CORES, best, heading, process, quickest, row, timed
from scipy.spatial import KDTree
from sklearn.svm import SVC

from nipype_pronto.core.data.features import ArrayFeatures
from nipype_pronto.core.machines import Gram
from nipype_pronto.core.machines.mkl import MKL
from nipype_pronto.core.machines.svm import SVM
from nipype_pronto.core.preprocessing.kernels import compute_kernels
from nipype_pronto.estimators import KernelClassifier
from nipype_pronto.interfaces import CollectSamples, ComputeKernel, MaskImages, ReadTable

PREDICT = """
import sys, glob, nibabel as nb
from concurrent.futures import ThreadPoolExecutor
weights = nb.load(glob.glob(sys.argv[1] + "/out/results/*stat-weight*")[0]).get_fdata(dtype="f4").ravel("F")
score = lambda path: nb.load(path).get_fdata(dtype="f4").ravel("F") @ weights
print(list(ThreadPoolExecutor().map(score, glob.glob(sys.argv[1] + "/sub-*.nii.gz"))))
"""


def images_of(study):
    return sorted(study.glob("sub-*.nii.gz"))


def other_formats(study):
    """The study's images in other forms: name to files, mask and the number of samples."""
    paths, mask, folder = images_of(study), study / "mask.nii.gz", study / "forms"
    if not (folder / "all.nii.gz").exists():
        folder.mkdir(exist_ok=True)
        for number, path in enumerate([*paths, mask]):
            image = nb.load(path)
            nb.save(image, folder / f"plain-{path.stem}")
            nb.save(image, folder / f"int16-{path.name}", dtype="i2")
            if number < 24 or path == mask:
                fine = np.asarray(image.dataobj).repeat(2, 0).repeat(2, 1).repeat(2, 2)
                fine = (
                    fine
                    if path == mask
                    else fine * np.random.default_rng(number).uniform(0.9, 1.1, fine.shape).astype("f4")
                )
                nb.save(
                    nb.Nifti1Image(fine, image.affine @ np.diag([0.5, 0.5, 0.5, 1])),
                    folder / f"fine-{path.name}",
                )
        nb.save(nb.concat_images(paths), folder / "all.nii.gz", dtype="f4")
    return {
        "float32 .nii.gz": (paths, mask, len(paths)),
        "scaled int16 .nii.gz": (sorted(folder.glob("int16-sub*")), mask, len(paths)),
        "uncompressed": (sorted(folder.glob("plain-sub*")), mask, len(paths)),
        "one 4-D .nii.gz": ([folder / "all.nii.gz"], mask, len(paths)),
        "1 mm .nii.gz": (sorted(folder.glob("fine-sub*")), folder / "fine-mask.nii.gz", 24),
    }


def bare_read(paths):
    """The machine's limit: reading and inflating the bytes, and nothing else."""
    with ThreadPoolExecutor(CORES) as pool:
        list(
            pool.map(
                lambda path: len(
                    deflate.gzip_decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
                ),
                paths,
            )
        )


def steps(studies):
    heading(
        "Reading and kernels",
        "Step",
        "Samples",
        "Interface, s",
        "Peer, s",
        "Times faster",
        "Share of the limit",
    )
    small = studies[min(studies)]
    forms = [*other_formats(small).items()]
    forms += [
        ("float32 .nii.gz", (images_of(study), study / "mask.nii.gz", n))
        for n, study in studies.items()
        if study != small
    ]
    for name, (paths, mask, n) in forms:
        sources = CollectSamples(images=paths, labels=np.arange(n) % 2).run().outputs.sources
        mine = quickest(MaskImages(sources=sources, mask=mask).run)
        theirs = quickest(peers.read_images, paths, mask)
        row(f"Read {name}", n, mine, theirs, theirs / mine, f"{quickest(bare_read, paths) / mine:.0%}")
    square = np.ones((3000, 3000), "f4")
    flops = 2 * 3000**3 / quickest(np.matmul, square, square.copy())
    for n, study in studies.items():
        store = MaskImages(images=images_of(study), mask=study / "mask.nii.gz").run().outputs.store
        X = peers.read_images(images_of(study), study / "mask.nii.gz")
        mine, theirs = (
            quickest(ComputeKernel(store=store).run),
            quickest(lambda X=X: (centred := X - X.mean(0)) @ centred.T),
        )
        row(
            "Kernel, from disk against from memory",
            n,
            mine,
            theirs,
            theirs / mine,
            f"{n * X.size / flops / mine:.0%}",
        )


def fmri(study):
    """Twelve whole-brain runs. They share their bytes on disk, but each is read."""
    from nilearn.maskers import NiftiMasker

    folder, mask = study / "fmri", study / "mask.nii.gz"
    if not (folder / "runs.tsv").exists():
        folder.mkdir(exist_ok=True)
        volumes = [nb.load(path).get_fdata(dtype="f4") for path in images_of(study)[:150]] * 2
        run = nb.Nifti1Image((np.stack(volumes, axis=-1) * 1000).astype("i2"), nb.load(mask).affine)
        run.header.set_zooms((2, 2, 2, 2))
        nb.save(run, folder / "run-0.nii.gz")
        for number in range(1, 12):
            shutil.copyfile(folder / "run-0.nii.gz", folder / f"run-{number}.nii.gz")
        events = "".join(f"{30 * block}\t20\t{'ab'[block % 2]}\n" for block in range(19))
        (folder / "events.tsv").write_text("onset\tduration\ttrial_type\n" + events)
        (folder / "runs.tsv").write_text(
            "image\tevents\n" + "".join(f"run-{n}.nii.gz\tevents.tsv\n" for n in range(12))
        )
    sources = ReadTable(table=folder / "runs.tsv", target="trial_type", events="events").run().outputs.sources
    mine = process(
        "-c",
        "from nipype_pronto.interfaces import MaskImages\n"
        f"MaskImages(sources={sources!r}, mask={str(mask)!r}).run()",
    )
    masker = NiftiMasker(mask, detrend=True, standardize=None).fit()
    theirs = 12 * timed(masker.transform, folder / "run-0.nii.gz")[0]
    row(
        "Read and detrend 12 runs of 300 volumes",
        mine.seconds,
        mine.megabytes,
        "NiftiMasker, from one run",
        theirs,
        theirs / mine.seconds,
    )


def atlas_of(study, count):
    """AAL for 116 regions if the public data are there, and otherwise regions around random voxels."""
    aal = Path(os.environ.get("NIPYPE_PRONTO_TEST_DATA", ""), "atlas/aal.nii.gz")
    if count == 116 and aal.exists():
        return aal
    mask = nb.load(study / "mask.nii.gz")
    voxels, codes = np.argwhere(np.asarray(mask.dataobj)), np.zeros(mask.shape, "i2")
    codes[tuple(voxels.T)] = (
        1 + KDTree(np.random.default_rng(0).choice(voxels, count, replace=False)).query(voxels)[1]
    )
    nb.save(nb.Nifti1Image(codes, mask.affine), study / "atlas.nii.gz")
    return study / "atlas.nii.gz"


def one_mkl_fit(study, X, y):
    """Seconds for a fit to a 1% gap, ours and the plain update's, on the true labels and on a shuffle."""
    from nilearn.image import resample_to_img

    mask = nb.load(study / "mask.nii.gz")
    codes = resample_to_img(atlas_of(study, 116), mask, "nearest").get_fdata()[np.asarray(mask.dataobj) > 0]
    parts = compute_kernels(
        ArrayFeatures(X), np.unique(codes, return_inverse=True)[1] - int(codes.min() == 0)
    )
    parts /= np.einsum("mii->m", parts)[:, None, None] / len(y)
    machine = MKL(SVM(cost=1), gap=0.01)
    for name, labels in (("true", y), ("shuffled", np.random.default_rng(0).permutation(y))):
        mine = quickest(
            lambda labels=labels: machine.fit(Gram(parts.sum(axis=0), X.shape[1], parts=parts), labels[None])
        )
        theirs = quickest(peers.plain_mkl, parts, labels, 1)
        row(
            f"One MKL fit, 116 regions, 1% gap, {name} labels",
            mine,
            "",
            "β update around SVC",
            theirs,
            theirs / mine,
        )
    return theirs


def others(study):
    from nilearn.decoding import Decoder

    heading(
        "Other features, with 200 subjects",
        "Feature",
        "Ours, s",
        "Peak MB",
        "Beside",
        "Its time, s",
        "Times faster",
    )

    def compare(name, mine, beside, theirs):
        row(name, mine.seconds, mine.megabytes, beside, theirs, theirs / mine.seconds)

    table, mask = pd.read_csv(study / "samples.tsv", sep="\t"), study / "mask.nii.gz"
    X, y = peers.read_images(images_of(study), mask), np.where(table.group == "patient", 1.0, -1)
    default = ours(study)
    compare(
        "`predict`",
        best(
            lambda: process(
                "-m",
                "nipype_pronto",
                "predict",
                study / "out/results",
                study / "samples.tsv",
                "--out",
                study / "out/new",
                "--no-report",
            )
        ),
        "nibabel and the weight map",
        best(lambda: process("-c", PREDICT, study)).seconds,
    )
    compare("`--min-p 1e-5`", ours(study, min_p=1e-5), "the default run", default.seconds)
    compare("With the report", ours(study, report=True), "the default run", default.seconds)
    several, one = (ours(study, **AS_THE_PEERS, **way) for way in ({"plugin": "MultiProc"}, {}))
    compare("`--plugin MultiProc`, `--tests voxel`", several, "that run in one process", one.seconds)
    compare(
        "`--help`",
        best(lambda: process("-m", "nipype_pronto", "--help")),
        "starting Python",
        best(lambda: process("-c", "")).seconds,
    )
    mine, accuracy = ours(study, permutations=0), summary(study)["scores"]["auc"]
    with warnings.catch_warnings(action="ignore"):
        theirs, decoder = timed(Decoder(mask=mask, n_jobs=CORES).fit, images_of(study), table.group)
    compare(
        f"No permutations (AUC {accuracy:.2f})",
        mine,
        f"nilearn's Decoder (AUC {np.mean(decoder.cv_scores_['patient']):.2f})",
        theirs,
    )
    for permutations in (0, 1000):
        mine = ours(study, adapt=True, permutations=permutations)
        auc = summary(study)["scores"]["auc"]
        compare(f"`--adapt`, {permutations} permutations (AUC {auc:.2f})", mine, "that Decoder", theirs)
    mine = quickest(KernelClassifier().fit, X, y)
    theirs = quickest(
        lambda: (
            (svm := SVC(kernel="precomputed").fit((Z := X - X.mean(0)) @ Z.T, y)).dual_coef_.astype("f4")
            @ Z[svm.support_]
        )
    )
    row("One estimator fit, with weights", mine, "", "NumPy and SVC", theirs, theirs / mine)
    per_fit = one_mkl_fit(study, X, y)
    compare(
        "`--mkl`, 116 regions",
        ours(study, mkl=1, atlas=str(atlas_of(study, 116))),
        "that update, scaled up",
        per_fit * 11 * 1001 / CORES,
    )
    fmri(study)


def enlarged(study, times):
    """A study with `times` as many subjects: each image shifted by a few voxels, so that none is a copy."""
    folder = study.with_name(f"{study.name}-times-{times}")
    if not (folder / "samples.tsv").exists():
        folder.mkdir(exist_ok=True)
        mask, table = (
            nb.load(shutil.copy(study / "mask.nii.gz", folder)),
            pd.read_csv(study / "samples.tsv", sep="\t"),
        )
        inside, X = np.asarray(mask.dataobj) > 0, peers.read_images(images_of(study), study / "mask.nii.gz")
        mean = X.mean(axis=0)

        def write(number):
            volume = np.zeros(mask.shape, "f4")
            volume[inside] = mean * np.roll(X[number % len(X)] / mean, 9973 * (number // len(X)))
            packed = deflate.gzip_compress(nb.Nifti1Image(volume, mask.affine).to_bytes(), 1)
            (folder / f"sub-{number:05d}.nii.gz").write_bytes(packed)
            return f"sub-{number:05d}.nii.gz"

        with ThreadPoolExecutor(CORES) as pool:
            names = list(pool.map(write, range(times * len(X))))
        pd.DataFrame({"image": names, "group": np.tile(table.group, times)}).to_csv(
            folder / "samples.tsv", sep="\t", index=False
        )
    return folder


def growth(studies):
    heading("Growth", "Subjects", "Analysis", "Seconds", "Peak MB", "Work folder, MB")
    large = studies[max(studies)]
    runs = [(n, study, "SVM", AS_THE_PEERS) for n, study in studies.items()]
    runs += [(times * max(studies), enlarged(large, times), "SVM", AS_THE_PEERS) for times in (2, 10)]
    runs += [
        (
            max(studies),
            large,
            "MKL, 400 regions, no permutations",
            {"mkl": 1, "permutations": 0, "atlas": str(atlas_of(large, 400))},
        )
    ]
    for n, study, name, options in runs:
        cost = ours(study, work_dir="work", **options)
        disk = sum(path.stat().st_blocks for path in (study / "out/work").rglob("*")) / 2048
        row(n, name, cost.seconds, cost.megabytes, disk)
        shutil.rmtree(study / "out")
