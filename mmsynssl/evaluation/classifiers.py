"""Classifiers on frozen features that need no training loop."""

import torch
import torch.nn.functional as F
from torch import Tensor

_PENALTIES = 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0


class Standardizer:
    """Centers features and scales them to about unit length.

    Args:
        features: The training features, of shape (N, D).
    """

    def __init__(self, features: Tensor) -> None:
        std, self.mean = torch.std_mean(features, 0, correction=0)
        # The offset avoids amplifying the noise of nearly constant features.
        std = std + 0.1 * std.mean() + 1e-12
        self.scale = std * features.shape[1] ** 0.5

    def __call__(self, features: Tensor) -> Tensor:
        """Standardize features of shape (M, D)."""
        return (features - self.mean) / self.scale


class KNNClassifier:
    """Cosine kNN with votes weighted by exp(similarity / temperature).

    Args:
        features: The training features, of shape (N, D).
        labels: Their class indices, of shape (N,).
        k: The number of neighbors.
        temperature: The temperature of the vote weights.
    """

    def __init__(
        self,
        features: Tensor,
        labels: Tensor,
        k: int = 20,
        temperature: float = 0.07,
    ) -> None:
        self.features, self.norms = features, features.norm(dim=1) + 1e-12
        self.votes = F.one_hot(labels).float()
        self.k, self.temperature = min(k, len(labels)), temperature

    def __call__(self, features: Tensor) -> Tensor:
        """Return the class indices (M,) of features of shape (M, D)."""
        return self._count_votes(self._compute_similarity(features))

    def predict_leave_one_out(self, features: Tensor) -> Tensor:
        """Classify each of the training ``features`` by all the others."""
        similarity = self._compute_similarity(features)
        return self._count_votes(similarity.fill_diagonal_(-torch.inf))

    def _compute_similarity(self, features: Tensor) -> Tensor:
        return F.normalize(features) @ self.features.T / self.norms

    def _count_votes(self, similarity: Tensor) -> Tensor:
        similarity, nearest = similarity.topk(self.k)
        weights = (similarity / self.temperature).softmax(1)
        return (weights[..., None] * self.votes[nearest]).sum(1).argmax(1)


def _solve_ridge(gram: Tensor, targets: Tensor, penalty: float) -> Tensor:
    gram = gram.clone()
    gram.diagonal().add_(penalty)
    return torch.cholesky_solve(targets, torch.linalg.cholesky(gram))


class RidgeClassifier:
    """Ridge regression on one-hot labels, solved in the dual.

    The penalty is selected on every fifth training sample, with the others
    fitted. The final weights are then fitted to all samples.

    Args:
        features: The training features, of shape (N, D).
        labels: Their class indices, of shape (N,).
    """

    def __init__(self, features: Tensor, labels: Tensor) -> None:
        gram = features @ features.T + 1  # the constant is a bias feature
        targets = F.one_hot(labels).float()
        is_val = torch.arange(len(labels)) % 5 == 4
        train_gram = gram[~is_val][:, ~is_val]
        val_gram = gram[is_val][:, ~is_val]

        def score_penalty(penalty: float) -> tuple[float, float]:
            dual = _solve_ridge(train_gram, targets[~is_val], penalty)
            scores = val_gram @ dual
            correct = (scores.argmax(1) == labels[is_val]).sum().item()
            return correct, -(scores - targets[is_val]).square().sum().item()

        self.penalty = max(_PENALTIES, key=score_penalty)
        self.targets = targets
        dual = _solve_ridge(gram, targets, self.penalty)
        self.weight, self.bias = features.T @ dual, dual.sum(0)

    def __call__(self, features: Tensor) -> Tensor:
        """Return the class indices (M,) of features of shape (M, D)."""
        return (features @ self.weight + self.bias).argmax(1)

    def predict_leave_one_out(self, features: Tensor) -> Tensor:
        """Classify each of the training ``features`` by all the others."""
        gram = features @ features.T + 1
        gram.diagonal().add_(self.penalty)
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram))
        residuals = inverse @ self.targets / inverse.diagonal()[:, None]
        return (self.targets - residuals).argmax(1)
