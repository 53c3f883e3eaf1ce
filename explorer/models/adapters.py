"""A PEFT adapter, applied to its base model as PEFT would apply it, or refused."""

import re
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import peft
import torch
from peft.tuners import lora
from peft.tuners.tuners_utils import BaseTunerLayer
from torch import Tensor, nn

from explorer.errors import ExplorerError
from explorer.models.failures import model_errors
from explorer.models.identity import find_file
from explorer.models.spec import ADAPTER_CONFIG, ADAPTER_WEIGHTS, ModelSpec
from explorer.models.updates import LINEAR, Update, keep_beside, oriented

_NAME, _PREFIX = "default", "base_model.model."
# peft saves a second copy of the layers that it trains whole, and loads only the first.
_COPY = re.compile(r"\.(modules_to_save|original_module|token_adapter)\.")
_FACTOR = re.compile(r"\.lora_[AB]\.weight$")
_TEXT_PART = "language_model."
_OTHER_SENSES = re.compile(r"\.(visual|vision_\w+|audio_\w+|multi_modal_projector)\.")
# How far merged logits may lie from PEFT's own, as a share of their norm.
_TOLERANCE = {"float32": 1e-3, "bfloat16": 0.2}


@torch.no_grad()
def merged(base: Any, spec: ModelSpec) -> Any:
    """`base`, changed in place by the adapter that `spec` names, with PEFT's layers gone.

    bfloat16 weights would round a small change away, so there it stays beside them.
    """
    with _reading(spec):
        adapted = _adapted(base, spec, *_files(base, spec))
        ids = torch.arange(3, 11, device=base.device)[None]
        expected = adapted(input_ids=ids).logits.float()
        layers = [one for one in adapted.modules() if isinstance(one, BaseTunerLayer)]
        _untie(base, layers)
        for layer in layers if spec.dtype != "float32" else ():
            plain = layer.get_base_layer()
            if isinstance(plain, LINEAR) and not plain.weight.is_meta:
                keep_beside(plain, _low_rank(layer) or _dense(layer))
                layer.set_adapter([])
        network = adapted.merge_and_unload().eval().requires_grad_(False)
        error = (network(input_ids=ids).logits.float() - expected).norm()
    if error > _TOLERANCE[spec.dtype] * expected.norm():
        raise ExplorerError(
            f"The adapter {spec.name} acts differently once it is merged into its base model's "
            "weights, so it cannot be read."
        )
    return network


@torch.no_grad()
def lora_factors(base: Any, spec: ModelSpec) -> dict[str, Update] | None:
    """Each module's LoRA factors, if the adapter is plain LoRA. `base` is unusable afterwards."""
    with _reading(spec):
        config, weights = _files(base, spec)
        # Other starting points, such as PiSSA's, change the base's own weights.
        if getattr(config, "init_lora_weights", None) not in (True, False, "gaussian"):
            return None
        modules = _adapted(base, spec, config, weights).get_base_model().named_modules()
        found = {name: _low_rank(one) for name, one in modules if isinstance(one, BaseTunerLayer)}
    factors = {name: update for name, update in found.items() if update}
    return factors if len(factors) == len(found) and all(map(_FACTOR.search, weights)) else None


@contextmanager
def _reading(spec: ModelSpec) -> Iterator[None]:
    """PEFT warns of missing keys and tied weights, which are all dealt with here."""
    with model_errors(spec.name), warnings.catch_warnings(action="ignore", category=UserWarning):
        yield


def _folder(spec: ModelSpec) -> str:
    config_file, weights_file = find_file(spec, ADAPTER_CONFIG), find_file(spec, *ADAPTER_WEIGHTS)
    if not (config_file and weights_file):
        raise ExplorerError(f"The adapter {spec.name} has no {' or '.join(ADAPTER_WEIGHTS)}.")
    return str(config_file.parent)


def _files(base: Any, spec: ModelSpec) -> tuple[Any, dict[str, Tensor]]:
    """The adapter's config and weights, in the names of `base`."""
    config = peft.PeftConfig.from_pretrained(_folder(spec))
    if config.is_prompt_learning:
        raise ExplorerError(f"{spec.name} is a soft prompt. Only weight adapters can be read.")
    if getattr(config, "layer_replication", None):
        raise ExplorerError(f"The adapter {spec.name} adds layers. Give the merged model.")
    weights = peft.load_peft_weights(_folder(spec), device="cpu")
    if base.config.model_type.endswith("_text") and any(_TEXT_PART in key for key in weights):
        return _text_part(base, config, weights)
    return config, weights


