"""EEG and MEG, by channel and time."""

import json
import subprocess
import sys

import numpy as np
import pytest
from image_files import build, damaged_copies, modality_of, noise, restored, stack_of
from scipy.io import savemat
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from studies import command, decisions, run

from nipype_pronto.errors import InputError
from nipype_pronto.io.saved import Results
from nipype_pronto.io.spaces import count_volumes, open_space, space_from_json
from nipype_pronto.io.store.reading import read_samples
from nipype_pronto.io.store.stamps import files_read
from nipype_pronto.report import write_report
from nipype_pronto.report.figures.channels import channel_figure

mne = pytest.importorskip("mne")
mne.set_log_level("error")

EEG = ["Fz", "C3", "Cz", "C4", "Pz", "Oz"]
TYPES = dict.fromkeys(EEG, "eeg") | {"MEG 0111": "mag", "VEOG": "eog", "STI 014": "stim"}
SIZES = np.array([1e-5] * 6 + [1e-13, 1e-4, 1])[:, None]
TIMES = 8
MONTAGE = mne.channels.make_standard_montage("easycap-M1")


def epochs(n, seed=0):
    info = mne.create_info(list(TYPES), 100, list(TYPES.values())).set_montage(MONTAGE)
    return mne.EpochsArray(noise(n, len(TYPES), TIMES, seed=seed) * SIZES, info, tmin=-0.02)


def saved(instance, path):
    instance.save(path)
    return path


def features(instance):
    return instance.get_data(list(TYPES)[:7]).reshape(-1, 7 * TIMES)


def assert_close(found, expected):
    scale = np.abs(expected).max(axis=0)
    np.testing.assert_allclose(found / scale, expected / scale, atol=1e-5)


@pytest.fixture(scope="module")
def space(tmp_path_factory):
    found = open_space(modality_of([saved(epochs(1), tmp_path_factory.mktemp("meeg") / "a-epo.fif")]))
    assert space_from_json(json.loads(json.dumps(found.to_json(), allow_nan=False))) == found
    return found


def test_an_epochs_file_is_a_stack_without_its_triggers(tmp_path, monkeypatch):
    monkeypatch.setattr("nipype_pronto.io.spaces.meeg.CHUNK_VALUES", 150)
    path = saved(trials := epochs(5), tmp_path / "a-epo.fif.gz")
    assert count_volumes(str(path)) == 5
    store = build(stack_of(path, [0, 3, 4]), tmp_path)
    assert_close(restored(store), features(trials)[[0, 3, 4]])
    assert "VEOG (eog), STI 014 (stim)" in store.notes[0] and "only in time: MEG 0111" in store.notes[1]


