"""Nipype Interfaces, each usable alone. In order, they make up an analysis.

Each reads the records of earlier steps, calls one step of `analysis`, and writes a record, with ordinary
files for other programs beside it. `base` holds the caching, the threads and the sharding that they share,
`inputs` their traits, and `wording` turns the command's options into the names of those.

Their examples run in the demo's `study` folder, in the order of the steps, after
`from pathlib import Path`. Each step writes a folder there that is named after its main output.
"""

from nipype_pronto.interfaces.analytic import AnalyticPValues
from nipype_pronto.interfaces.derivatives import WriteTable
from nipype_pronto.interfaces.features import ComputeKernel, MaskImages
from nipype_pronto.interfaces.group import WriteGroupResults
from nipype_pronto.interfaces.local import MapSearchlight, ScoreRegions
from nipype_pronto.interfaces.maps import MapPValues, RecoverWeights
from nipype_pronto.interfaces.models import CrossValidate, TrainKRR, TrainMKL, TrainModel, TrainSVM
from nipype_pronto.interfaces.results import Predict, WriteReport, WriteResults
from nipype_pronto.interfaces.samples import CollectSamples, ReadTable

__all__ = [
    "AnalyticPValues",
    "CollectSamples",
    "ComputeKernel",
    "CrossValidate",
    "MapPValues",
    "MapSearchlight",
    "MaskImages",
    "Predict",
    "ReadTable",
    "RecoverWeights",
    "ScoreRegions",
    "TrainKRR",
    "TrainMKL",
    "TrainModel",
    "TrainSVM",
    "WriteGroupResults",
    "WriteReport",
    "WriteResults",
    "WriteTable",
]
