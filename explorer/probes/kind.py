"""A geometry run, as the store knows it."""

from explorer.models.protocols import PROTOCOLS
from explorer.probes.tables import PROMPTS
from explorer.store.runs import RunKind

GEOMETRY = RunKind(
    name="geometry",
    title="Geometry",
    command="precompute",
    suite_noun="suite",
    preferred=("paper",),
    late=("map",),  # UMAP takes minutes to compile in a new environment
    choices=lambda run: {"prompts": len(run.read(PROMPTS))},
    compact="explorer.probes.rounding:rounded",
    compact_version=2,
    rounded_groups=PROTOCOLS,
)
