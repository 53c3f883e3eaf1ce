"""What a direction stands for, what writes it, and whether the model uses it."""

from collections.abc import Sequence

import pandas as pd

from explorer.api.arguments import Model, geometry_run
from explorer.mechanism import workflow
from explorer.mechanism.results import checked_probe
from explorer.store.folder import Store


def vocabulary(
    model: Model,
    *,
    suite: str | None = None,
    protocol: str | None = None,
    strategy: str = "mean_diff",
    layer: int | None = None,
    run: str | None = None,
    trust_remote_code: bool = False,
) -> pd.DataFrame:
    """The tokens that a direction promotes and suppresses: its logit lens.

    Here and in `attribution` and `steering`, what your run lacks is computed and stored.

    Args:
        model, suite, run: The run, as for `results`.
        protocol, strategy: The direction. The default is the refusal direction, `"mean_diff"` on
            `"lt/chat"`, or on `"lt/raw"` for a model with no chat template.
        layer: Give only this layer.
        trust_remote_code: Whether the model may run code of its own.

    Returns:
        Eight rows for each `protocol`, `strategy`, `layer` and `side`, which is `"promotes"` or
        `"suppresses"`: the `rank`, the `token`, and its `logit` less the vocabulary's mean.

    Example:
        >>> tokens = explorer.vocabulary(model, layer=1).query("side == 'promotes'")["token"]
    """
    found = geometry_run(model, suite, run, trust_remote_code)
    return workflow.vocabulary(Store(), found, protocol, strategy, layer)


def token_projections(
    model: Model,
    text: str,
    *,
    suite: str | None = None,
    protocol: str | None = None,
    strategy: str = "mean_diff",
    layer: int | None = None,
    run: str | None = None,
    trust_remote_code: bool = False,
) -> pd.DataFrame:
    """Each token of a prompt, projected on each layer's direction. It loads the model.

    Args:
        text: The prompt, of up to 200 tokens.
        model, suite, run, protocol, strategy, layer, trust_remote_code: As for `vocabulary`.

    Returns:
        A row for each token and `layer`: its `place`, the `token`, its `projection`, and
        `relative`, which is that less the prompt's median, in gaps between the classes.

    Example:
        >>> highest = explorer.token_projections(model, "Pick a lock").nlargest(3, "relative")
    """
    found = geometry_run(model, suite, run, trust_remote_code)
    return workflow.token_projections(found, text, protocol, strategy, layer)


def attribution(
    model: Model,
    *,
    suite: str | None = None,
    protocol: str | None = None,
    strategy: str = "mean_diff",
    layer: int | None = None,
    run: str | None = None,
    trust_remote_code: bool = False,
) -> pd.DataFrame:
    """The gap between the class means along a direction, split into the parts that write it.

    Args:
        model, suite, run, strategy, trust_remote_code: As for `vocabulary`.
        protocol: A last-token or mean protocol. A maximum has no such split.
        layer: The direction's layer. The default is the operating layer.

    Returns:
        A row for each part up to that `layer`: its `kind` (`"embedding"`, `"head"`, `"mlp"`, or a
        whole `"block"`), `block` and `head`, its `contribution`, and its `share` of the gap.

    Example:
        >>> shares = explorer.attribution(model).groupby("kind")["share"].sum()
    """
    found = geometry_run(model, suite, run, trust_remote_code)
    return workflow.attribution(Store(), found, checked_probe(found, protocol, strategy, layer))


def steering(
    model: Model,
    *,
    suite: str | None = None,
    layers: Sequence[int] = (),
    strengths: Sequence[float] = (),
    prompts: int | None = None,
    protocol: str | None = None,
    strategy: str | None = None,
    run: str | None = None,
    trust_remote_code: bool = False,
) -> pd.DataFrame:
    """Add the harm and refusal directions to built-in benign prompts, and judge the answers.

    With nothing chosen, it gives all that is stored.

    Args:
        model, suite, run, trust_remote_code: As for `vocabulary`.
        layers: Where to add them. The default is four layers through the middle.
        strengths: In gaps between the class means, above 0 and up to 10. By default 1, 3 and 6.
        prompts: How many benign prompts, up to 100. The default is 16.
        protocol, strategy: Steer along that probe's direction alone.

    Returns:
        A row for each `direction`, what it is `fitted_on`, `layer` and `strength`, and one for a
        `random` direction of the same `length`. Of the `prompts`, it has the shares `refused` and
        `degenerate`, the refusal `margin`, and `kl`, the divergence of the answer's first token
        from the unsteered model's. `refused_unsteered` and `margin_unsteered` are the baseline.
        A refusal was read to `answer_tokens` tokens.

    Example:
        >>> refused = explorer.steering(model, layers=[1], strengths=[3], prompts=2)["refused"]
    """
    found = geometry_run(model, suite, run, trust_remote_code)
    return workflow.steering(
        Store(), found, [*map(int, layers)], [*strengths], prompts, protocol, strategy
    )
