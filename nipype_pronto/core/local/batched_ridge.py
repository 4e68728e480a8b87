"""Cross-validated ridge in many spheres at once, under every labelling.

With a penalty that does not depend on the labels, ridge's predictions are linear in them. So one solution
for each sphere and fold serves all the shuffles, which then cost only a matrix product.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nipype_pronto.core.analysis import Analysis
from nipype_pronto.core.arrays import Floats, Ints, reciprocal
from nipype_pronto.core.inference.permutations import Labellings
from nipype_pronto.core.machines.krr import KRR
from nipype_pronto.core.preprocessing.fold import prepare_fold
from nipype_pronto.core.preprocessing.operations import FeatureOperations, KernelOperation, reads_labels
from nipype_pronto.core.validation.folds import Folds
from nipype_pronto.core.validation.scores import spread_limit

VALUES_PER_BATCH = 2**19
"""So many fit in the processor's cache."""
ROUNDING = 1e-6


@dataclass(frozen=True)
class FoldOperations:
    """What is done to one modality's features in a fold of n training and t test rows."""

    train: Ints
    test: Ints
    of_features: FeatureOperations
    of_samples: list[KernelOperation]
    design: Floats

    @property
    def by_feature(self) -> bool:
        """Whether they treat each feature on its own, so that a feature is the same in all its spheres."""
        return all(operation.affine for operation in self.of_samples)

    def features(self, values: Floats) -> Floats:
        """(width + 1, n + t) from (N, width) values. The last row is 0, and pads the smaller spheres."""
        values = self.of_features.transform(values)[0][np.concatenate([self.train, self.test])]
        values = self._apply(values) if self.by_feature else values
        return np.vstack([values.T, np.zeros(len(values))])

    def spheres(self, features: Floats, members: Ints) -> Floats:
        """(S, k, n + t) from those features, for (S, k) members."""
        return features[members] if self.by_feature else self._apply(features[members].mT).mT

    def _apply(self, values: Floats) -> Floats:
        for operation in self.of_samples:
            maps = operation.rows @ values[..., : len(self.train), :]
            values = operation.transform(values, maps, self.design)
        return values


@dataclass(frozen=True)
class Lean:
    """How the folds' intercepts differ. Scores are corrected for it by the rule of `fold_offsets`."""

    offsets: Floats
    """(N, C, B): each sample's fold's intercept, less their mean."""
    limit: Floats
    """(B,), from `spread_limit`."""
    targets: Floats
    """(N, C, B): the targets less the offsets."""


