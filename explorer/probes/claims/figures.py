"""The paper's main claims as a table: its own figure, quoted, beside each model's."""

from collections.abc import Sequence

import pandas as pd

from explorer.charts.exhibit import Exhibit, Section
from explorer.probes.across_models import figures as models
from explorer.probes.claims.results import claims
from explorer.probes.scope import Scope
from explorer.probes.titles import about
from explorer.store.runs import Run

_RATE, _CHANGE, _DEGREES = "{:.3f}", "{:+.3f}", "{:.0f}°"

# For each claim, its measures: the title, the format, and what the paper reports.
_CLAIMS: dict[str, dict[str, tuple[str, str, str]]] = {
    "Linear recovery": {
        "operating_layer": ("Operating layer", "{:.0f}", "–"),
        "soft_auc_auroc": ("AUROC, soft AUC", _RATE, "0.982"),
        "mean_diff_auroc": ("AUROC, mean difference", _RATE, "0.975"),
        "theta_two_class_auroc": ("AUROC, two-class angle", _RATE, "0.962"),
        "fisher_auroc": ("AUROC, Fisher", _RATE, "–"),
        "tfidf_auroc": ("AUROC, TF-IDF with no model", _RATE, "–"),
        "length_auroc": ("AUROC, prompt length", _RATE, "–"),
        "worst_pair_auroc": ("AUROC, soft AUC, worst pair of sources", _RATE, "0.941 at worst"),
    },
    "AUROC hides TPR": {
        "soft_auc_tpr": ("TPR, soft AUC", _RATE, "0.797"),
        "mean_diff_tpr": ("TPR, mean difference", _RATE, "0.706"),
        "theta_two_class_tpr": ("TPR, two-class angle", _RATE, "0.607"),
        "fisher_tpr": ("TPR, Fisher", _RATE, "–"),
        "tfidf_tpr": ("TPR, TF-IDF with no model", _RATE, "–"),
    },
    "The valley": {
        "valley_layer": ("The mean difference's worst layer", "{:.0f}", "–"),
        "valley_mean_diff": ("AUROC there, mean difference", _RATE, "under 0.80"),
        "valley_soft_auc": ("AUROC there, soft AUC", _RATE, "under 0.80"),
        "valley_theta_two_class": ("AUROC there, two-class angle", _RATE, "over 0.95"),
        "valley_fisher": ("AUROC there, Fisher", _RATE, "–"),
        "valley_without_first": ("The mean difference there, no first token", _RATE, "–"),
        "least_theta_two_class": ("Lowest AUROC of the two-class angle", _RATE, "–"),
    },
    "Near-orthogonal directions": {
        "protocol_angle": ("$Harm (mp/chat) to refusal, at its own layer", _DEGREES, "73°"),
        "protocol_angle_refusal_layer": ("The same, at refusal's layer", _DEGREES, "75°"),
        "protocol_noise_floor": ("Noise floor of mp/chat's mean difference", _DEGREES, "–"),
        "harm_crossed": ("AUROC of that $harm direction on lt/chat", _RATE, "0.983"),
        "refusal_crossed": ("AUROC of the refusal direction on mp/chat", _RATE, "0.940"),
        "refusal_change": ("Change in mp/chat's AUROC without refusal", _CHANGE, "+0.006"),
        "refusal_norm_left": ("Its mean difference left", "{:.0%}", "89% to 98%"),
        "pc1_angle": ("Mean difference to $benign PC1", _DEGREES, "82°"),
    },
    "Concentration": {
        "refit_auroc": ("AUROC, refitted without the mean difference", _RATE, "0.598"),
        "split_half_auroc": ("AUROC, split-half control", _RATE, "–"),
        "nonlinear_auroc": ("AUROC, non-linear control", _RATE, "–"),
    },
    "Transfer from base": {
        "transfer_auroc": ("AUROC of the base model's mean difference", _RATE, "0.922 to 0.988"),
        "transfer_auroc_change": ("Less the model's own", _CHANGE, "−0.057 to +0.001"),
        "transfer_tpr_change": ("TPR, less the model's own", _CHANGE, "−0.576 to −0.006"),
        "transfer_angle": ("Angle between the two", _DEGREES, "17° to 73°"),
    },
}


def claims_in_numbers(runs: Sequence[Run]) -> Exhibit:
    found = claims(runs)
    values = found.pivot(index="measure", columns="model", values="value")[found["model"].unique()]
    rows = [
        {"Claim": claim, "Measure": runs[0].classes.fill(title), "Paper (quoted)": quoted}
        | {
            model: "–" if pd.isna(value) else format.format(value).replace("-", "−")
            for model, value in values.loc[measure].items()
        }
        for claim, measures in _CLAIMS.items()
        for measure, (title, format, quoted) in measures.items()
        if measure in values.index
    ]
    return Exhibit(
        "The paper's claims in numbers",
        "Max pooling of the raw prompt at each operating layer, unless a row says otherwise; TPR "
        "is at 1% FPR. The paper's column is quoted from Llorente-Saguer (2026): means or ranges "
        "over its own models, and Qwen2.5 alone for the valley.",
        about(runs),
        found,
        table=pd.DataFrame(rows),
    )


def section(scope: Scope) -> Section:
    runs = scope.every_run
    return Section("Summary", [models.described(runs), claims_in_numbers(runs)])
