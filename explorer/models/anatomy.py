"""The parts of a network, by the names that architectures give them. None where it has none."""

from typing import Any

from torch import nn

_FINAL_NORM = ("norm", "ln_f", "final_layer_norm", "norm_f")
_ATTENTION = ("self_attn", "attn", "attention", "self_attention")
_ATTENTION_OUTPUT = ("o_proj", "c_proj", "dense", "out_proj")
_MLP = ("mlp", "ffn", "feed_forward")


def final_norm(network: Any) -> nn.Module | None:
    return _child(network.get_decoder(), _FINAL_NORM)


def attention_output(block: nn.Module) -> nn.Module | None:
    """The projection whose input is the heads' outputs, side by side."""
    attention = _child(block, _ATTENTION)
    return None if attention is None else _child(attention, _ATTENTION_OUTPUT)


def mlp(block: nn.Module) -> nn.Module | None:
    return _child(block, _MLP)


def _child(module: nn.Module, names: tuple[str, ...]) -> nn.Module | None:
    return next((child for name, child in module.named_children() if name in names), None)
