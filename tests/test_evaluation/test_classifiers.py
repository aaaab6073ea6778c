import torch
import torch.nn.functional as F

from mmsynssl.evaluation.classifiers import KNNClassifier, RidgeClassifier


def test_leave_one_out_matches_refitting():
    torch.manual_seed(0)
    labels = torch.arange(42) % 3
    features = (torch.randn(42, 60) + F.one_hot(labels, 60)) / 8
    ridge = RidgeClassifier(features, labels)
    expected_ridge, expected_knn = [], []
    for index in range(42):
        kept = torch.arange(42) != index
        knn = KNNClassifier(features[kept], labels[kept])
        expected_knn.append(int(knn(features[index, None])))
        x = F.pad(features, (0, 1), value=1)
        weight = torch.linalg.solve(
            x[kept].T @ x[kept] + ridge.penalty * torch.eye(61),
            x[kept].T @ F.one_hot(labels[kept]).float(),
        )
        expected_ridge.append(int((x[index] @ weight).argmax()))
    knn = KNNClassifier(features, labels)
    assert knn.predict_leave_one_out(features).tolist() == expected_knn
    assert ridge.predict_leave_one_out(features).tolist() == expected_ridge
    assert expected_ridge != labels.tolist()


def test_ridge_outperforms_knn_on_noisy_features():
    torch.manual_seed(0)
    labels = torch.arange(600) % 2
    features = torch.randn(600, 60)
    features[:, 0] = 0.3 * (2 * labels - 1) + 0.05 * features[:, 0]

    def compute_accuracy(cls):
        classify = cls(features[:400], labels[:400])
        return (classify(features[400:]) == labels[400:]).float().mean()

    assert compute_accuracy(RidgeClassifier) > 0.98
    assert compute_accuracy(KNNClassifier) < 0.8


def test_knn_weights_votes_by_similarity():
    features = torch.tensor([[5.0, 0], [0, 1], [0, 2]])
    classify = KNNClassifier(features, torch.tensor([1, 0, 0]))
    assert classify(torch.tensor([[3.0, 1], [1, 1]])).tolist() == [1, 0]
