import errno
import json
import os
import shutil
from itertools import count

import pytest

from nipype_pronto.errors import InputError, ProntoError
from nipype_pronto.io.results.publish import check_destination, publishing

OLD = {"results.json": "old", "both.nii": "old", "folds/stale.nii": "old"}
NEW = {"results.json": "new", "both.nii": "new", "maps/z.nii": "new"}
REPORT = {"report.html": "page", "figures/a.png": "picture"}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def publish(folder, files, **options):
    with publishing(folder, **options) as staging:
        assert not list(staging.iterdir())
        write(staging, files)


def visible(folder):
    files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    return {name: path.read_text() for name, path in files.items() if not name.startswith(".")}


def test_a_second_run_leaves_nothing_of_the_first_and_all_of_the_user(tmp_path):
    first, moved = tmp_path / "a" / "first", tmp_path / "moved"
    publish(first, OLD)
    publish(first, REPORT, kind="added")
    mine = {"notes.txt": "mine", "figures/mine.png": "mine"}
    write(first, mine)
    first.rename(moved)
    check_destination(moved)
    publish(moved, NEW)
    assert visible(moved) == NEW | mine
    assert not (moved / "folds").exists()


def test_an_addition_replaces_only_the_previous_addition(tmp_path):
    with pytest.raises(InputError, match=r"has no results\.json"):
        publish(tmp_path, REPORT, kind="added")
    publish(tmp_path, OLD)
    publish(tmp_path, REPORT, kind="added")
    publish(tmp_path, {"report.html": "again"}, kind="added")
    with pytest.raises(InputError, match=r"both\.nii"):
        publish(tmp_path, {"both.nii": "clash"}, kind="added")
    assert visible(tmp_path) == OLD | {"report.html": "again"}


@pytest.mark.parametrize(
    ("error", "raised", "words"),
    [(KeyError("bug"), KeyError, "bug"), (OSError(errno.ENOSPC, "full"), ProntoError, "disk is full")],
)
def test_a_failure_keeps_the_earlier_results(tmp_path, error, raised, words):
    publish(tmp_path, OLD)
    with pytest.raises(raised, match=words), publishing(tmp_path) as staging:
        write(staging, NEW)
        raise error
    assert visible(tmp_path) == OLD
    assert not staging.exists()


def publish_and_die(folder, step):
    """Publish NEW in a child that dies before its `step`th change to a folder. Return whether it lived."""
    if pid := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert status in (0, 9)
        return status == 0
    try:
        steps = count()
        for name in ("replace", "unlink", "rmdir", "mkdir"):
            real = getattr(os, name)
            setattr(
                os, name, lambda *a, real=real, **k: os._exit(9) if next(steps) == step else real(*a, **k)
            )
        publish(folder, NEW)
        os._exit(0)
    finally:
        os._exit(1)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_kill_at_any_step_never_looks_complete_and_is_recovered(tmp_path):
    recovered = []
    for step in count():
        folder = tmp_path / str(step)
        publish(folder, OLD)
        publish(folder, REPORT, kind="added")
        if publish_and_die(folder, step):
            break
        assert visible(folder) in (OLD | REPORT, NEW) or "results.json" not in visible(folder)
        check_destination(folder)
        recovered.append(visible(folder))
        publish(folder, {"results.json": "third"})
        assert visible(folder) == {"results.json": "third"}
    assert all(files in (OLD | REPORT, NEW) for files in recovered)
    assert (recovered[0], recovered[-1]) == (OLD | REPORT, NEW)


@pytest.mark.parametrize("name", ["maps/z.nii", "maps", "maps/z.nii/inside"])
def test_a_users_file_is_never_overwritten(tmp_path, name):
    publish(tmp_path, OLD)
    write(tmp_path, {name: "mine"})
    with pytest.raises(InputError, match=r"maps.* is in the way"):
        publish(tmp_path, NEW)
    assert visible(tmp_path) == OLD | {name: "mine"}


def test_unusable_destinations_are_refused_early(tmp_path):
    write(tmp_path, {"dataset_description.json": "of a raw data set"})
    with pytest.raises(InputError, match=r"dataset_description\.json is in the way"):
        check_destination(tmp_path)
    with pytest.raises(InputError, match="Cannot write in"):
        check_destination(tmp_path / "dataset_description.json")
    with publishing(tmp_path / "busy"), pytest.raises(ProntoError, match="Another run"):
        check_destination(tmp_path / "busy")


def test_nothing_outside_the_folder_is_removed(tmp_path):
    out, outside = tmp_path / "out", tmp_path / "outside"
    publish(out, OLD)
    shutil.move(out / "folds", outside)
    (out / "folds").symlink_to(outside)
    manifest = out / ".nipype_pronto" / "manifest.json"
    listed = json.loads(manifest.read_text())
    listed["results"] += ["../outside/stale.nii", str(outside / "stale.nii")]
    manifest.write_text(json.dumps(listed))
    publish(out, NEW)
    assert visible(outside) == {"stale.nii": "old"}
    manifest.write_text("[")
    with pytest.raises(InputError, match="damaged"):
        check_destination(out)


def as_release_01(folder):
    """Make the manifest one with no checksums, which calls every set of files results."""
    path = folder / ".nipype_pronto" / "manifest.json"
    listed = json.loads(path.read_text())
    results = [name for kind in ("results", "study", "comparison", "graph") for name in listed[kind]]
    path.write_text(
        json.dumps({"results": results, "added": listed["added"], "incoming": [], "outgoing": []})
    )


@pytest.mark.parametrize("old_release", [False, True])
@pytest.mark.parametrize(
    ("kind", "mark"), [("study", "samples.tsv"), ("comparison", "comparison.tsv"), ("graph", "graph.dot")]
)
def test_files_take_the_place_of_their_own_kind_only(tmp_path, kind, mark, old_release):
    first = {mark: "first", "picture.png": "first"}
    publish(tmp_path, first, kind=kind)
    if old_release:
        as_release_01(tmp_path)
    publish(tmp_path, OLD)
    publish(tmp_path, NEW)
    assert visible(tmp_path) == first | NEW
    publish(tmp_path, first | {"more.png": "more"}, kind=kind)
    publish(tmp_path, first, kind=kind)
    assert visible(tmp_path) == first | NEW


def test_edited_files_are_kept_whether_replaced_or_dropped(tmp_path):
    publish(tmp_path, OLD)
    for text in ("one", "two"):
        write(tmp_path, {"both.nii": text} | ({"folds/stale.nii": "mine"} if text == "one" else {}))
        publish(tmp_path, NEW)
    kept = {"both.edited.nii": "one", "both.edited-2.nii": "two", "folds/stale.edited.nii": "mine"}
    publish(tmp_path, OLD)
    assert visible(tmp_path) == OLD | kept


def test_edits_are_kept_in_a_folder_with_no_checksums(tmp_path):
    publish(tmp_path, OLD)
    publish(tmp_path, REPORT | {"methods.md": "ours"}, kind="added")
    write(tmp_path, {"methods.md": "mine", "both.nii": "mine"})
    as_release_01(tmp_path)
    later = (tmp_path / "both.nii").stat().st_mtime + 600
    os.utime(tmp_path / "both.nii", (later, later))
    publish(tmp_path, REPORT, kind="added")
    publish(tmp_path, NEW)
    assert visible(tmp_path) == NEW | {"methods.edited.md": "mine", "both.edited.nii": "mine"}
