import ast
from pathlib import Path

import nipype_pronto
from nipype_pronto import interfaces, settings

LAYERS = ["core", "io", "analysis", "estimators", "report", "interfaces", "execution", "workflows", "cli"]
PACKAGE = Path(nipype_pronto.__file__).parent


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield node.module
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_imports_go_one_way():
    for level, layer in enumerate(LAYERS):
        banned = [f"nipype_pronto.{higher}" for higher in LAYERS[level + 1 :]]
        banned += ["nipype"] * (level < LAYERS.index("interfaces")) + ["pathlib"] * (layer == "core")
        banned += ["nipype_pronto.estimators"] * (layer != "estimators")
        for path in (PACKAGE / layer).rglob("*.py"):
            wrong = [
                name for name in imports(path) if f"{name}.".startswith(tuple(f"{one}." for one in banned))
            ]
            assert not wrong, path


def test_every_setting_reaches_an_interface():
    kinds = (getattr(interfaces, name) for name in interfaces.__all__)
    traits = {name for kind in kinds for name in kind.input_spec.class_trait_names()}
    records = (
        settings.TableSettings,
        settings.TaskSettings,
        settings.ModelSettings,
        settings.ValidationSettings,
    )
    assert {name for record in records for name in settings.names(record)} <= traits
