"""`nipype-pronto report`."""

from argparse import Namespace

from nipype_pronto.cli.kept import announcing_kept
from nipype_pronto.report import write_report


def main(arguments: Namespace) -> None:
    with announcing_kept(arguments.results):
        page = write_report(arguments.results, mesh=arguments.mesh or ())
    print(page)