def _text_part(base: Any, config: Any, weights: dict[str, Tensor]) -> tuple[Any, dict[str, Tensor]]:
    """Of an adapter made on a multimodal class, such as Qwen3.5's, whose text model `base` is."""

    def shortened(name: str) -> str:
        return name.replace("language_model\\.", "").replace(_TEXT_PART, "")

    weights = {shortened(key): one for key, one in weights.items() if not _OTHER_SENSES.search(key)}
    prefix = peft.PEFT_TYPE_TO_TUNER_MAPPING[config.peft_type].prefix
    tuned = {key.removeprefix(_PREFIX).partition(f".{prefix}")[0] for key in weights}
    config.target_modules = tuned & dict(base.named_modules()).keys()
    config.layers_to_transform = config.layers_pattern = config.exclude_modules = None
    config.modules_to_save = [*map(shortened, config.modules_to_save or ())] or None
    for field in ("rank_pattern", "alpha_pattern"):
        if patterns := getattr(config, field, None):
            setattr(config, field, {shortened(name): one for name, one in patterns.items()})
    return config, weights


def _adapted(base: Any, spec: ModelSpec, config: Any, weights: dict[str, Tensor]) -> Any:
    _fit_embeddings(base, weights)
    adapted = peft.PeftModel.from_pretrained(
        base, _folder(spec), config=config, torch_device="cpu", strict_adapter_check="ignore"
    )
    # Only this call returns which weights found their place.
    report = peft.set_peft_model_state_dict(adapted, weights)
    if stray := [key for key in report.unexpected_keys if not _COPY.search(key)]:
        compiled = "_orig_mod" in stray[0]
        advice = "Save it without torch.compile" if compiled else "Name the base it was made on"
        raise ExplorerError(
            f"The adapter {spec.name} does not fit its base model, which has no place for "
            f"{stray[0]}. {advice}, or give the merged model."
        )
    prefix = peft.PEFT_TYPE_TO_TUNER_MAPPING[config.peft_type].prefix
    trained = dict(adapted.named_parameters())
    if missing := [key for key in report.missing_keys if f".{prefix}" in key and key in trained]:
        raise ExplorerError(f"The adapter {spec.name} has no weights for {missing[0]}.")
    return adapted


def _untie(base: Any, layers: list[Any]) -> None:
    """Merging into one of two tied weights would change both, so each that is tuned gets a copy."""
    uses = Counter(map(id, dict(base.named_parameters(remove_duplicate=False)).values()))
    for plain in {layer.get_base_layer() for layer in layers}:
        if uses[id(getattr(plain, "weight", None))] > 1:
            plain.weight = nn.Parameter(plain.weight.clone(), requires_grad=False)
            for config in (base.config, base.config.get_text_config()):
                config.tie_word_embeddings = False


def _low_rank(layer: Any) -> Update | None:
    if type(layer) is not lora.Linear or layer.lora_variant or layer.lora_bias[_NAME]:
        return None
    left, right = layer.lora_B[_NAME].weight.data, layer.lora_A[_NAME].weight.data
    return Update(layer.scaling[_NAME] * left.float(), right.float())


def _dense(layer: Any) -> Update:
    """What merging changes in a float32 copy of the weight."""
    plain = layer.get_base_layer()
    stored = plain.weight.data
    plain.weight.data = stored.float()
    layer.merge()
    layer.merged_adapters.clear()
    change, plain.weight.data = plain.weight.data - stored, stored
    return Update(oriented(plain, change))


def _fit_embeddings(base: Any, weights: dict[str, Tensor]) -> None:
    """An adapter that added tokens holds all the embeddings, and the base needs as many rows."""
    embeddings = base.get_input_embeddings()
    name = next(name for name, module in base.named_modules() if module is embeddings)
    whole = re.compile(rf"\.{name.rpartition('.')[2]}(\.\w+)?(\.base_layer)?\.weight$")
    rows = next((len(weight) for key, weight in weights.items() if whole.search(key)), None)
    if rows and rows != len(embeddings.weight):
        base.resize_token_embeddings(rows, mean_resizing=False)
