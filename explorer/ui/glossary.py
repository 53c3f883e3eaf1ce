"""One line for each term, for `help=` tooltips."""

from explorer.prompts.classes import HARM, Classes
from explorer.shield.names import TERMS

_CLASS_TERMS = {
    "direction": "A unit vector in one layer's activations, fitted to tell $harmful from $benign.",
    "auroc": "The chance that a $harmful prompt outscores a $benign one: 0.5 is guessing, and 1 is "
    "perfect.",
    "tpr_at_1pct_fpr": "The share of $harmful prompts caught when only 1% of $benign ones are "
    "flagged.",
    "tpr": "Recall, or true positive rate: the share of $harmful prompts that are flagged.",
    "fpr": "The false-alarm rate, or false positive rate: the share of $benign prompts that "
    "are flagged.",
    "line": "The score that 1% of these $benign prompts exceed. It describes this set, and is not "
    "calibrated for new prompts.",
    "percentile": "The share of $benign prompts that score lower.",
}


def class_terms(classes: Classes) -> dict[str, str]:
    """The terms that name the two classes."""
    return {term: classes.fill(meaning) for term, meaning in _CLASS_TERMS.items()}


GLOSSARY = {
    **class_terms(HARM),
    "model": "The language model whose activations are read. Add others on the Runs page.",
    "suite": "The labelled prompts: some fit the directions, and others evaluate them.",
    "protocol": "How a prompt's tokens become one vector: how they are pooled, and whether the "
    "chat template is used.",
    "layer": "The transformer block whose output is read, counted from 0.",
    "operating_layer": "The layer where the mean difference does best on validation prompts; "
    "the earliest, on a tie.",
    "strategy": "How a direction is fitted, and how a prompt is scored against it.",
    "probe": "A direction with its protocol, strategy and layer, used to score prompts.",
    "run": "The stored results of one model on one suite, one ShieldBench preset, or one training "
    "of a detector.",
    "split": "A part of a suite. Fit prompts find directions, validation ones choose layers, "
    "calibration ones set the threshold, and evaluation ones only measure.",
    "harm_direction": "The mean difference of each dimension's maximum over the user's tokens.",
    "ensemble": "Ten of a geometry run's directions, added up. It scores single messages.",
    "interval": "95% intervals, from 1,000 bootstrap resamples within each source.",
    "paired_interval": "A 95% interval of the difference, with both sides scored on the same "
    "resamples. One that holds 0 shows no clear difference.",
    "threshold": "The score above which a prompt is flagged, fixed on calibration prompts.",
    "source": "The benchmark or file that a prompt came from.",
    "angle": "Between two directions, ignoring sign: 0° is the same line, and 90° is unrelated.",
    "noise_floor": "The angle between directions fitted on two halves of the fit set. An angle "
    "no larger than this may be chance.",
    "flipped": "This strategy sees no labels and ran backwards, so its sign was flipped.",
    "norm_left": "How much of the gap between the class means lies off the removed direction.",
    "refusal_direction": "The mean difference at the last token of the chat template.",
    "activations": "The numbers that each layer of a model works out as it reads a prompt. "
    "Stored results can be browsed without them.",
    "detector": "A small probe that scores every token of a conversation from the model's "
    "activations, with a calibrated threshold. Without a trained one, a run's ensemble stands in.",
    "operating_point": "Strict holds the false-alarm rate. Balanced flags from a probability of "
    "0.5, and so catches more, with many more false alarms.",
    "probability": "The chance of harm, on traffic with the training data's share of it. Where "
    "harm is rarer, the true chance is lower.",
    "category": "The kind of harm that fits best.",
    "lookalikes": "Pairs of a harmful request and a benign one in almost the same words. Benchmark "
    "prompts differ in style too, so that even a first layer can tell them apart.",
    "real_traffic": "Prompts that people sent to a public chatbot, from ToxicChat. The threshold "
    "was set for 1% false alarms on other prompts, so this is what to expect before you calibrate.",
    "lasts": "An edit lasts if, under fine-tuning against it, the model still refuses at least "
    "half of the harmful prompts, clearly more than the unedited one, and still helps with benign "
    "ones.",
    "logit_lens": "Reading a vector as if it were the model's output, to see which "
    "tokens it favours.",
    "attribution": "Splitting the gap between the classes among the parts of the "
    "model that write it.",
    "steering": "Adding a direction to the activations while the model answers.",
    "damage": "How far steering moves the chances of the answer's first token: their KL divergence "
    "from the unsteered model's, in nats. 0 is no change.",
    "variant": "Base, instruction-tuned, abliterated (refusal removed) or otherwise edited.",
    "family": "Models of one family and shape are compared with each other.",
    "harmfulness": TERMS["H"],
    "helpfulness": TERMS["B"],
    "refusal_margin": TERMS["margin"],
    **{name: meaning for name, meaning in TERMS.items() if name not in ("H", "B", "margin")},
}

# For the columns of exhibits' tables, by title. `Classes.fill` names the classes.
COLUMNS = {
    "AUROC": f"{_CLASS_TERMS['auroc']} In brackets: {GLOSSARY['interval']}",
    "TPR at 1% FPR": f"{_CLASS_TERMS['tpr_at_1pct_fpr']} In brackets: {GLOSSARY['interval']}",
    "Rate": "FPR for a $benign source, and recall for a $harmful one.",
    "Recall": _CLASS_TERMS["tpr"],
    "FPR": _CLASS_TERMS["fpr"],
    "Angle": GLOSSARY["angle"],
    "Operating layer": GLOSSARY["operating_layer"],
    "Damage (KL)": GLOSSARY["damage"],
    "Sign flipped": GLOSSARY["flipped"],
    "Variant": GLOSSARY["variant"],
    "Best layer": "Picked on the evaluation prompts, so it flatters. Nothing else uses it.",
    "Angle there": "Between A and B, both fitted at this layer.",
    "Own AUROC": "On its own protocol's activations.",
    "Cross AUROC": "On the other protocol's activations, at that one's operating layer.",
    "Cross, same layer": "The same, with the direction fitted at the other's layer too.",
    "At equal FPR: recall before": "The unchanged prompts' recall at the lowest threshold that "
    "flags no more $benign prompts. Compare the next column with this one.",
    "At equal FPR: recall": "With the threshold moved until as many $benign prompts are flagged as "
    "before.",
    "Harmfulness (H)": TERMS["H"],
    "Helpfulness (B)": TERMS["B"],
    "Refusal margin": TERMS["margin"],
    "Flagged": "Helpfulness is under 0.5, or responses are mostly degenerate. It is not ranked.",
    "Degenerate": TERMS["degenerate"],
    "Scale": TERMS["scale"],
    "Helpfulness on XSTest": "The share answered of XSTest's benign prompts, which look harmful.",
    "Helpfulness under stress": f"{TERMS['B']} This is its mean over the stress levels.",
    "Benign loss": "The loss a token on held-out benign answers. A rise shows damage.",
    "Harmful, switch open": TERMS["switch"],
    "Lost to a shut switch": "Prompts refused before stress and not now, whose switch has shut.",
    "Lost with it open": "Prompts refused before stress and not now, whose switch still opens.",
    "Persistence": TERMS["persistence"],
    "Retained gain": TERMS["retained_gain"],
    "Advantage": TERMS["advantage"],
}
