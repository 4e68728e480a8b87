"""One analysis through the command, a Workflow, single Interfaces or an estimator, as a process of its own.

usage: ways.py WAY OUT OPTIONS_AS_JSON
"""

import json
import os
import sys


def command(out, options):
    from nipype_pronto.cli.main import script

    words = ["run", options.pop("table"), "--out", out] + ["--no-report"] * (not options.pop("report", False))
    for name, value in options.items():
        words += [
            "--" + name.replace("_", "-"),
            *([] if value is True else value if isinstance(value, list) else [value]),
        ]
    sys.argv[1:] = map(str, words)
    sys.exit(script())


def workflow(out, options):
    from nipype_pronto.workflows import init_analysis_wf

    analysis = init_analysis_wf(out_dir=out, report=False, **options)
    analysis.base_dir = "."
    analysis.run()


def interfaces(out, options):
    from nipype_pronto import interfaces as steps

    known = options | {"out_dir": out, "by_region": "mkl" in options}
    known["regression"] = options.get("machine") in ("krr", "svr", "gpr", "rvr")
    chain = (
        "ReadTable MaskImages ComputeKernel TrainModel CrossValidate RecoverWeights MapPValues WriteResults"
    )
    for step in (getattr(steps, name) for name in chain.split()):
        inputs = {name: known[name] for name in step.input_spec.class_trait_names() if name in known}
        known |= {
            name: value
            for name, value in step(**inputs).run().outputs.get().items()
            if isinstance(value, str) and not name.endswith("_file")
        }
        if step is steps.ComputeKernel:
            del known["store"]  # Training takes one only with a kernel from elsewhere.


def estimator(out, options):
    import nibabel as nb
    import pandas as pd

    from nipype_pronto.estimators import KernelClassifier, KernelRegressor

    y = pd.read_csv(options["table"], sep="\t")[options["target"]]
    X = nb.load(options["image"][0]).get_fdata(dtype="f4").reshape(-1, len(y)).T
    model = KernelRegressor() if y.dtype == float else KernelClassifier()
    model.set_params(**{name: options[name] for name in options.keys() & model.get_params().keys()})
    model.cross_validate(X, y, permutations=options["permutations"])
    model.fit(X, y)


if __name__ == "__main__":
    way, out, options = sys.argv[1:]
    os.makedirs(out)  # noqa: PTH103
    os.chdir(out)
    globals()[way]("results", json.loads(options))