def test_a_file_in_a_row_is_one_sample_whose_channels_match_by_name(tmp_path):
    people = [epochs(3, seed) for seed in range(4)]
    expected = np.array([features(one).mean(axis=0) for one in people])
    people[0].info["bads"] = ["C3"]
    paths = [
        saved(people[0], tmp_path / "0-epo.fif"),
        saved(people[1].average().reorder_channels(list(TYPES)[6::-1]), tmp_path / "1-ave.fif"),
        saved(people[2].drop_channels("Oz"), tmp_path / "2_epo.fif"),
        saved(people[3].average(), tmp_path / "any_name.fif"),
    ]
    store = build(paths, tmp_path)
    assert sorted(set(store.indices // TIMES)) == [0, 2, 3, 4, 6]
    assert_close(restored(store), expected[:, store.indices])
    assert "They belong to C3, Oz" in store.notes[-1] and "2 file(s) of epochs" in store.notes[-2]
    with pytest.raises(InputError, match=r"2_epo\.fif has NaN.*They belong to Oz"):
        list(read_samples(modality_of(paths[2:]), store.space, np.arange(store.space.size)))


def save_eeglab(path, data, names=("Cz", "Pz"), inline=False):
    """Three epochs whose channels have no type. Return the header."""
    events = np.array(
        [("a", 1.0 + TIMES * at, at + 1.0) for at in range(3)],
        [("type", "O"), ("latency", "O"), ("epoch", "O")],
    )
    header = {
        "nbchan": len(names),
        "trials": 3,
        "pnts": TIMES,
        "srate": 100.0,
        "xmin": 0.0,
        "xmax": 0.07,
        "event": events,
    }
    header |= {"epoch": np.array([(at + 1.0, "a") for at in range(3)], [("event", "O"), ("eventtype", "O")])}
    header |= {"chanlocs": np.array([(name,) for name in names], [("labels", "O")]), "data": "a.fdt"}
    if inline:
        savemat(path, header | {"data": data.transpose(1, 2, 0)}, do_compression=True)
    else:
        savemat(path, {"EEG": header}, do_compression=True)
        data.transpose(0, 2, 1).tofile(path.with_name("a.fdt"))
    return header


def test_channels_with_no_type_are_left_out_by_their_names(tmp_path):
    save_eeglab(path := tmp_path / "a.set", data := noise(3, 4, TIMES), ["HEOG", "Cz", "ECG1", "E12"], True)
    store = build(stack_of(path, range(3)), tmp_path)
    assert_close(restored(store), 1e-6 * data[:, [1, 3]].reshape(3, -1))
    assert "HEOG (by its name), ECG1" in store.notes[0]


def test_eeglab_epochs(tmp_path):
    header = save_eeglab(path := tmp_path / "a.set", data := noise(3, 2, TIMES))
    assert_close(restored(build(stack_of(path, range(3)), tmp_path)), 1e-6 * data.reshape(3, -1))
    assert files_read(str(path)) == [str(path), str(tmp_path / "a.fdt")]
    (tmp_path / "a.fdt").unlink()
    with pytest.raises(InputError, match=r"\.fdt, which is missing"):
        count_volumes(str(path))
    savemat(path, header | {"trials": 1})
    with pytest.raises(InputError, match="continuous recording"):
        count_volumes(str(path))


def test_files_that_do_not_match_are_named(tmp_path, space):
    evoked = epochs(2).average()
    mne.write_evokeds(tmp_path / "two-ave.fif", [evoked, evoked])
    for path, message in [
        (saved(epochs(2).shift_time(0.01), tmp_path / "late-epo.fif"), "8 time points from -0.01 to 0.06 s"),
        (saved(evoked.copy().set_channel_types({"Cz": "ecog"}), tmp_path / "a-ave.fif"), "Cz as a channel"),
        (saved(evoked.copy().rename_channels("x{}".format), tmp_path / "b-ave.fif"), "no good channel"),
        (tmp_path / "two-ave.fif", "holds 2 evoked responses"),
        (saved(mne.io.RawArray(evoked.data, evoked.info), tmp_path / "raw.fif"), "continuous recording"),
    ]:
        with pytest.raises(InputError, match=f"{path.name} .*{message}"):
            list(read_samples(modality_of([path]), space, np.arange(space.size)))


def test_neighbours_are_those_of_mne(space):
    sensors = mne.channels.find_ch_adjacency(epochs(1).pick("eeg").info, "eeg")[0].toarray()
    expected = mne.stats.combine_adjacency(np.pad(sensors, (0, 1)), TIMES).toarray() > 0
    some = np.flatnonzero(np.arange(space.size) % 5)
    ids = [set(row) - {-1} for row in space.contacts(some).tolist()]
    np.testing.assert_array_equal([[bool(a & b) for a in ids] for b in ids], expected[np.ix_(some, some)])


def test_meg_sensors_get_the_neighbours_of_their_system(tmp_path):
    adjacency, names = mne.channels.read_ch_adjacency("neuromag306mag")
    info = mne.create_info([f"MEG {name[-4:]}" for name in names], 100, "mag")
    for channel, place in zip(info["chs"], noise(102, 3), strict=True):
        channel["loc"][:3] = place
    space = open_space(modality_of([saved(mne.EvokedArray(noise(102, 2), info), tmp_path / "a-ave.fif")]))
    expected = np.argwhere(np.triu((adjacency + adjacency.T).toarray(), 1))
    np.testing.assert_array_equal(np.reshape(space.neighbours, (-1, 2)), expected)


def test_maps_open_with_mne_and_without(tmp_path, space):
    values = np.geomspace(1e-60, 1, space.size)
    table, fif = space.write(values, tmp_path / "stat-p_statmap")
    (evoked,) = mne.read_evokeds(fif)
    np.testing.assert_allclose(evoked.data.ravel(), values, rtol=1e-6, atol=2e-38)
    np.testing.assert_allclose(evoked.times, epochs(1).times, atol=1e-7)
    np.testing.assert_allclose(
        evoked.info["chs"][2]["loc"][:3], epochs(1).info["chs"][2]["loc"][:3], atol=1e-7
    )
    assert evoked.data.min() > 0 and evoked.ch_names == list(TYPES)[:7]
    columns = np.loadtxt(table, skiprows=1).T
    assert columns[0, 0] == -0.02 and columns[1:].ravel().tolist() == values.tolist()
    script = f"""
import sys
sys.modules["mne"] = None
from nipype_pronto.io.spaces import count_volumes, space_from_json
print(space_from_json({space.to_json()}).read_map({[str(table), str(fif)]})[-1])
count_volumes({str(fif)!r})
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert result.stdout == "1.0\n" and "nipype_pronto[meeg]" in result.stderr


def test_the_figure_has_a_scale_for_each_type(space):
    values = np.arange(space.size, dtype=float)
    eeg, mag = (axes for axes in channel_figure(space, values, "Weight", values == 9).axes if axes.images)
    assert [text.get_text() for text in eeg.get_yticklabels()] == EEG
    assert (eeg.images[0].get_clim(), mag.images[0].get_clim()) == ((-47, 47), (-55, 55))
    np.testing.assert_allclose(eeg.collections[0].get_segments(), [[[t, 0.5], [t, 1.5]] for t in (-15, -5)])


def is_refused(space, path, n_epochs):
    """A damaged file gives whole vectors, or a message that names it."""
    try:
        assert space.load([str(path)]).shape == (n_epochs, space.size)
    except InputError as error:
        assert path.name in str(error)
        return True
    return False


@pytest.mark.filterwarnings("ignore")
def test_a_damaged_file_gives_whole_vectors_or_a_message(tmp_path, space):
    copies = damaged_copies(saved(epochs(2), tmp_path / "a-epo.fif"), 24)
    assert sum(is_refused(space, path, 2) for path in copies) >= 5


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("part", ["header", "header with values", "values"])
def test_a_damaged_eeglab_file_gives_whole_vectors_or_a_message(tmp_path, part):
    save_eeglab(path := tmp_path / "a.set", noise(3, 2, TIMES), inline=part == "header with values")
    space, refused = open_space(modality_of([path])), 0
    damaged = tmp_path / "a.fdt" if part == "values" else path
    for copy in list(damaged_copies(damaged, 24)):
        copy.replace(damaged)
        refused += is_refused(space, path, 3)
    assert refused >= 5


def test_epochs_are_decoded_as_scikit_learn_does_and_predicted(tmp_path):
    trials, target, folds = epochs(40), np.arange(40) % 2, np.arange(40) // 10
    data = trials.get_data()
    data[target == 1, 2, 4:7] += 3e-5
    data[target == 1, 6, 3] += 2e-13
    data[:, 8] = target[:, None]
    trials = mne.EpochsArray(data, trials.info, tmin=-0.02)
    trials.save(tmp_path / "a-epo.fif")
    table = tmp_path / "t.csv"
    table.write_text(
        "group,fold\n"
        + "".join(f"{['control', 'patient'][y]},{k}\n" for y, k in zip(target, folds, strict=True))
    )
    options = (
        "--image",
        "a-epo.fif",
        "--folds",
        "fold",
        "--cost",
        "1",
        "--permutations",
        "99",
        "--tests",
        "cluster",
    )
    results = run(table, tmp_path / "out", *options)
    model = make_pipeline(StandardScaler(), SVC(kernel="linear", tol=1e-8))
    X = features(trials) / SIZES[:7].repeat(TIMES)
    expected = cross_val_predict(model, X, target, cv=PredefinedSplit(folds), method="decision_function")
    np.testing.assert_allclose(decisions(results), expected, atol=1e-4)
    assert results.table("clusters")["peak"][0] in ("Cz at 20 ms", "Cz at 30 ms", "Cz at 40 ms")
    page = write_report(results.folder).read_text(encoding="utf-8")
    assert 'class="failure"' not in page and "Cz at " in page and "Outlines enclose" in page
    trials.reorder_channels(list(TYPES)[::-1]).save(tmp_path / "new-epo.fif")
    options = ("--image", "new-epo.fif", "--no-report", "--out", tmp_path / "new")
    assert command("predict", results.folder, table, *options) == 0
    np.testing.assert_allclose(
        decisions(Results(tmp_path / "new")), model.fit(X, target).decision_function(X), atol=1e-4
    )
