"""The results of evaluating a regressor."""

from dataclasses import dataclass

from hedgerow.core.score_summary import HeldOut
from hedgerow.draw.charts import Figure
from hedgerow.draw.curves import number_chart
from hedgerow.evaluation.held_out import summarise_numbers
from hedgerow.evaluation.results import Evaluation
from hedgerow.io.text import decimal_text, number_text

_RATE_GROUPS = 20


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class NumberEvaluation(Evaluation):
    """A regressor's scores, beside the attributes of ``Evaluation``.

    Attributes
    ----------
    mae, rmse : float
        The mean absolute error and the root mean squared error, in the target's unit.
    r2 : float or None
        The share of the target's variance that is explained, or None if it has none.
    baseline_mae, baseline_rmse : float
        The errors of always answering the mean of the scored rows.
    deviance, baseline_deviance : float or None
        Under a loss other than squared, the mean deviance of the model and of the mean rate. The
        verdict then uses them. With sample weights, all these figures are weighted.

    Examples
    --------
    >>> import hedgerow as hr
    >>> result = hr.evaluate(hr.KNNRegressor(), hr.load_example("penguins"), "body_mass_g")
    >>> result.r2 > 0.8, result.better_by
    (True, 'RMSE')
    """

    mae: float
    rmse: float
    r2: float | None
    baseline_mae: float
    baseline_rmse: float
    deviance: float | None
    baseline_deviance: float | None

    def figures(self) -> list[tuple[str, str]]:
        if self.deviance is not None and self.baseline_deviance is not None:
            explained = (
                1 - self.deviance / self.baseline_deviance if self.baseline_deviance else None
            )
            rates = self._outcomes.values[:, 0], self._outcomes.targets
            predicted, actual = (number_text(float(self._outcomes.shares @ each)) for each in rates)
            return [
                ("deviance", number_text(self.deviance)),
                ("D²", f"{decimal_text(explained)} (the share of the baseline's deviance saved)"),
                ("mean rate", f"{predicted} predicted, {actual} actual"),
                ("baseline", f"deviance {number_text(self.baseline_deviance)} (always the mean)"),
            ]
        mae = number_text(self.baseline_mae)
        rmse = number_text(self.baseline_rmse)
        return [*self.brief_figures(), ("baseline", f"MAE {mae}, RMSE {rmse} (always the mean)")]

    def brief_figures(self) -> list[tuple[str, str]]:
        return [
            ("MAE", number_text(self.mae)),
            ("RMSE", number_text(self.rmse)),
            ("R²", decimal_text(self.r2)),
        ]

    def _summarise(self) -> HeldOut:
        return summarise_numbers(self._outcomes, self.mae, self.baseline_mae, self._caveat())

    def _tested(self) -> str:
        return "RMSE" if self.deviance is None else "deviance"

    def _chart(self, title: str) -> Figure:
        if self._outcomes.loss.takes_exposure:  # a single row's rate is mostly chance
            predicted, actual = self._outcomes.by_prediction(_RATE_GROUPS)
            return number_chart(actual, predicted, f"{title} Each point is a group of rows.")
        return number_chart(self._outcomes.targets, self._outcomes.values[:, 0], title)
