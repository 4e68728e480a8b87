"""Nipype Interfaces, each usable alone. In order, they make up an analysis.

Each reads the records of earlier steps, calls one step of `analysis`, and writes a record. `base` holds the
caching, the threads and the sharding that they share.
"""

from nipype_pronto.interfaces.features import ComputeKernel, MaskImages
from nipype_pronto.interfaces.maps import MapPValues, RecoverWeights
from nipype_pronto.interfaces.models import CrossValidate, TrainKRR, TrainMKL, TrainModel, TrainSVM
from nipype_pronto.interfaces.results import Predict, WriteReport, WriteResults
from nipype_pronto.interfaces.samples import CollectSamples, ReadTable

__all__ = [
    "CollectSamples",
    "ComputeKernel",
    "CrossValidate",
    "MapPValues",
    "MaskImages",
    "Predict",
    "ReadTable",
    "RecoverWeights",
    "TrainKRR",
    "TrainMKL",
    "TrainModel",
    "TrainSVM",
    "WriteReport",
    "WriteResults",
]