class BatchedRidge:
    """The balanced accuracy or the correlation of ridge in spheres, pooled over the folds."""

    def __init__(self, analysis: Analysis, folds: Folds, labels: Labellings) -> None:
        assert isinstance(analysis.machine, KRR)
        self.machine, self.samples = analysis.machine, analysis.samples
        self.balanced = analysis.settings.class_weight == "balanced"
        self.repeats = [
            [_fold_operations(analysis, outer == fold) for fold in range(len(folds.names))]
            for outer in folds.of_sample
        ]
        target, n_classes = labels.target, len(self.samples.classes)
        if n_classes:
            members = target.T[:, None] == np.arange(n_classes)[:, None]
            self.credit = (members * reciprocal(1.0 * n_classes * members.sum(axis=0))).astype(np.float32)
            """(N, classes, B): what predicting that class for a sample adds to the balanced accuracy."""
        else:  # Standardising changes no correlation, and suits single precision.
            target = target - target.mean(axis=1, keepdims=True)
            target *= reciprocal(np.linalg.norm(target, axis=1, keepdims=True))
        targets = analysis.machine_targets(target).reshape(len(labels), analysis.contrasts, -1)
        self.targets = np.ascontiguousarray(targets.T, np.float32)
        """(N, C, B)."""
        self.leans = [self._lean([own[0] for own in one]) for one in self.repeats]

    @staticmethod
    def applies(analysis: Analysis) -> bool:
        """Whether the machine is ridge, and the labels choose nothing but its targets."""
        samples = analysis.samples
        weighted = samples.weights is not None or bool(samples.ipw)
        chooses = analysis.settings.tune or reads_labels(analysis) or samples.sites is not None
        return isinstance(analysis.machine, KRR) and not (weighted or chooses)

    def score(self, modality: int, values: Floats, members: Ints) -> Floats:
        """(S, B) scores of spheres, whose (S, k) members are columns of the (N, width) values, or -1."""
        values = values.astype(np.float64)
        scores = [
            self._repeat([own[modality] for own in folds], lean, values, members)
            for folds, lean in zip(self.repeats, self.leans, strict=True)
        ]
        return np.mean(scores, axis=0)

    def _lean(self, folds: list[FoldOperations]) -> Lean | None:
        """None if all folds have one intercept, as where each has the same mix of classes."""
        offsets = np.empty_like(self.targets)
        for fold in folds:
            offsets[fold.test] = self._centred_targets(fold.train)[1]
        offsets -= offsets.mean(axis=0)
        if np.abs(offsets).max() < ROUNDING:
            return None
        centred = self.targets - self.targets.mean(axis=0)
        return Lean(offsets, spread_limit(centred.T, offsets.T), self.targets - offsets)

    def _repeat(
        self, folds: list[FoldOperations], lean: Lean | None, values: Floats, members: Ints
    ) -> Floats:
        n_samples, n_contrasts, n_draws = self.targets.shape
        shape = (len(members), n_draws)
        plain, levelled = np.zeros((2, 1 if self.samples.classes else 3, *shape))
        totals, squares = np.zeros((n_contrasts, *shape)), np.zeros(shape)
        for test, spheres, decisions, intercept in self._decisions(folds, values, members):
            if lean:
                predicted = decisions + intercept
                totals[:, spheres] += predicted.sum(axis=1).swapaxes(0, 1)
                squares[spheres] += np.einsum("stcb,stcb->sb", predicted, predicted)
                levelled[:, spheres] += self._sums(predicted, -lean.offsets[test[0]], test, lean.targets)
            plain[:, spheres] += self._sums(decisions, intercept, test, self.targets)
        if not lean:
            return self._score(plain, self.targets)
        pulled = squares - np.sum(totals**2, axis=0) / n_samples < lean.limit
        return np.where(pulled, self._score(levelled, lean.targets), self._score(plain, self.targets))

    def _score(self, sums: Floats, targets: Floats) -> Floats:
        if self.samples.classes:
            return sums[0]
        total, squares, products = sums
        spread = squares - total**2 / len(targets) - 1e-12
        return products * np.sqrt(reciprocal(spread * np.einsum("ncb,ncb->b", targets, targets)))

    def _decisions(
        self, folds: list[FoldOperations], values: Floats, members: Ints
    ) -> Iterator[tuple[Ints, slice, Floats, Floats]]:
        """A fold's t test rows, some spheres, their (S, t, C, B) decisions, and the intercept to add."""
        (n_spheres, size), (n_samples, n_contrasts, n_draws) = members.shape, self.targets.shape
        for fold in folds:
            features, n = fold.features(values), len(fold.train)
            targets, intercept = self._centred_targets(fold.train)
            # Spheres that share a feature share its products with the targets.
            products = features[:, :n].astype(np.float32) @ targets if fold.by_feature and size < n else None
            widest = max(min(size, n), len(fold.test)) * n_contrasts * n_draws
            step = max(1, VALUES_PER_BATCH // max(widest, 2 * size * n_samples))
            for start in range(0, n_spheres, step):
                some = members[spheres := slice(start, start + step)]
                train, test = np.split(fold.spheres(features, some), [n], axis=2)
                if size < n:
                    right = train.astype(np.float32) @ targets if products is None else products[some]
                    decisions = self._solve(train @ train.mT, test, n) @ right
                else:
                    decisions = self._solve(train.mT @ train, train.mT @ test, n) @ targets
                yield fold.test, spheres, decisions.reshape(len(some), -1, n_contrasts, n_draws), intercept

    def _solve(self, gram: Floats, right: Floats, n_samples: int) -> Floats:
        """The transpose of (gram + penalty)⁻¹ right, for each sphere. It changes `gram`."""
        diagonal = np.einsum("sii->si", gram)
        scale = diagonal.sum(axis=1, keepdims=True) / n_samples
        # Where nothing varies, any penalty gives weights of 0.
        diagonal += self.machine.ridge or self.machine.relative_ridge * np.where(scale > 0, scale, 1)
        return np.linalg.solve(gram, right).mT.astype(np.float32, order="C")

    def _centred_targets(self, train: Ints) -> tuple[Floats, Floats]:
        """(n, C * B) targets less their training means, and the (C, B) intercepts."""
        targets = self.targets[train]
        means = targets.mean(axis=0)
        targets -= means
        if self.balanced:
            # Weights would need a solution for each shuffle. Dividing by the classes' shares does their job.
            targets *= reciprocal(1 + means)
            means[:] = 0
        return targets.reshape(len(train), -1), means

    def _sums(self, decisions: Floats, intercept: Floats, test: Ints, targets: Floats) -> Floats:
        """What the test rows add to the scores, from their (S, t, C, B) decisions, which it changes.

        For classes that is (S, B). For a number it is the (3, S, B) sums that a correlation is made of.
        """
        if not self.samples.classes:
            predicted = np.add(decisions, intercept, out=decisions)[:, :, 0]
            squares = np.einsum("stb,stb->sb", predicted, predicted)
            products = np.einsum("stb,tb->sb", predicted, targets[test, 0])
            return np.array([predicted.sum(axis=1), squares, products])
        credit = self.credit[test]
        if len(self.samples.classes) == 2:
            positive = np.greater(decisions, -intercept, out=decisions)[:, :, 0]
            return np.einsum("stb,tb->sb", positive, credit[:, 0] - credit[:, 1]) + credit[:, 1].sum(axis=0)
        decisions += intercept
        best, earned = decisions[:, :, 0], credit[:, 0]
        for index in range(1, len(intercept)):
            earned = earned + (decisions[:, :, index] > best) * (credit[:, index] - earned)
            best = np.maximum(best, decisions[:, :, index])
        return earned.sum(axis=1)


def _fold_operations(analysis: Analysis, held_out: np.ndarray) -> list[FoldOperations]:
    """For each modality. The fold's kernels are not kept."""
    fold = prepare_fold(
        analysis, np.flatnonzero(~held_out), np.flatnonzero(held_out), analysis.samples.target
    )
    return [
        FoldOperations(fold.train, fold.test, of_features, list(of_samples.values()), fold.design)
        for of_features, of_samples in zip(fold.feature_operations, fold.operations, strict=True)
    ]
