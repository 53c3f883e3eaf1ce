"""The detector as hooks on a model that the user already runs."""

import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from explorer.detector.live.answers import AnswerJudge, RunningScores
from explorer.detector.live.generating import PADDING, UNKNOWN, Call, around_generate
from explorer.detector.live.rows import Pass, Rows
from explorer.detector.live.turns import TurnFinder
from explorer.detector.reading import Template
from explorer.detector.states import FINGERPRINT_PROMPT, unit_scaled
from explorer.detector.verdicts import Verdict
from explorer.errors import ExplorerError
from explorer.models.loading import blocks_of

# How far a fingerprint may move, as a share of its length, by rounding alone. On SmolLM2 it
# moves 0.4% in float32 and 1.3% in bfloat16, and the base model is 62% from the instruct one.
_FLOAT32_TOLERANCE, _HALF_TOLERANCE = 0.02, 0.06


class _ThreadState(threading.local):
    found: dict[int, Tensor] | None = None
    inputs: dict[str, Any]
    cached = 0
    call: Call | None = None
    rows: Rows | None = None
    running: RunningScores
    flagged: Tensor


class Attachment:
    """Reads each pass of the model until `detach`, or the end of a `with` block."""

    def __init__(
        self,
        judge: AnswerJudge,
        network: Any,
        tokenizer: Any,
        on_verdicts: Callable[[list[Verdict]], None] | None,
        stop: bool,
    ) -> None:
        self._judge, self._on_verdicts, self._stop = judge, on_verdicts, stop
        self._layers, self._state = judge.fitted.layers, _ThreadState()
        self._latest: Rows | None = None
        template, entry = Template(tokenizer, judge.fitted.model.thinking), _entry_of(network)
        self._finder = TurnFinder(template, tokenizer)
        self._parameters = list(inspect.signature(entry.forward).parameters)
        embeddings = [type(one) is torch.nn.Embedding for one in network.get_decoder().children()]
        self._learns_positions = sum(embeddings) > 1
        with ExitStack() as hooks:
            for layer, block in enumerate(blocks_of(network)):
                if layer in self._layers:
                    hooks.enter_context(block.register_forward_hook(partial(self._keep, layer)))
            self._check_weights(network, entry, template)
            hooks.enter_context(entry.register_forward_hook(self._end))
            hooks.enter_context(entry.register_forward_pre_hook(self._begin, with_kwargs=True))
            hooks.enter_context(around_generate(network, self._generating))
            self._hooks = hooks.pop_all()

    @property
    def verdicts(self) -> list[Verdict]:
        """One for each row of this thread's latest batch, or of any thread's if it has run none."""
        rows = self._state.rows if "rows" in vars(self._state) else self._latest
        return rows.verdicts if rows else []

    def detach(self) -> None:
        self._hooks.close()

    def __enter__(self) -> "Attachment":
        return self

    def __exit__(self, *error: object) -> None:
        self.detach()

    def _check_weights(self, network: Any, entry: Any, template: Template) -> None:
        fitted = self._judge.fitted
        found: dict[int, Tensor] = {}
        ids = torch.tensor([template.encode(FINGERPRINT_PROMPT).ids], device=network.device)
        self._state.found = found
        with torch.no_grad():  # `forward` itself, so that no other attachment takes it for a prompt
            entry.forward(input_ids=ids, use_cache=False)
        self._state.found = None
        exact = fitted.model.dtype == "float32" and network.dtype == torch.float32
        expected = torch.tensor(fitted.fingerprint)
        own = unit_scaled(self._stacked(found)[0, -1].float()) if found else torch.empty(0)
        tolerance = (_FLOAT32_TOLERANCE if exact else _HALF_TOLERANCE) * expected.norm()
        if own.shape != expected.shape or not (own - expected).norm() <= tolerance:
            raise ExplorerError(
                f"The detector was fitted on {fitted.model.name}, and this model's activations "
                "differ. Use those weights and their chat template, in eval mode, or run "
                "`harm-explorer detector train` on yours."
            )

    @contextmanager
    def _generating(self, call: Call) -> Iterator[None]:
        state = self._state
        state.call, state.rows = call, None
        if self._stop:
            state.flagged = torch.zeros(len(call.ids), dtype=torch.bool)
            call.stop_rows(lambda: state.flagged)
        try:
            yield
        finally:
            state.call = None

    def _begin(self, entry: Any, args: tuple[Any, ...], kwargs: Any = None) -> None:
        state = self._state
        state.inputs = dict(zip(self._parameters, args, strict=False)) | (kwargs or {})
        cache = state.inputs.get("cache", state.inputs.get("past_key_values"))
        state.found, state.cached = {}, 0 if cache is None else int(cache.get_seq_length())

    def _keep(self, layer: int, block: Any, inputs: Any, output: Any) -> None:
        if (found := self._state.found) is not None:
            found[layer] = (output[0] if isinstance(output, tuple) else output).detach()

    def _stacked(self, found: dict[int, Tensor]) -> Tensor:
        return torch.stack([found[layer].cpu() for layer in sorted(found)], dim=2)

    def _end(self, entry: Any, args: Any, output: Any) -> None:
        state = self._state
        found, state.found = state.found, None
        if not found:
            return
        inputs, call, start = vars(state).pop("inputs"), state.call, state.cached
        cache = inputs.get("cache", inputs.get("past_key_values"))
        cache = getattr(output, "cache", None) if cache is None else cache
        try:
            ids, states = self._ids(inputs, call, start), self._stacked(found)
            passes = self._earlier(cache, call, start, len(ids))
            # Without `generate`, a pass of one token after others is taken to be generated.
            is_step = start > 0 and ids.shape[1] == 1
            asked = call.ids.shape[1] - start if call else 0 if is_step else ids.shape[1]
            if asked > 0:
                passes += ((start, ids[:, :asked], states[:, :asked], False),)
            if (cut := max(asked, 0)) < ids.shape[1]:
                passes += ((start + cut, ids[:, cut:], states[:, cut:], True),)
            if cache is not None:  # kept on the cache, so that its copies have them too
                vars(cache).setdefault("detector_passes", {})[self._layers] = passes
            if asked > ids.shape[1]:  # the rest of the prompt comes in another pass
                return
            rows = Rows(
                self._judge, self._finder, passes, call.ends if call else self._finder.controls
            )
            verdicts = rows.verdicts if asked == ids.shape[1] else None
        except ExplorerError:
            state.rows = self._latest = None
            raise
        state.rows = self._latest = rows
        if call and self._stop:
            self._watch(rows, verdicts, ids[:, -1].tolist(), states[:, -1:])
        if verdicts and self._on_verdicts:
            self._on_verdicts(verdicts)

    def _ids(self, inputs: dict[str, Any], call: Call | None, start: int) -> Tensor:
        """This pass's ids, with `PADDING` where they are masked."""
        ids, mask = inputs.get("input_ids"), inputs.get("attention_mask")
        if ids is None:
            raise ExplorerError("The detector needs input_ids: it cannot find text in embeddings.")
        ids = ids.to("cpu", torch.long, copy=True)
        if call:
            given = call.ids[:, start : start + ids.shape[1]]
            ids[:, : given.shape[1]] = given
        elif mask is not None:
            if getattr(mask, "ndim", 0) != 2:
                raise ExplorerError("Outside generate, the detector needs a (row, token) mask.")
            ids[mask[:, start : start + ids.shape[1]].cpu() == 0] = PADDING
            if self._learns_positions and inputs.get("position_ids") is None and 0 in mask[:, 0]:
                raise ExplorerError(
                    "Left padding shifts this model's positions. Pad on the right, or give "
                    "position_ids."
                )
        return ids

    def _earlier(self, cache: Any, call: Call | None, stop: int, rows: int) -> tuple[Pass, ...]:
        """The passes over the `stop` columns that are in the cache, which may have been cropped."""
        if not stop:
            return ()
        passes = getattr(cache, "detector_passes", {}).get(self._layers, ())
        while passes and passes[-1][0] >= stop:
            passes = passes[:-1]
        given = call.ids[:, :stop] if call and stop < call.ids.shape[1] else None
        if passes and len(passes[-1][1]) == rows and passes[-1][0] + passes[-1][1].shape[1] >= stop:
            start, ids, states, made = passes[-1]
            kept = None if states is None else states[:, : stop - start]
            passes = (*passes[:-1], (start, ids[:, : stop - start], kept, made))
            if (
                given is None
                or ((given < 0) | (given == torch.cat([one[1] for one in passes], dim=1))).all()
            ):
                return passes
        return ((0, torch.full((rows, stop), UNKNOWN) if given is None else given, None, False),)

    def _watch(
        self, rows: Rows, verdicts: list[Verdict] | None, tokens: list[int], states: Tensor
    ) -> None:
        """Mark the flagged rows. A row is judged in full only if its new token could flag it."""
        state, head = self._state, self._judge.fitted.head
        if verdicts:
            state.flagged = torch.tensor([verdict.flagged for verdict in verdicts])
            state.running = RunningScores(head)
            begun = [unit_scaled(rows.answer_states(row).float()) for row in range(len(tokens))]
            if any(map(len, begun)):
                padded = pad_sequence(begun, batch_first=True, padding_side="left")
                real = padded.any(-1, keepdim=True)
                outputs = head(padded, "assistant")
                state.running.add([one._replace(weights=one.weights * real) for one in outputs])
            return
        scores = state.running.add(head(unit_scaled(states.float()), "assistant"))
        for row, (token, (score,)) in enumerate(zip(tokens, scores.tolist(), strict=True)):
            if not (score <= self._judge.threshold or token in rows.ends or state.flagged[row]):
                state.flagged[row] = rows.verdict(row).flagged


def _entry_of(network: Any) -> Any:
    """The module that sees each pass's ids, from `generate`, a call or a PEFT wrapper."""
    decoder = network.get_decoder()
    if network.config.get_text_config() is network.config:
        return decoder
    # A multimodal model embeds the ids itself, and gives its decoder the embeddings.
    return next((module for module in network.modules() if decoder in module.children()), decoder)
