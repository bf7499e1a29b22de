"""Working an answer out again from its explanation."""

import numpy as np


def assert_explanations_agree(model, table):
    """The answer is worked out again from the reasons alone."""
    explanations, classes = model.explain(table), model.classes_.tolist()
    assert [item.prediction for item in explanations] == model.predict(table).tolist()
    for item, expected in zip(explanations, model.predict_proba(table), strict=True):
        if hasattr(item, "paths"):
            found = [
                sum(path.share * path.probabilities[label] for path in item.paths)
                for label in classes
            ]
        elif hasattr(item, "neighbors"):
            found = [
                sum(case.vote for case in item.neighbors if case.target == label)
                * (1 - item.smoothing)
                + item.smoothing * item.class_shares.get(label, 0)
                for label in classes
            ]
        else:
            found = [model.rules_[item.decided_by - 1].probabilities[label] for label in classes]
        np.testing.assert_allclose(
            [found, list(item.probabilities.values())], [expected] * 2, atol=1e-9
        )
    return explanations
