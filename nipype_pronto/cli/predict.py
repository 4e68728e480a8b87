"""`nipype-pronto predict`. It is one step, so it needs no workflow, and does not wait for Nipype to load."""

from argparse import Namespace

from nipype_pronto.analysis.prediction import read_cohort, write_predictions
from nipype_pronto.cli.kept import announcing_kept
from nipype_pronto.cli.summary import summarise
from nipype_pronto.core.parallel import allocated_cores, limit_threads
from nipype_pronto.io.results.model import load_model
from nipype_pronto.io.results.provenance import describe_saved_model
from nipype_pronto.report import write_report
from nipype_pronto.settings import ValidationSettings, pick


def main(arguments: Namespace) -> None:
    options = {key: value for key, value in vars(arguments).items() if value is not None}
    model = load_model(arguments.results)
    with limit_threads(arguments.nprocs or allocated_cores()), announcing_kept(arguments.out):
        study = read_cohort(model, arguments.table.absolute(), options)
        validation, origin = pick(ValidationSettings, options), describe_saved_model(arguments.results)
        write_predictions(model, study, validation, arguments.out, [arguments.table], origin)
        if not arguments.no_report:
            write_report(arguments.out)
    print(summarise(arguments.out))
