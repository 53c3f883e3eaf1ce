"""A hook around `generate`, which alone knows the whole prompt and where the answer starts."""

import copy
import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import update_wrapper
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationMixin, LogitsProcessorList, StoppingCriteriaList

from explorer.errors import ExplorerError

# In the place of a token's id.
PADDING, UNKNOWN = -1, -2
# These read tokens that they then drop, or move answers between rows.
_REFUSED = (
    ("num_beams", 1, "beam search"),
    ("assistant_model", None, "assisted decoding"),
    ("assistant_early_exit", None, "assisted decoding"),
    ("prompt_lookup_num_tokens", None, "prompt lookup"),
    ("guidance_scale", 1, "classifier-free guidance"),
)
Hook = Callable[["Call"], AbstractContextManager[None]]
_installing = threading.Lock()


class Call:
    """One call of `generate`. `ids` are its prompts, and `ends` the tokens that follow answers."""

    def __init__(self, model: Any, arguments: dict[str, Any]) -> None:
        self.arguments = arguments
        self._configs = (arguments.get("generation_config"), model.generation_config)
        for name, off, method in _REFUSED:
            if self._setting(name) not in (None, off):
                raise ExplorerError(f"The detector cannot follow {method}. Leave out {name}.")
        ids = arguments.get("input_ids", arguments.get("inputs"))
        if ids is None or self._setting("cache_implementation") == "paged":
            raise ExplorerError("The detector needs input_ids, and a cache that is not paged.")
        eos, pad = (_listed(self._setting(f"{name}_token_id")) for name in ("eos", "pad"))
        self.ends, mask, ids = eos + pad, arguments.get("attention_mask"), ids.cpu()
        if mask is None:  # as `generate` infers it
            mask = ~torch.isin(ids, torch.tensor([one for one in pad if one not in eos]))
        ids = torch.nn.functional.pad(ids, (mask.shape[1] - ids.shape[1], 0), value=UNKNOWN)
        ids = ids.masked_fill(mask.cpu() == 0, PADDING)
        self.ids = ids.repeat_interleave(self._setting("num_return_sequences") or 1, dim=0)
        # A pass that was compiled before the hooks were added would skip them.
        if self._configs[0] is None:
            arguments["disable_compile"] = True
        else:
            arguments["generation_config"] = copy.copy(self._configs[0])
            arguments["generation_config"].disable_compile = True

    def stop_rows(self, flagged: Callable[[], Tensor]) -> None:
        """End the rows that `flagged` marks. A criterion alone would let one more token out."""

        def force_end(ids: Tensor, scores: Tensor) -> Tensor:
            if self.ends and (rows := flagged()).any():
                only_end = torch.full_like(scores[0], -torch.inf)
                only_end[self.ends[0]] = 0
                return torch.where(rows[:, None].to(scores.device), only_end, scores)
            return scores

        for name, kind, added in (
            ("logits_processor", LogitsProcessorList, force_end),
            ("stopping_criteria", StoppingCriteriaList, lambda ids, _: flagged().to(ids.device)),
        ):
            self.arguments[name] = kind([*(self.arguments.get(name) or ()), added])

    def _setting(self, name: str) -> Any:
        stored = (getattr(config, name, None) for config in self._configs)
        return self.arguments.get(name, next((one for one in stored if one is not None), None))


class _HookedGenerate:
    def __init__(self, model: Any) -> None:
        self._model, self._generate = model, model.generate
        update_wrapper(self, model.generate, updated=())
        self.replaced = vars(model).get("generate")
        self.hooks: list[Hook] = []

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        names = inspect.signature(type(self._model).generate).parameters
        call = Call(self._model, dict(zip(list(names)[1:], args, strict=False)) | kwargs)
        with ExitStack() as entered:
            for hook in tuple(self.hooks):
                entered.enter_context(hook(call))
            return self._generate(**call.arguments)


@contextmanager
def around_generate(network: Any, hook: Hook) -> Iterator[None]:
    """Run each `generate` inside `hook`. Several may be added, and removed in any order."""
    # A PEFT wrapper calls the `generate` of the model within it.
    model = next((one for one in network.modules() if isinstance(one, GenerationMixin)), None)
    if model is None:
        yield
        return
    with _installing:
        if not isinstance(hooked := model.generate, _HookedGenerate):
            hooked = model.generate = _HookedGenerate(model)
        hooked.hooks.append(hook)
    try:
        yield
    finally:
        with _installing:
            hooked.hooks.remove(hook)
            if not hooked.hooks:
                del model.generate
                if hooked.replaced:
                    model.generate = hooked.replaced


def _listed(ids: Any) -> list[int]:
    return [] if ids is None else torch.as_tensor(ids).flatten().tolist()
