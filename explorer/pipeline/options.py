"""What geometry runs and ShieldBench runs are both told, and the model that this gives."""

from dataclasses import dataclass, replace

from explorer import models
from explorer.models.catalogue import CATALOGUE
from explorer.models.spec import ModelShape, ModelSpec
from explorer.store.folder import Store
from explorer.store.runs import Run


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    chat_template: str | None = None
    thinking: bool = False
    trust_remote_code: bool = False
    ray: str | None = None

    def resolve(self, name: str, dtype: str | None) -> ModelSpec:
        """Pin a Hub id or folder to what it holds now."""
        return models.resolve(
            name,
            dtype=dtype,
            chat_template=self.chat_template,
            thinking=self.thinking,
            trust_remote_code=self.trust_remote_code,
        )

    def find_model(self, name: str, dtype: str | None) -> tuple[ModelSpec, ModelShape]:
        """The model, and its size, measured without its weights."""
        spec = self.resolve(name, dtype)
        return spec, models.describe(spec)


def with_lineage(
    store: Store, run: Run, family: str | None = None, variant: str | None = None
) -> Run:
    """Set the family and variant: as given, or else from an earlier run, or else the catalogue."""
    earlier = sorted(store.listing().runs, key=lambda old: old.id != run.id)
    known = [*(old for old in earlier if old.model == run.model), CATALOGUE.get(run.model.source)]
    one = next((one for one in known if one and (one.family or one.variant)), run)
    return replace(run, family=family or one.family, variant=variant or one.variant)
